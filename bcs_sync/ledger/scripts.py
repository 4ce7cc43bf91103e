"""How the ledger's Lua scripts are run. A ledger in a former format is migrated when it is first met."""

import logging
from collections.abc import Iterable, Mapping
from functools import cache
from importlib.resources import files
from typing import Any

import orjson
import redis
from redis.commands.core import Script

from bcs_sync.errors import SyncError
from bcs_sync.model.findings import Finding, load_text

_log = logging.getLogger(__name__)

_PARTS = {"publishing": ("leading", "publishing", "heartbeat")}
# The last three are format 1's mark of a ledger that has left, and those of a migration that broke off.
_FORMER_FORMATS = ("1", "2", "moved", "1-to-2", "2-to-3")

# A migration stops the earlier release's roles. So while they run, only a role makes it, and never a command.
is_role = False


def prefix_of(cluster: str) -> str:
    """On a Redis Cluster, the braces put all of a cluster's keys in one slot."""
    return f"bcs:{{{cluster}}}:"


def _text(name: str) -> str:
    """A script of another package has a dotted name, as a module there would."""
    package, _, stem = name.rpartition(".")
    return files(package or __package__).joinpath(f"{stem}.lua").read_text()


@cache
def script(client: redis.Redis, name: str) -> Script:
    return client.register_script("\n".join([*map(_text, ["common", *_PARTS.get(name, [name])]), "return run()"]))


def why_fenced(detail: str) -> Finding:
    """What a script gave to `fenced`. A value may be a reason that it has stored."""
    code, values = orjson.loads(detail)
    given: dict[str, Any] = {name: load_text(str(each)) for name, each in values.items()}
    return Finding(code, **given)


def run(
    client: redis.Redis, name: str, cluster: str, operation: str, arguments: Mapping[str, Any], blobs: Iterable[bytes]
) -> Any:
    try:
        return script(client, name)(keys=[prefix_of(cluster)], args=[operation, orjson.dumps(arguments), *blobs])
    except redis.ResponseError as error:
        code, _, detail = str(error).partition(" ")
        if code != "FORMAT":
            raise
    if detail not in _FORMER_FORMATS:
        raise SyncError(Finding("ledger-too-new", cluster, version=detail))
    if client.register_script(_text("migrating"))(keys=[prefix_of(cluster)], args=["role" if is_role else "command"]):
        raise SyncError(Finding("ledger-too-old", cluster))
    _log.info("%s: its ledger has format 3 now, which earlier releases refuse", cluster)
    return run(client, name, cluster, operation, arguments, blobs)
