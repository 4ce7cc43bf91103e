# Settings: cmdb.api = "kube". Node "a" has a host. The status is set through /status.
# Expected: the pod under the holder workload "pods", as a Rollout's pod is, and no statefulSet record.
apiVersion: v1
kind: Pod
metadata:
  name: cache-0
  namespace: shop
  ownerReferences: [{apiVersion: apps.kruise.io/v1beta1, kind: StatefulSet, name: cache, uid: u1, controller: true}]
spec: {nodeName: a, containers: [{name: app, image: "app:1"}]}
status: {phase: Running, hostIP: 192.0.2.10}
