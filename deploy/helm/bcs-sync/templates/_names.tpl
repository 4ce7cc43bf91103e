{{/* Short enough for the longest suffix. */}}
{{- define "bcs-sync.name" -}}
{{- $name := contains .Chart.Name .Release.Name | ternary .Release.Name (printf "%s-%s" .Release.Name .Chart.Name) -}}
{{- $name | trunc 54 | trimSuffix "-" -}}
{{- end -}}

{{- define "bcs-sync.selector" -}}
app.kubernetes.io/name: {{ .Chart.Name }}
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end -}}

{{- define "bcs-sync.labels" -}}
{{ include "bcs-sync.selector" . }}
app.kubernetes.io/version: {{ .Chart.AppVersion | quote }}
app.kubernetes.io/managed-by: {{ .Release.Service }}
helm.sh/chart: {{ .Chart.Name }}-{{ .Chart.Version }}
{{- end -}}

{{/* These two take the root and a component. */}}
{{- define "bcs-sync.selectorOf" -}}
{{ include "bcs-sync.selector" (first .) }}
app.kubernetes.io/component: {{ last . }}
{{- end -}}

{{- define "bcs-sync.metadataOf" -}}
name: {{ include "bcs-sync.name" (first .) }}-{{ last . }}
namespace: {{ (first .).Release.Namespace | quote }}
labels:
  {{- include "bcs-sync.labels" (first .) | nindent 2 }}
  app.kubernetes.io/component: {{ last . }}
{{- end -}}

{{- define "bcs-sync.serviceAccount" -}}
{{ .Values.serviceAccount.name | default (printf "%s-reader" (include "bcs-sync.name" .)) }}
{{- end -}}

{{- define "bcs-sync.redisSecret" -}}
{{ .Values.redis.passwordSecret | default (printf "%s-redis" (include "bcs-sync.name" .)) }}
{{- end -}}
