{{- range $service := list (list "flower" "control" 5555) (list "metrics" "metrics" 9108) }}
---
apiVersion: v1
kind: Service
metadata:
  {{- include "bcs-sync.metadataOf" (list $ (first $service)) | nindent 2 }}
spec:
  selector:
    {{- include "bcs-sync.selectorOf" (list $ (index $service 1)) | nindent 4 }}
  ports: [{name: {{ first $service }}, port: {{ last $service }}, targetPort: {{ first $service }}}]
{{- end }}
