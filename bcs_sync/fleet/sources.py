"""Opens a cluster's source, and turns its faults into errors."""

import threading
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import replace
from typing import NamedTuple

from bcs_sync.api import Setup
from bcs_sync.api.answers import fault_in_delivery, fault_in_log
from bcs_sync.api.errors import FoundKinds
from bcs_sync.api.source import WHOLE, Delivery, Excerpt, KeepsLog, LogDelivery, Source
from bcs_sync.errors import SyncError
from bcs_sync.fleet.routes import ReaderSpec
from bcs_sync.fleet.watchdog import Hung, Watchdog
from bcs_sync.logs import describe_fault
from bcs_sync.model.findings import Finding, Text
from bcs_sync.model.keys import Key, kind_of
from bcs_sync.model.objects import Coverage
from bcs_sync.settings.plugins import import_named

# How long a command waits for a snapshot's next object.
_HANG_SECONDS = 300
_READS_FOR_FOUND_KINDS = 5


class Snapshot(NamedTuple):
    objects: dict[Key, bytes]
    coverage: Coverage
    problems: list[Text]
    identity: str | None
    expiring: Sequence[Text] = ()

    def objects_of(self, kind: str) -> Iterator[tuple[Key, bytes]]:
        return (each for each in self.objects.items() if kind_of(each[0]) == kind)


class OpenSource:
    """It raises only SyncError, and lets nothing malformed into the ledger."""

    def __init__(self, plugin: Source) -> None:
        self._plugin = plugin
        self._log = plugin if isinstance(plugin, KeepsLog) else None

    def begin_snapshot(self, known: Collection[Key], kinds: Collection[str]) -> None:
        with _as_sync_error():
            self._plugin.begin_snapshot(known, kinds)

    def poll(self, timeout: float) -> Delivery:
        with _as_sync_error():
            delivery = self._plugin.poll(timeout)
        if fault := fault_in_delivery(delivery):
            raise SyncError(Finding("source-gave", error=fault))
        return delivery

    def read_log(self, room: int, *, again: bool) -> LogDelivery:
        with _as_sync_error():
            delivery = self._log.read_log(room, again=again) if self._log else LogDelivery()
        if fault := fault_in_log(delivery):
            raise SyncError(Finding("log-gave", error=fault))
        return delivery

    def close(self) -> None:
        with _as_sync_error():
            self._plugin.close()


@contextmanager
def _as_sync_error() -> Iterator[None]:
    try:
        yield
    except SyncError:
        raise
    except Exception as error:
        raise SyncError(Finding("source-raised", error=describe_fault(error))) from None


def open_source(
    reader: ReaderSpec, kinds: Collection[str], notify: Callable[[], None] = lambda: None, excerpt: Excerpt = WHOLE
) -> OpenSource:
    make, installation = import_named(reader.source.open), reader.installation
    # All of them, also where a command is about one, so that it reads what the watcher does.
    specs = [route.spec for route in installation.reader(reader.cluster).routes.values()]
    with _as_sync_error():
        cluster = reader.cluster.as_read_for(
            takes_all_kinds=any(each.kinds is None for each in specs),
            takes_log=any(each.takes_log(reader.cluster) for each in specs),
        )
        return OpenSource(make(Setup(None, cluster, kinds, installation.site, notify, excerpt)))


def read_once(
    reader: ReaderSpec,
    kinds: Collection[str],
    on_count: Callable[[int], None] = lambda _: None,
    excerpt: Excerpt = WHOLE,
) -> Snapshot:
    """One snapshot, straight from the source."""
    return read_with_found_kinds(reader, lambda _: kinds, on_count, excerpt)[1]


def read_with_found_kinds(
    reader: ReaderSpec,
    kinds_of: Callable[[ReaderSpec], Collection[str]],
    on_count: Callable[[int], None] = lambda _: None,
    excerpt: Excerpt = WHOLE,
) -> tuple[ReaderSpec, Snapshot]:
    for _ in range(_READS_FOR_FOUND_KINDS):
        try:
            return reader, _read(reader, kinds_of(reader), on_count, excerpt)
        except FoundKinds as found:
            reader = replace(reader, cluster=reader.cluster.with_found_kinds(found.kinds))
    raise SyncError(Finding("kinds-keep-coming"))


def _read(reader: ReaderSpec, kinds: Collection[str], on_count: Callable[[int], None], excerpt: Excerpt) -> Snapshot:
    objects: dict[Key, bytes | None] = {}
    is_over = threading.Event()

    def news() -> Iterator[Delivery]:
        with closing(open_source(reader, kinds, excerpt=excerpt)) as source:
            source.begin_snapshot((), kinds)
            while not ((delivery := source.poll(timeout=0.25)).coverage or is_over.is_set()):
                if delivery.changes:
                    yield delivery
        yield delivery

    try:
        for delivery in Watchdog(_HANG_SECONDS).each(news):
            objects.update(delivery.changes)
            on_count(len(objects))
    except Hung:
        raise SyncError(Finding("snapshot-hangs", seconds=_HANG_SECONDS)) from None
    finally:
        is_over.set()
    assert delivery.coverage is not None
    existing = {key: content for key, content in objects.items() if content is not None}
    return Snapshot(existing, delivery.coverage, list(delivery.problems), delivery.identity, delivery.expiring)
