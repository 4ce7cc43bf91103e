{{- if and .Values.cluster.enabled (not .Values.serviceAccount.name) -}}
apiVersion: v1
kind: ServiceAccount
metadata:
  {{- include "bcs-sync.metadataOf" (list . "reader") | nindent 2 }}
{{- end }}
{{- if and .Values.cluster.enabled .Values.rbac.create }}
{{- $rules := include "bcs-sync.rules" . | fromJson }}
{{- $namespaces := (include "bcs-sync.ownCluster" . | fromJson).namespaces | default list }}
{{- /* Namespaces that are named without a pattern are read one by one, so a Role in each is enough. */}}
{{- $roles := dict "" (concat $rules.global $rules.namespaced) }}
{{- if and $namespaces (not (regexMatch `[*?\[]` (join " " $namespaces))) }}
  {{- $roles = dict "" $rules.global }}
  {{- range $namespaces }}{{ $_ := set $roles (trim . | lower | trimAll "/") $rules.namespaced }}{{ end }}
{{- end }}
{{- /* Two releases of one name may live in different namespaces. */}}
{{- $name := printf "%s-%s" (include "bcs-sync.name" .) .Release.Namespace }}
{{- range $namespace, $granted := $roles }}
{{- $kind := empty $namespace | ternary "ClusterRole" "Role" }}
{{- $metadata := dict "name" $name "labels" (include "bcs-sync.labels" $ | fromYaml) }}
{{- if $namespace }}{{ $_ := set $metadata "namespace" $namespace }}{{ end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $kind }}
metadata:
  {{- toYaml $metadata | nindent 2 }}
rules:
  {{- toYaml $granted | nindent 2 }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $kind }}Binding
metadata:
  {{- toYaml $metadata | nindent 2 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: {{ $kind }}, name: {{ $name }}}
subjects:
  - kind: ServiceAccount
    name: {{ include "bcs-sync.serviceAccount" $ | quote }}
    namespace: {{ quote $.Release.Namespace }}
{{- end }}
{{- end }}
