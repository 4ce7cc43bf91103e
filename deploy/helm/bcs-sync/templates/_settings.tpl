{{/* The whole settings file, as JSON. */}}
{{- define "bcs-sync.settings" -}}
{{- $settings := merge (deepCopy .Values.settings) (deepCopy .Values.pluginSettings) -}}
{{- $hasOwn := or $settings.redis $settings.redis_file -}}
{{- if and .Values.redis.enabled $hasOwn -}}
  {{- fail "the settings name a Redis, so set redis.enabled to false" -}}
{{- else if not (or .Values.redis.enabled $hasOwn) -}}
  {{- fail "redis.enabled is false, so give settings.redis or settings.redis_file" -}}
{{- end -}}
{{- if .Values.cluster.enabled -}}
  {{- if and (eq (toString .Values.cluster.id) "local") (or (hasKey $settings "storage") (hasKey $settings "cmdb")) -}}
    {{- fail "cluster.id: records carry this id, so set it to the cluster's id in BCS, such as BCS-K8S-40001" -}}
  {{- end -}}
  {{- if or $settings.cluster_manager (dig "defaults" "kubeconfig" "" $settings) -}}
    {{- fail "cluster.enabled: with cluster_manager or defaults.kubeconfig, no cluster is read from within; set it to false" -}}
  {{- end -}}
  {{- $own := set (omit .Values.cluster "enabled") "source" "kubernetes" -}}
  {{- $_ := set $settings "clusters" (prepend ($settings.clusters | default list) $own) -}}
{{- end -}}
{{- $_ := set $settings "flower" (set ($settings.flower | default dict) "listen" "0.0.0.0:5555") -}}
{{- $_ := set $settings "metrics" (set ($settings.metrics | default dict) "listen" "0.0.0.0:9108") -}}
{{- toJson $settings -}}
{{- end -}}

{{/* Not empty if records go anywhere but to the embedded store. A plugin's table counts as a target. */}}
{{- define "bcs-sync.hasTarget" -}}
{{- range (.Files.Get "files/restarts.json" | fromJson).targets }}{{ if hasKey $.Values.settings . }}true{{ end }}{{ end -}}
{{- if .Values.pluginSettings }}true{{ end -}}
{{- end -}}

{{/* It changes with the keys that a running role cannot take up, so that an upgrade restarts pods for those alone. */}}
{{- define "bcs-sync.restartDigest" -}}
{{- $keys := dict -}}
{{- range $place := (.Files.Get "files/restarts.json" | fromJson).keys -}}
  {{- $steps := splitList "." $place -}}
  {{- $table := eq (len $steps) 1 | ternary $.Values.settings (get $.Values.settings (first $steps) | default dict) -}}
  {{- if hasKey $table (last $steps) }}{{ $_ := set $keys $place (get $table (last $steps)) }}{{ end -}}
{{- end -}}
{{- list $keys .Values.pluginSettings (empty (include "bcs-sync.hasTarget" .)) | toJson | sha256sum -}}
{{- end -}}
