{{- if .Values.redis.enabled -}}
{{- if not .Values.redis.passwordSecret -}}
{{- $stored := lookup "v1" "Secret" .Release.Namespace (include "bcs-sync.redisSecret" .) -}}
apiVersion: v1
kind: Secret
metadata:
  {{- include "bcs-sync.metadataOf" (list . "redis") | nindent 2 }}
data:
  password: {{ dig "data" "password" (randAlphaNum 32 | b64enc) $stored | quote }}
---
{{ end -}}
apiVersion: v1
kind: Service
metadata:
  {{- include "bcs-sync.metadataOf" (list . "redis") | nindent 2 }}
spec:
  selector:
    {{- include "bcs-sync.selectorOf" (list . "redis") | nindent 4 }}
  ports: [{name: redis, port: 6379, targetPort: redis}]
---
apiVersion: apps/v1
kind: Deployment
metadata:
  {{- include "bcs-sync.metadataOf" (list . "redis") | nindent 2 }}
spec:
  replicas: 1
  # Two at once would split the fleet.
  strategy: {type: Recreate}
  selector:
    matchLabels:
      {{- include "bcs-sync.selectorOf" (list . "redis") | nindent 6 }}
  template:
    metadata:
      labels:
        {{- include "bcs-sync.podLabels" (list . "redis") | nindent 8 }}
      annotations: {{ toJson .Values.podAnnotations }}
    spec:
      {{- include "bcs-sync.placement" . | nindent 6 }}
      automountServiceAccountToken: false
      securityContext: {runAsNonRoot: true, runAsUser: 999, runAsGroup: 999, seccompProfile: {type: RuntimeDefault}}
      containers:
        - name: redis
          image: {{ quote .Values.redis.image }}
          # The ledger is a cache, and secrets pass through it, so nothing goes to disk.
          args: [redis-server, --port, "6379", --save, "", --appendonly, "no", --requirepass, $(REDIS_PASSWORD)]
          env:
            - {{ include "bcs-sync.redisPassword" . | indent 14 | trim }}
          ports: [{name: redis, containerPort: 6379}]
          securityContext:
            {{- include "bcs-sync.restricted" . | nindent 12 }}
          resources: {{ toJson .Values.redis.resources }}
          readinessProbe: {tcpSocket: {port: redis}, periodSeconds: 2}
          livenessProbe: {tcpSocket: {port: redis}, periodSeconds: 30}
{{- end }}
