{{- $toml := include "bcs-sync.settings" . | fromJson | toToml -}}
apiVersion: v1
kind: ConfigMap
metadata:
  {{- include "bcs-sync.metadataOf" (list . "settings") | nindent 2 }}
data:
  {{- /* Helm takes every number for a fraction, and a supplier_id of 0 would become "0.0". */}}
  bcs-sync.toml: |
    {{- regexReplaceAll `(?m)^(\s*[\w-]+ = -?\d+)\.0$` $toml "${1}" | nindent 4 }}
