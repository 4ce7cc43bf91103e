"""A Kubernetes Event as storage's route /events takes it. Pure."""

from contextlib import suppress
from datetime import datetime
from typing import Any

Json = dict[str, Any]


def event_row(cluster_id: str, event: Json) -> Json:
    subject = {name: _text(event, "involvedObject", name) for name in ("namespace", "name", "kind")}
    return {
        "id": "",
        "env": "k8s",
        "clusterId": cluster_id,
        "kind": subject["kind"],
        "level": _text(event, "type"),
        "type": _text(event, "reason"),
        "describe": _text(event, "message"),
        "component": _text(event, "source", "component"),
        "eventTime": _seconds(event),
        "extraInfo": subject,
        "data": event,
    }


def is_addressed(event: Json) -> bool:
    """Storage's handler crashes on one that is not."""
    return bool(_text(event, "metadata", "namespace") and _text(event, "metadata", "name"))


def _seconds(event: Json) -> int:
    for path in (["lastTimestamp"], ["firstTimestamp"], ["eventTime"], ["metadata", "creationTimestamp"]):
        with suppress(ValueError):
            return int(datetime.fromisoformat(_text(event, *path)).timestamp())
    return 0


def _text(value: Any, *path: str) -> str:
    for step in path:
        value = value.get(step) if isinstance(value, dict) else None
    return value if isinstance(value, str) else ""
