"""The source "zookeeper"."""

from bcs_sync.api import KindTraits, SourceSpec
from bcs_sync.systems.mesos.kinds import EXPORT_SERVICE, IP_POOL_KINDS, SCHEDULER_KINDS
from bcs_sync.systems.mesos.placements import HEARTBEAT_FIELDS, of_taskgroup
from bcs_sync.systems.mesos.settings import MesosCluster

SOURCE = SourceSpec(
    open="bcs_sync.systems.mesos.source:MesosSource",
    kinds=lambda _: {*SCHEDULER_KINDS, EXPORT_SERVICE, *IP_POOL_KINDS},
    cluster=MesosCluster,
    traits=KindTraits(never_deleted=IP_POOL_KINDS, origins={EXPORT_SERVICE: "service"}),
    placements={"taskgroup": of_taskgroup},
    heartbeat_fields=HEARTBEAT_FIELDS,
    autoscaler="bcs_sync.systems.mesos.autoscaler.rounds:MesosScaler",
    feed="bcs_sync.systems.mesos.feed:MesosFeed",
)
