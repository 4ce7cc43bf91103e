# Settings: extra_kinds = ["Certificate.one.example.com", "Certificate.two.example.com", "Service.serving.example.com"]
# (each kind has a plain namespaced CRD with version v1)
# Expected: all three objects in storage, or the settings refused with exit code 2.
{apiVersion: one.example.com/v1, kind: Certificate, metadata: {name: first, namespace: shop}}
---
{apiVersion: two.example.com/v1, kind: Certificate, metadata: {name: second, namespace: shop}}
---
{apiVersion: serving.example.com/v1, kind: Service, metadata: {name: serverless, namespace: shop}}
