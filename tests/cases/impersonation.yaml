# The token's own user may only impersonate.
# Expected: the cluster is read as "admin", as kubectl does; or `check` says that "as" is not supported.
current-context: c
contexts: [{name: c, context: {cluster: c, user: u}}]
clusters: [{name: c, cluster: {server: "https://127.0.0.1:6443", certificate-authority: ca.crt}}]
users: [{name: u, user: {token: made-up, as: admin, as-groups: ["system:masters"]}}]
