# Settings: extra_kinds = ["CustomResourceDefinition"]
# The API server keeps "maximum" as a double and serves it as 9223372036854776000, just past int64.
# Expected: the record lands. Storage takes that value written as a float.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: quotas.example.com}
spec:
  group: example.com
  scope: Namespaced
  names: {kind: Quota, plural: quotas}
  versions:
    - name: v1
      served: true
      storage: true
      schema: {openAPIV3Schema: {type: object, properties: {bytes: {type: integer, maximum: 9223372036854775807}}}}
