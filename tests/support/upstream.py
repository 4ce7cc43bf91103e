"""Files that upstream's daemons run with."""

from tests.support import golden

WATCH = {"cluster": "BCS-MESOS-10001", "clusterinfo": "zk1:2181/blueking", "storage_address": "http://a:1;http://b:1"}

SYNC = {"cmdb_addr": "cmdb:8080", "paas_addr": "paas/api", "paas_env": "prod", "paas_cluster_env": "debug"}

COREFILE = b""".:53 {
    bcsscheduler bcs.com. {  # ours
        cluster 10001
        resyncperiod 30
        endpoints zk1:2181
        storage http://etcd1:2379 http://etcd2:2379
        fallthrough
    }
}
"""

_SAMPLES = golden.load("today/samples")
K8S_WATCH, FILTER, KUBE_SYNC = (
    _SAMPLES[key] for key in ("k8s_watch_config", "k8s_watch_filter", "synchronizer_config")
)


def watcher_file(number=40001, **keys):
    """The least that bcs-k8s-watch needs."""
    own = {"default": {"clusterID": f"BCS-K8S-{number}"}, "bcs": {"custom-storage-endpoints": "http://127.0.0.1:1"}}
    return own | {"filterConfigPath": "filter.json"} | keys
