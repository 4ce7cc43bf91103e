"""A Kubernetes object: its limits, its group, and which of its changes are no news. Pure."""

from typing import Any

from bcs_sync.systems.decoding import decode_object

# etcd takes 1.5 MiB, and JSON may spend six bytes on one of them.
MAX_BYTES = 10 << 20
MAX_LEVELS = 200

_LEADER_ANNOTATION = "control-plane.alpha.kubernetes.io/leader"


def decode(content: bytes) -> dict[str, Any]:
    """An object from the ledger; empty for null. Raises ShapeError."""
    return decode_object(content, levels=MAX_LEVELS)


def group_of(api_version: str) -> str:
    """Empty for the core group."""
    return api_version.rpartition("/")[0]


def may_have_heartbeats(content: bytes) -> bool:
    """Other than its version. A quick look, to spare most objects `without_heartbeats`."""
    return b"lastHeartbeatTime" in content or b"renewTime" in content or _LEADER_ANNOTATION.encode() in content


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
        case {"kind": "Lease", "apiVersion": str(version), "spec": spec} if group_of(version) == "coordination.k8s.io":
            value["spec"] = _without(spec, "renewTime")
    return value


def _without(value: Any, name: str) -> Any:
    if isinstance(value, dict) and name in value:
        value = value.copy()
        del value[name]
    return value
