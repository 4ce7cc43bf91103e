{{- $watcher := dict "watcher" (list "watch") -}}
{{ include "bcs-sync.deployment" (dict "root" . "component" "watcher" "replicas" .Values.watcher.replicas "roles" $watcher "reads" true) }}
---
{{/* All that uses the database shares one pod, so that an SQLite file is enough. */}}
{{- $control := dict "beat" (list "beat") "flower" (list "flower") -}}
{{- if include "bcs-sync.hasTarget" . -}}
  {{- $_ := set $control "control" (list "worker" "--target" "control") -}}
  {{- $worker := dict "worker" (list "worker" "--no-control") -}}
{{ include "bcs-sync.deployment" (dict "root" . "component" "worker" "replicas" .Values.worker.replicas "roles" $worker) }}
---
{{ else -}}
  {{- /* The embedded store listens on loopback, so its writers must be beside it. */ -}}
  {{- $control = merge $control (dict "control" (list "worker") "store" (list "store")) -}}
{{- end -}}
{{ include "bcs-sync.deployment" (dict "root" . "component" "control" "replicas" 1 "roles" $control "reads" true "keeps" true) }}
---
{{ include "bcs-sync.deployment" (dict "root" . "component" "metrics" "replicas" 1 "roles" (dict "metrics" (list "metrics"))) }}
