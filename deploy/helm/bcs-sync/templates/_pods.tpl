{{/* What all pods share. It takes the root and a component. */}}
{{- define "bcs-sync.podLabels" -}}
{{- include "bcs-sync.selectorOf" . }}
{{- with (first .).Values.podLabels }}
{{ toYaml . }}
{{- end }}
{{- end -}}

{{- define "bcs-sync.placement" -}}
enableServiceLinks: false
{{- with .Values.image.pullSecrets }}
imagePullSecrets:
  {{- range . }}
  - name: {{ quote . }}
  {{- end }}
{{- end }}
{{- range $key, $value := pick .Values "nodeSelector" "tolerations" "priorityClassName" }}
{{- if $value }}
{{ $key }}: {{ toJson $value }}
{{- end }}
{{- end }}
{{- end -}}

{{- define "bcs-sync.restricted" -}}
allowPrivilegeEscalation: false
readOnlyRootFilesystem: true
capabilities: {drop: [ALL]}
{{- end -}}

{{- define "bcs-sync.redisPassword" -}}
name: REDIS_PASSWORD
valueFrom:
  secretKeyRef: {name: {{ include "bcs-sync.redisSecret" . | quote }}, key: password}
{{- end -}}

{{/*
A Deployment of roles. It takes `root`, `component`, `replicas`, and `roles`, which has each container's arguments.
`reads` gives it the account that may read the cluster, and `keeps` the volume that lasts.
*/}}
{{- define "bcs-sync.deployment" -}}
{{- $root := .root -}}
{{- $values := $root.Values -}}
{{- $name := include "bcs-sync.name" $root -}}
{{- $reads := and (.reads | default false) $values.cluster.enabled -}}
apiVersion: apps/v1
kind: Deployment
metadata:
  {{- include "bcs-sync.metadataOf" (list $root .component) | nindent 2 }}
spec:
  replicas: {{ .replicas }}
  {{- if .keeps }}
  strategy: {type: Recreate}
  {{- else }}
  strategy: {type: RollingUpdate, rollingUpdate: {maxUnavailable: 0, maxSurge: 1}}
  {{- end }}
  selector:
    matchLabels:
      {{- include "bcs-sync.selectorOf" (list $root .component) | nindent 6 }}
  template:
    metadata:
      labels:
        {{- include "bcs-sync.podLabels" (list $root .component) | nindent 8 }}
      annotations:
        kubectl.kubernetes.io/default-container: {{ .component }}
        checksum/restart: {{ include "bcs-sync.restartDigest" $root | quote }}
        {{- with $values.podAnnotations }}
        {{- toYaml . | nindent 8 }}
        {{- end }}
    spec:
      {{- include "bcs-sync.placement" $root | nindent 6 }}
      {{- if or $reads (and .reads $values.serviceAccount.name) }}
      serviceAccountName: {{ include "bcs-sync.serviceAccount" $root | quote }}
      {{- end }}
      automountServiceAccountToken: {{ $reads }}
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        runAsGroup: 10001
        fsGroup: 10001
        # Otherwise each start opens state_dir to the group, and the roles refuse that.
        fsGroupChangePolicy: OnRootMismatch
        seccompProfile: {type: RuntimeDefault}
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels:
              {{- include "bcs-sync.selectorOf" (list $root .component) | nindent 14 }}
      volumes:
        - {name: settings, configMap: {name: {{ $name }}-settings}}
        - {name: tmp, emptyDir: {}}
        {{- if and .keeps $values.persistence.enabled }}
        - name: state
          persistentVolumeClaim:
            claimName: {{ $values.persistence.existingClaim | default (printf "%s-state" $name) | quote }}
        {{- else }}
        - {name: state, emptyDir: {}}
        {{- end }}
        {{- range $index, $secret := $values.secrets }}
        - {name: secret-{{ $index }}, secret: {secretName: {{ quote $secret }}}}
        {{- end }}
      containers:
        {{- range $role, $arguments := .roles }}
        - {{ include "bcs-sync.container" (list $root $role $arguments) | indent 10 | trim }}
        {{- end }}
{{- end -}}

{{/* It takes the root, a role and its arguments. */}}
{{- define "bcs-sync.container" -}}
{{- $root := first . -}}
{{- $role := index . 1 -}}
{{- $values := $root.Values -}}
name: {{ $role }}
image: {{ printf "%s:%s" $values.image.repository ($values.image.tag | default $root.Chart.AppVersion) | quote }}
imagePullPolicy: {{ $values.image.pullPolicy }}
args: {{ toJson (last .) }}
env:
  - {name: BCS_SYNC_CONFIG, value: /etc/bcs-sync/bcs-sync.toml}
  - {name: BCS_SYNC_STATE_DIR, value: /var/lib/bcs-sync/state}
  - {name: BCS_SYNC_LIVENESS_DIR, value: /tmp/alive-{{ $role }}}
  {{- if $values.redis.enabled }}
  - {{ include "bcs-sync.redisPassword" $root | indent 4 | trim }}
  - {name: BCS_SYNC_REDIS, value: "redis://:$(REDIS_PASSWORD)@{{ include "bcs-sync.name" $root }}-redis:6379/0"}
  {{- end }}
volumeMounts:
  # Whole, since the kubelet never updates a subPath.
  - {name: settings, mountPath: /etc/bcs-sync, readOnly: true}
  - {name: state, mountPath: /var/lib/bcs-sync}
  - {name: tmp, mountPath: /tmp}
  {{- range $index, $secret := $values.secrets }}
  - {name: secret-{{ $index }}, mountPath: {{ printf "/secrets/%s" $secret | quote }}, readOnly: true}
  {{- end }}
securityContext:
  {{- include "bcs-sync.restricted" $root | nindent 2 }}
resources: {{ toJson (get $values $role).resources }}
{{- if eq $role "flower" }}
ports: [{name: flower, containerPort: 5555}]
readinessProbe: {httpGet: {path: /healthcheck, port: flower}, timeoutSeconds: 5}
{{- else if eq $role "metrics" }}
ports: [{name: metrics, containerPort: 9108}]
readinessProbe: {httpGet: {path: /livez, port: metrics}, timeoutSeconds: 5}
{{- end }}
{{- if ne $role "store" }}
startupProbe: {exec: {command: [bcs-sync, alive]}, periodSeconds: 5, timeoutSeconds: 15, failureThreshold: 36}
livenessProbe: {exec: {command: [bcs-sync, alive]}, periodSeconds: 30, timeoutSeconds: 15}
{{- end }}
{{- end -}}
