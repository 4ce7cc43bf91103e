"""The source "zookeeper", and what the history notes of a taskgroup."""

from collections.abc import Callable
from typing import Any

import orjson

from bcs_sync.api import KindTraits, Placement, SourceSpec
from bcs_sync.model.keys import Key, kind_of, split_key
from bcs_sync.model.objects import scope_of
from bcs_sync.systems.mesos.endings import FINISHED, application_of
from bcs_sync.systems.mesos.settings import EXPORT_SERVICE, IP_POOL_KINDS, SCHEDULER_KINDS, MesosCluster

HEARTBEAT_FIELDS = frozenset({"UpdateTime", "LastUpdateTime", "lastUpdateTime"})
PLACEMENT_FIELDS = ("HostName", "Status", "Taskgroup.AgentIPAddress", "Taskgroup.Image", "Taskgroup.StatusData")
REPORTED_PLACEMENT_FIELDS = ("podIP", "hostName", "hostIP", "status", "containerStatuses.image")


def of_taskgroup(group: Any) -> Placement:
    """As the scheduler keeps it."""
    tasks = [task for task in group.get("Taskgroup") or () if task]
    return Placement(
        [ip for task in tasks if (ip := _ip_of(task))][-1:],
        group.get("HostName", ""),
        tasks[-1].get("AgentIPAddress", "") if tasks else "",
        [task.get("Image", "") for task in tasks],
        has_finished=group.get("Status") in FINISHED,
    )


def of_reported_taskgroup(group: Any) -> Placement:
    """As storage keeps it."""
    return Placement(
        [group.get("podIP", "")],
        group.get("hostName", ""),
        group.get("hostIP", ""),
        [each.get("image", "") for each in group.get("containerStatuses") or ()],
        has_finished=group.get("status") in FINISHED,
    )


def _ip_of(task: Any) -> Any:
    try:
        return orjson.loads(task["StatusData"])["IPAddress"]
    except (LookupError, TypeError, ValueError):
        return None


def _beside_taskgroup(kind: str) -> Callable[[Key], str | None]:
    """Its labels went with it, so any service of its namespace may be one that leads to it."""
    return lambda key: scope_of(kind, split_key(key)[1]) if kind_of(key) == "taskgroup" else None


PARENTS = {"application": application_of, **{kind: _beside_taskgroup(kind) for kind in ("service", "endpoint")}}

SOURCE = SourceSpec(
    open="bcs_sync.systems.mesos.source:MesosSource",
    kinds=lambda _: {*SCHEDULER_KINDS, EXPORT_SERVICE, *IP_POOL_KINDS},
    cluster=MesosCluster,
    traits=KindTraits(
        never_deleted=IP_POOL_KINDS, origins={EXPORT_SERVICE: "service"}, parents=PARENTS, ingredients=("taskgroup",)
    ),
    placements={"taskgroup": of_taskgroup},
    placement_fields=PLACEMENT_FIELDS,
    heartbeat_fields=HEARTBEAT_FIELDS,
    autoscaler="bcs_sync.systems.mesos.autoscaler.rounds:MesosScaler",
    feed="bcs_sync.systems.mesos.feed:MesosFeed",
)
