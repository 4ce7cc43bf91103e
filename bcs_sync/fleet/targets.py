"""Opens a route's target, and stands in for the optional methods that it lacks."""

from collections.abc import Iterator, Sequence, Set
from dataclasses import dataclass
from typing import Any

from bcs_sync import api
from bcs_sync.api import Applied, Key, Limits, NoAnswer, Record, Setup, TargetError, Unconvertible, Write, WriteGate
from bcs_sync.api.target import Converter
from bcs_sync.fleet.routes import Route
from bcs_sync.fleet.site import site_of
from bcs_sync.logs import describe_fault
from bcs_sync.model.objects import why_unreadable
from bcs_sync.settings import Cluster, Settings, state_dir
from bcs_sync.settings.plugins import resolve
from bcs_sync.systems.secrecy import without_quotes


@dataclass(frozen=True, eq=False)
class OpenTarget(Route):
    plugin: api.Target

    @property
    def limits(self) -> Limits:
        return self.plugin.limits

    def converter(self, context: bytes | None) -> Converter:
        """Whatever goes wrong in it, it raises only Unconvertible."""

        def convert(key: Key, content: bytes) -> Record:
            if reason := why_unreadable(content):
                raise Unconvertible(reason)
            try:
                return self.plugin.convert(key, content, context or b"")
            except Unconvertible:
                raise
            except Exception as error:
                raise Unconvertible(f"converting it raised {describe_fault(error)}") from None

        return convert

    def apply(self, writes: Sequence[Write], gate: WriteGate) -> Applied:
        """It never raises. A fault in the target's code fails only the record that brings it on."""
        try:
            return self.plugin.apply(writes, gate)
        except TargetError as error:
            return Applied(dict.fromkeys((write.address for write in writes), error))
        except Exception as error:
            if len(writes) == 1:
                return Applied({writes[0].address: NoAnswer(f"writing it raised {describe_fault(error)}")})
        first, second = (self.apply(half, gate) for half in (writes[: len(writes) // 2], writes[len(writes) // 2 :]))
        counts = {
            name: first.counts.get(name, 0) + second.counts.get(name, 0) for name in {*first.counts, *second.counts}
        }
        return Applied(first.outcomes | second.outcomes, {*first.removed, *second.removed}, counts)

    def records(self) -> Iterator[Record]:
        """Without those of other kinds, which are not ours."""
        return (record for record in self.plugin.records() if api.kind_of(record.address) in self.record_kinds)

    def probe(self) -> None:
        self.plugin.probe()

    def read_context(self) -> bytes | None:
        return self.plugin.read_context() if isinstance(self.plugin, api.ReadsContext) else None

    def context_protecting(self, protected_keys: Set[Key]) -> bytes | None:
        if isinstance(self.plugin, api.KeepsDerivedEntries):
            return self.plugin.context_protecting(protected_keys)
        return None

    def read(self, address: Key) -> Record | None:
        if isinstance(self.plugin, api.ReadsOneRecord):
            return self.plugin.read(address)
        return {each.address: each for each in self.records() if each.address == address}.get(address)

    def comparable(self, body: Any) -> Any:
        return self.plugin.comparable(body) if isinstance(self.plugin, api.ShowsBodies) else body

    def check(self) -> str:
        if isinstance(self.plugin, api.ChecksAccess):
            return self.plugin.check()
        self.probe()
        return "it answers"

    def forget_cluster(self) -> None:
        if isinstance(self.plugin, api.RegistersCluster):
            self.plugin.forget_cluster()

    def without_secrets(self, answer: str, record: Record) -> str:
        """A server's refusal may quote the record."""
        return without_quotes(answer, api.kind_of(record.address), self.comparable(record.body))


def open_target(settings: Settings, cluster: Cluster, name: str) -> OpenTarget:
    route = Route(settings, cluster, name)
    table = state_dir.embedded_store(settings) if settings.uses_embedded_store else getattr(settings, name)
    setup = Setup(table, cluster, route.kinds, site_of(settings))
    return OpenTarget(settings, cluster, name, resolve(route.spec.open)(setup))
