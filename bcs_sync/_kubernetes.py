"""Which changes of a Kubernetes object are no news. Pure."""

from typing import Any

_LEADER_ANNOTATION = "control-plane.alpha.kubernetes.io/leader"


def without_heartbeats(value: Any) -> Any:
    """Anything that is not a Kubernetes object comes back as it is."""
    if not isinstance(value, dict) or not isinstance(metadata := value.get("metadata"), dict):
        return value
    if "resourceVersion" not in metadata:
        return value
    metadata = _without(metadata, "resourceVersion")
    if "annotations" in metadata:
        metadata["annotations"] = _without(metadata["annotations"], _LEADER_ANNOTATION)
    value = {**value, "metadata": metadata}
    match value:
        case {"status": {"conditions": list(conditions)} as status}:
            value["status"] = {**status, "conditions": [_without(each, "lastHeartbeatTime") for each in conditions]}
        case {"kind": "Lease", "spec": spec}:
            value["spec"] = _without(spec, "renewTime")
    return value


def _without(value: Any, name: str) -> Any:
    return {key: each for key, each in value.items() if key != name} if isinstance(value, dict) else value
