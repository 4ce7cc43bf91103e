# A root signs middle.crt, which signs the server's certificate. The kubeconfig trusts middle.crt alone.
# Expected: the cluster is read, as kubectl does with the same file.
current-context: c
contexts: [{name: c, context: {cluster: c, user: u}}]
clusters: [{name: c, cluster: {server: "https://127.0.0.1:6443", certificate-authority: middle.crt}}]
users: [{name: u, user: {token: made-up}}]
