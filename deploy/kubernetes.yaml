# The fleet inside the cluster that it reads. Push the image, name it below, and fill in the settings.
apiVersion: v1
kind: Namespace
metadata:
  name: bcs-sync
  labels: {pod-security.kubernetes.io/enforce: restricted, pod-security.kubernetes.io/warn: restricted}
---
# The roles follow edits of this. Mount it whole, as below: the kubelet never updates a `subPath`.
apiVersion: v1
kind: Secret
metadata: {name: settings, namespace: bcs-sync}
stringData:
  bcs-sync.toml: |
    redis = "redis://redis:6379/0"

    [[clusters]]
    id = "BCS-K8S-40001"
    source = "kubernetes"
    biz_id = 3
    # Remove this once `kubectl -n bcs-sync exec deploy/watcher -- bcs-sync diff` looks right.
    dry_run = true

    [storage]
    urls = ["http://bcs-storage.bcs-system:50024"]

    [cmdb]
    url = "http://bk-cmdb-api.blueking"

    [metrics]
    listen = "0.0.0.0:9108"
---
apiVersion: v1
kind: ServiceAccount
metadata: {name: watcher, namespace: bcs-sync}
---
# For the usual kinds. Add a rule for each of `extra_kinds`, and for kubefed's kinds if the cluster has them.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: bcs-sync}
rules:
  - {apiGroups: [""], resources: [namespaces, nodes, pods, services, endpoints, events], verbs: [list, watch]}
  - {apiGroups: [""], resources: [persistentvolumes, persistentvolumeclaims], verbs: [list, watch]}
  - {apiGroups: [""], resources: [resourcequotas, limitranges, replicationcontrollers, podtemplates], verbs: [list, watch]}
  - {apiGroups: [apps], resources: [deployments, replicasets, statefulsets, daemonsets, controllerrevisions], verbs: [list, watch]}
  - {apiGroups: [batch], resources: [jobs, cronjobs], verbs: [list, watch]}
  - {apiGroups: [autoscaling], resources: [horizontalpodautoscalers], verbs: [list, watch]}
  - {apiGroups: [storage.k8s.io], resources: [storageclasses], verbs: [list, watch]}
  - {apiGroups: [extensions], resources: [ingresses], verbs: [list, watch]}
  - {apiGroups: [apiextensions.k8s.io], resources: [customresourcedefinitions], verbs: [list, watch]}
  - {apiGroups: [tkex.tencent.com], resources: [gamedeployments, gamestatefulsets], verbs: [list, watch]}
  - {apiGroups: [autoscaling.tkex.tencent.com], resources: [generalpodautoscalers], verbs: [list, watch]}
  - {apiGroups: [federation.bkbcs.tencent.com], resources: [multiclusterresourcequotas], verbs: [list, watch]}
  - {apiGroups: [bkbcs.tencent.com], resources: [bcslogconfigs, bcsdbprivconfigs], verbs: [list, watch]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: bcs-sync}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: bcs-sync}
subjects: [{kind: ServiceAccount, name: watcher, namespace: bcs-sync}]
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: redis, namespace: bcs-sync}
spec:
  strategy: {type: Recreate}
  selector: {matchLabels: {app: redis}}
  template:
    metadata: {labels: {app: redis}}
    spec:
      automountServiceAccountToken: false
      securityContext: {runAsNonRoot: true, runAsUser: 999, seccompProfile: {type: RuntimeDefault}}
      containers:
        - name: redis
          image: redis:7.2-alpine
          args: [redis-server, --save, "", --appendonly, "no"]
          securityContext: {allowPrivilegeEscalation: false, capabilities: {drop: [ALL]}}
          resources: {requests: {cpu: 100m, memory: 256Mi}}
          readinessProbe: {tcpSocket: {port: 6379}}
---
apiVersion: v1
kind: Service
metadata: {name: redis, namespace: bcs-sync}
spec:
  selector: {app: redis}
  ports: [{port: 6379}]
---
# Whoever reaches Redis can read the objects and start tasks.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata: {name: redis, namespace: bcs-sync}
spec:
  podSelector: {matchLabels: {app: redis}}
  ingress: [{from: [{podSelector: {matchLabels: {app: bcs-sync}}}]}]
---
apiVersion: v1
kind: Service
metadata: {name: metrics, namespace: bcs-sync}
spec:
  selector: {app: bcs-sync, role: metrics}
  ports: [{name: metrics, port: 9108}]
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: watcher, namespace: bcs-sync}
spec:
  replicas: 2
  selector: {matchLabels: {app: bcs-sync, role: watcher}}
  template:
    metadata: {labels: {app: bcs-sync, role: watcher}}
    spec:
      serviceAccountName: watcher
      enableServiceLinks: false
      securityContext: {runAsNonRoot: true, runAsUser: 10001, seccompProfile: {type: RuntimeDefault}}
      volumes: [{name: settings, secret: {secretName: settings}}]
      containers:
        - name: watcher
          image: bcs-sync:0.3.0
          args: [watch]
          volumeMounts: [{name: settings, mountPath: /etc/bcs-sync, readOnly: true}]
          securityContext: {allowPrivilegeEscalation: false, capabilities: {drop: [ALL]}}
          resources: {requests: {cpu: 100m, memory: 256Mi}}
          livenessProbe: {exec: {command: [bcs-sync, alive]}, initialDelaySeconds: 30, periodSeconds: 30, timeoutSeconds: 15}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: worker, namespace: bcs-sync}
