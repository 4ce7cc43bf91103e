"""A Kubernetes Event as storage's route /events takes it. Pure."""

from contextlib import suppress
from datetime import datetime
from typing import Any

from bcs_sync.systems.gojson import text_at

Json = dict[str, Any]


def event_row(cluster_id: str, event: Json) -> Json:
    subject = {name: text_at(event, "involvedObject", name) for name in ("namespace", "name", "kind")}
    return {
        "id": "",
        "env": "k8s",
        "clusterId": cluster_id,
        "kind": subject["kind"],
        "level": text_at(event, "type"),
        "type": text_at(event, "reason"),
        "describe": text_at(event, "message"),
        "component": text_at(event, "source", "component"),
        "eventTime": _seconds(event),
        "extraInfo": subject,
        "data": event,
    }


def is_addressed(event: Json) -> bool:
    """Storage's handler crashes on one that is not."""
    return bool(text_at(event, "metadata", "namespace") and text_at(event, "metadata", "name"))


def _seconds(event: Json) -> int:
    for path in (["lastTimestamp"], ["firstTimestamp"], ["eventTime"], ["metadata", "creationTimestamp"]):
        with suppress(ValueError):
            return int(datetime.fromisoformat(text_at(event, *path)).timestamp())
    return 0
