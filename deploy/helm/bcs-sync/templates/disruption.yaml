{{- if .Values.podDisruptionBudget.enabled }}
{{- range include "bcs-sync.hasTarget" . | empty | ternary (list "watcher") (list "watcher" "worker") }}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  {{- include "bcs-sync.metadataOf" (list $ .) | nindent 2 }}
spec:
  maxUnavailable: 1
  selector:
    matchLabels:
      {{- include "bcs-sync.selectorOf" (list $ .) | nindent 6 }}
{{- end }}
{{- end }}
