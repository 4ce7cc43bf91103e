# Settings: extra_kinds = ["Secret"], masks = [{kind = "Secret", path = "data"}]
# Expected: the password reaches no target.
apiVersion: v1
kind: Secret
metadata:
  name: db
  namespace: shop
  annotations: {kapp.k14s.io/original: '{"stringData": {"password": "made-up"}}'}
stringData: {password: made-up}
