"""Files that upstream's daemons run with."""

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