spec:
  replicas: 2
  selector: {matchLabels: {app: bcs-sync, role: worker}}
  template:
    metadata: {labels: {app: bcs-sync, role: worker}}
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      securityContext: {runAsNonRoot: true, runAsUser: 10001, seccompProfile: {type: RuntimeDefault}}
      volumes: [{name: settings, secret: {secretName: settings}}]
      containers:
        - name: worker
          image: bcs-sync:0.3.0
          args: [worker, --no-control]
          volumeMounts: [{name: settings, mountPath: /etc/bcs-sync, readOnly: true}]
          securityContext: {allowPrivilegeEscalation: false, capabilities: {drop: [ALL]}}
          resources: {requests: {cpu: 100m, memory: 384Mi}}
          livenessProbe: {exec: {command: [bcs-sync, alive]}, initialDelaySeconds: 30, periodSeconds: 30, timeoutSeconds: 15}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: beat, namespace: bcs-sync}
spec:
  replicas: 1
  selector: {matchLabels: {app: bcs-sync, role: beat}}
  template:
    metadata: {labels: {app: bcs-sync, role: beat}}
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      securityContext: {runAsNonRoot: true, runAsUser: 10001, seccompProfile: {type: RuntimeDefault}}
      volumes: [{name: settings, secret: {secretName: settings}}]
      containers:
        - name: beat
          image: bcs-sync:0.3.0
          args: [beat]
          volumeMounts: [{name: settings, mountPath: /etc/bcs-sync, readOnly: true}]
          securityContext: {allowPrivilegeEscalation: false, capabilities: {drop: [ALL]}}
          resources: {requests: {cpu: 100m, memory: 96Mi}}
          livenessProbe: {exec: {command: [bcs-sync, alive]}, initialDelaySeconds: 30, periodSeconds: 30, timeoutSeconds: 15}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: metrics, namespace: bcs-sync}
spec:
  replicas: 1
  selector: {matchLabels: {app: bcs-sync, role: metrics}}
  template:
    metadata: {labels: {app: bcs-sync, role: metrics}}
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      securityContext: {runAsNonRoot: true, runAsUser: 10001, seccompProfile: {type: RuntimeDefault}}
      volumes: [{name: settings, secret: {secretName: settings}}]
      containers:
        - name: metrics
          image: bcs-sync:0.3.0
          args: [metrics]
          volumeMounts: [{name: settings, mountPath: /etc/bcs-sync, readOnly: true}]
          securityContext: {allowPrivilegeEscalation: false, capabilities: {drop: [ALL]}}
          resources: {requests: {cpu: 100m, memory: 96Mi}}
          livenessProbe: {exec: {command: [bcs-sync, alive]}, initialDelaySeconds: 30, periodSeconds: 30, timeoutSeconds: 15}
---
apiVersion: v1
kind: PersistentVolumeClaim
metadata: {name: state, namespace: bcs-sync}
spec:
  accessModes: [ReadWriteOnce]
  resources: {requests: {storage: 10Gi}}
---
# All that uses the database shares this pod, so ask for `history` and `audit` here.
# Flower listens on loopback: `kubectl -n bcs-sync port-forward deploy/control 5555`.
apiVersion: apps/v1
kind: Deployment
metadata: {name: control, namespace: bcs-sync}
spec:
  replicas: 1
  strategy: {type: Recreate}
  selector: {matchLabels: {app: bcs-sync, role: control}}
  template:
    metadata: {labels: {app: bcs-sync, role: control}}
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        fsGroup: 10001
        fsGroupChangePolicy: OnRootMismatch
        seccompProfile: {type: RuntimeDefault}
      volumes:
        - {name: settings, secret: {secretName: settings}}
        - {name: state, persistentVolumeClaim: {claimName: state}}
      containers:
        - name: control
          image: bcs-sync:0.3.0
          args: [worker, --target, control]
          volumeMounts:
            - {name: settings, mountPath: /etc/bcs-sync, readOnly: true}
            - {name: state, mountPath: /var/lib/bcs-sync}
          securityContext: {allowPrivilegeEscalation: false, capabilities: {drop: [ALL]}}
          resources: {requests: {cpu: 100m, memory: 128Mi}}
          livenessProbe: {exec: {command: [bcs-sync, alive]}, initialDelaySeconds: 30, periodSeconds: 30, timeoutSeconds: 15}
        - name: flower
          image: bcs-sync:0.3.0
          args: [flower]
          volumeMounts:
            - {name: settings, mountPath: /etc/bcs-sync, readOnly: true}
            - {name: state, mountPath: /var/lib/bcs-sync}
          securityContext: {allowPrivilegeEscalation: false, capabilities: {drop: [ALL]}}
          resources: {requests: {cpu: 100m, memory: 128Mi}}
          livenessProbe: {exec: {command: [bcs-sync, alive]}, initialDelaySeconds: 30, periodSeconds: 30, timeoutSeconds: 15}
