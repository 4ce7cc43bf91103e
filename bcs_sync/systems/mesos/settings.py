"""The [netservice] and [autoscaler] tables, and the keys and kinds of a Mesos cluster."""

from typing import Annotated, Self

from pydantic import Field, model_validator

from bcs_sync.api.cluster import Cluster
from bcs_sync.api.rules import SettingsSpec
from bcs_sync.api.table import Effect, MustAgree, Table
from bcs_sync.api.tls import Tls
from bcs_sync.api.values import Hosts, Interval, Number, Timeout, Whole

SCHEDULER_KINDS = frozenset({"application", "taskgroup", "deployment", "service", "endpoint", "configmap", "secret"})
EXPORT_SERVICE = "exportservice"
# These belong to the cluster as a whole, and are never deleted.
IP_POOL_KINDS = frozenset({"IPPoolStatic", "IPPoolStaticDetail"})

_Pause = Annotated[Number, Field(ge=0, le=86_400)]


class AutoscalerTable(Table):
    cadvisor_port: Annotated[Whole, Field(ge=1, le=65535), Effect.LIVE] = 4194
    interval: Annotated[Number, Field(ge=0.1, le=3600), Effect.LIVE, MustAgree] = 10
    timeout: Annotated[Timeout, Effect.LIVE] = 3
    tolerance: Annotated[Number, Field(ge=0, lt=1), Effect.LIVE, MustAgree] = 0.2
    up_cooldown: Annotated[_Pause, Effect.LIVE, MustAgree] = 180
    down_cooldown: Annotated[_Pause, Effect.LIVE, MustAgree] = 300
    down_window: Annotated[_Pause, Effect.LIVE, MustAgree] = 300
    tls: Annotated[Tls | None, Effect.LIVE] = None


class Netservice(Table):
    interval: Annotated[Interval, Effect.REOPEN] = 60
    timeout: Annotated[Timeout, Effect.REOPEN] = 20
    tls: Annotated[Tls | None, Effect.REOPEN] = None


class MesosCluster(Cluster):
    netservice_zookeeper: Annotated[Hosts | None, Effect.RESNAPSHOT, MustAgree] = None

    @model_validator(mode="after")
    def _check_mesos(self) -> Self:
        if self.source == "zookeeper" and self.zookeeper is None:
            if getattr(self, "kubeconfig", None):
                raise ValueError('source: a cluster with a kubeconfig needs source = "kubernetes"')
            raise ValueError(
                "zookeeper: this key is required for Mesos. For Kubernetes, give `kubeconfig`, "
                'or source = "kubernetes" to read the cluster that this program runs in'
            )
        if self.source == "zookeeper" and self.type == "k8s":
            raise ValueError('type: only a Mesos cluster can have source = "zookeeper"')
        if self.source != "zookeeper" and (needy := {"dns", "autoscaler"}.intersection(self.targets or ())):
            raise ValueError(f'targets: {min(needy)} needs source = "zookeeper"')
        return self


SETTINGS = SettingsSpec(
    tables={"netservice": Netservice},
    optional_tables={"autoscaler": AutoscalerTable},
    cluster=MesosCluster,
    sample_cluster={"zookeeper": "listed:2181"},
    idle="bcs_sync.systems.mesos.idle:MesosRules",
    known_kinds={*SCHEDULER_KINDS, EXPORT_SERVICE, *IP_POOL_KINDS},
    rank=10,
)
