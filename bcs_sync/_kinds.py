"""The kinds of object, and what sets some of them apart."""

from bcs_sync._keys import Key, kind_of

SCHEDULER_KINDS = frozenset({"application", "taskgroup", "deployment", "service", "endpoint", "configmap", "secret"})
EXPORT_SERVICE = "exportservice"
# These belong to the cluster as a whole, and are never deleted.
IP_POOL_KINDS = frozenset({"IPPoolStatic", "IPPoolStaticDetail"})


def origin_of(key: Key) -> Key | None:
    """The object without which a derived one would not exist."""
    return Key("service" + key.removeprefix(EXPORT_SERVICE)) if kind_of(key) == EXPORT_SERVICE else None


def pod_kind(*, is_mesos: bool) -> str:
    return "taskgroup" if is_mesos else "Pod"
