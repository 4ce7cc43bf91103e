"""What the history notes of a taskgroup. Pure."""

from typing import Any

import orjson

from bcs_sync.api import Placement

HEARTBEAT_FIELDS = frozenset({"UpdateTime", "LastUpdateTime", "lastUpdateTime"})
# Not "Lost": such a taskgroup may well be running still.
_FINISHED = ("Finish", "Failed", "Killed", "Error")


def of_taskgroup(group: Any) -> Placement:
    """As the scheduler keeps it."""
    tasks = [task for task in group.get("Taskgroup") or () if task]
    return Placement(
        [ip for task in tasks if (ip := _ip_of(task))][-1:],
        group.get("HostName", ""),
        tasks[-1].get("AgentIPAddress", "") if tasks else "",
        [task.get("Image", "") for task in tasks],
        has_finished=group.get("Status") in _FINISHED,
    )


def of_reported_taskgroup(group: Any) -> Placement:
    """As storage keeps it."""
    return Placement(
        [group.get("podIP", "")],
        group.get("hostName", ""),
        group.get("hostIP", ""),
        [each.get("image", "") for each in group.get("containerStatuses") or ()],
        has_finished=group.get("status") in _FINISHED,
    )


def _ip_of(task: Any) -> Any:
    try:
        return orjson.loads(task["StatusData"])["IPAddress"]
    except (LookupError, TypeError, ValueError):
        return None
