{{- if .Values.networkPolicy.enabled -}}
{{- $fleet := list (dict "podSelector" (dict "matchLabels" (include "bcs-sync.selector" . | fromYaml))) -}}
{{- /* Which targets and clusters the fleet must reach is not known here, so egress stays open. */ -}}
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  {{- include "bcs-sync.metadataOf" (list . "ingress") | nindent 2 }}
spec:
  podSelector:
    matchLabels:
      {{- include "bcs-sync.selector" . | nindent 6 }}
  policyTypes: [Ingress]
  ingress:
    - {ports: [{port: redis}], from: {{ toJson $fleet }}}
    {{- with .Values.networkPolicy.flowerFrom }}
    - {ports: [{port: flower}], from: {{ toJson . }}}
    {{- end }}
    {{- with .Values.networkPolicy.metricsFrom }}
    - {ports: [{port: metrics}], from: {{ toJson . }}}
    {{- else }}
    {{- if .Values.serviceMonitor.enabled }}
    {{- fail "networkPolicy.metricsFrom: name Prometheus here, or the policy keeps it from the ServiceMonitor's metrics" }}
    {{- end }}
    {{- end }}
{{- end }}
