"""Backends that export services keep for taskgroups that are held or unreadable.

The source no longer tells of them, and Redis may never have known them. So they are taken from storage:
the backends that an export service has there, and that a protected taskgroup's record can account for.
"""

from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import lru_cache
from typing import Any

import orjson

from bcs_sync.model.keys import Key
from bcs_sync.systems.mesos.exports import ExportBackend, backends_of, with_backends


def find(protected_taskgroups: Iterable[Any], exports: Iterable[tuple[Key, Any]]) -> bytes:
    """Both are storage's records. The result is a context for `add`."""
    sockets = {socket for taskgroup in protected_taskgroups for socket in _sockets_of(taskgroup)}
    kept = {}
    for address, export in exports:
        with suppress(TypeError, ValueError):
            if backends := sorted(tuple(each) for each in backends_of(export) if (each.ip, each.port) in sockets):
                kept[address] = backends
    return orjson.dumps(kept, option=orjson.OPT_SORT_KEYS) if kept else b""


def add(context: bytes, address: Key, export: dict[str, Any]) -> dict[str, Any]:
    kept = [ExportBackend(*each) for each in _decoded(context).get(address, ())]
    return with_backends(export, backends_of(export) + kept) if kept else export


@lru_cache(maxsize=16)
def _decoded(context: bytes) -> dict[str, Any]:
    return dict(orjson.loads(context or b"{}"))


def _sockets_of(taskgroup: Any) -> Iterator[tuple[str, int]]:
    with suppress(AttributeError, TypeError):  # anyone may have written the record
        for container in taskgroup.get("containerStatuses") or ():
            for port in container.get("containerPort") or ():
                for ip in (taskgroup.get("hostIP"), taskgroup.get("podIP")):
                    for number in (port.get("hostPort"), port.get("containerPort")):
                        if isinstance(ip, str) and isinstance(number, int):
                            yield ip, number
