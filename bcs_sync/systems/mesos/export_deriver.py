"""Derives export services from the stream of changes.

This is the watcher's one conversion. Only here are services and taskgroups seen in the source's
order, so a load balancer never gets the removal of an old backend before the arrival of a new one.
A taskgroup's change costs a look at its namespace's exported services, however many taskgroups there are.
"""

from collections import defaultdict
from collections.abc import Iterable

import orjson

from bcs_sync.model.findings import Finding
from bcs_sync.model.keys import Key, kind_of
from bcs_sync.model.objects import Change, unreadable
from bcs_sync.systems.gojson import ShapeError
from bcs_sync.systems.mesos.exports import Supply, export_service, is_exported, supply_of
from bcs_sync.systems.mesos.kinds import EXPORT_SERVICE
from bcs_sync.systems.mesos.reports import Json, decode_node

READS = ("service", "taskgroup")


class ExportDeriver:
    """Everything is kept by the key of the service or taskgroup, and grouped by its value's namespace."""

    def __init__(self) -> None:
        self._fingerprints: dict[Key, int] = {}
        self._supplies: dict[Key, Supply] = {}
        self._suppliers_in: defaultdict[str, set[Key]] = defaultdict(set)
        self._services: dict[Key, Json] = {}
        self._services_in: defaultdict[str, set[Key]] = defaultdict(set)
        self._unreadable_services: set[Key] = set()
        self._selected_by: dict[Key, set[Key]] = {}
        self.stale: set[Key] = set()

    def feed(self, changes: Iterable[Change]) -> None:
        for key, content in changes:
            if (kind := kind_of(key)) not in READS:
                continue
            if content is None:
                self._fingerprints.pop(key, None)
            elif self._fingerprints.get(key) == hash(content):
                continue  # a snapshot repeats every object
            else:
                self._fingerprints[key] = hash(content)
            try:
                value = None if content is None else decode_node(kind, content)
            except ShapeError:
                # An unreadable taskgroup keeps the backends that it had.
                if kind == "service":
                    self._set_service(key, None)
                    self._unreadable_services.add(key)
                    self.stale.add(key)
                continue
            if kind == "service":
                self._set_service(key, value if value and is_exported(value) else None)
            else:
                self._set_supply(key, supply_of(value) if value else None)

    def take(self, *, everything: bool) -> list[Change]:
        keys = self.stale | self._services.keys() | self._unreadable_services if everything else self.stale
        self.stale = set()
        return [(Key(EXPORT_SERVICE + key.removeprefix("service")), self._content(key)) for key in keys]

    def _content(self, key: Key) -> bytes | None:
        if key in self._unreadable_services:
            return unreadable(Finding("service-unread"))
        if key not in self._services:
            return None
        backends = (backend for group in self._selected_by[key] for backend in self._supplies[group].backends)
        return orjson.dumps(export_service(self._services[key], backends))

    def _set_service(self, key: Key, service: Json | None) -> None:
        if old := self._services.pop(key, None):
            self._services_in[old["metadata"]["namespace"]].discard(key)
            del self._selected_by[key]
        if old or service or key in self._unreadable_services:
            self.stale.add(key)
        self._unreadable_services.discard(key)
        if service:
            namespace = service["metadata"]["namespace"]
            self._services[key] = service
            self._services_in[namespace].add(key)
            groups = self._suppliers_in[namespace]
            self._selected_by[key] = {group for group in groups if self._supplies[group].is_selected_by(service)}

    def _set_supply(self, key: Key, supply: Supply | None) -> None:
        if (old := self._supplies.get(key)) == supply:
            return
        if old:
            del self._supplies[key]
            self._suppliers_in[old.namespace].discard(key)
            for service in self._services_in[old.namespace]:
                if key in self._selected_by[service]:
                    self._selected_by[service].remove(key)
                    self.stale.add(service)
        if supply:
            self._supplies[key] = supply
            self._suppliers_in[supply.namespace].add(key)
            for service in self._services_in[supply.namespace]:
                if supply.is_selected_by(self._services[service]):
                    self._selected_by[service].add(key)
                    self.stale.add(service)
