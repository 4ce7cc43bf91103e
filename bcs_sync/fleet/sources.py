"""Opens a cluster's source."""

from collections.abc import Callable, Collection
from contextlib import closing, suppress

from bcs_sync.api import Setup
from bcs_sync.api.source import Source
from bcs_sync.errors import SyncError
from bcs_sync.fleet.routes import traits_of
from bcs_sync.fleet.site import site_of
from bcs_sync.model.keys import Key, kind_of
from bcs_sync.model.objects import Coverage
from bcs_sync.settings import Cluster, Settings
from bcs_sync.settings.plugins import SOURCES, resolve


def open_source(
    settings: Settings, cluster: Cluster, kinds: Collection[str], notify: Callable[[], None] = lambda: None
) -> Source:
    source: Source = resolve(SOURCES.load(cluster.source).open)(Setup(None, cluster, kinds, site_of(settings), notify))
    return source


def can_be_read(settings: Settings, cluster: Cluster, kinds: Collection[str], *, goes_on: Callable[[], bool]) -> bool:
    """Whether the source gives this process any object, or at least one whole kind."""
    with suppress(SyncError), closing(open_source(settings, cluster, kinds)) as source:
        source.begin_snapshot((), kinds)
        while goes_on():
            delivery = source.poll(timeout=0.25)
            if delivery.coverage:
                return not delivery.coverage.incomplete.keys() >= set(kinds)
            if any(kind_of(key) not in traits_of(cluster).never_deleted for key, _ in delivery.changes):
                return True
    return False


def read_once(
    settings: Settings, cluster: Cluster, kinds: Collection[str], on_count: Callable[[int], None] = lambda _: None
) -> tuple[dict[Key, bytes], Coverage, list[str]]:
    """One snapshot, straight from the source, and the source's problems."""
    objects: dict[Key, bytes | None] = {}
    source = open_source(settings, cluster, kinds)
    try:
        source.begin_snapshot((), kinds)
        while True:
            delivery = source.poll(timeout=0.25)
            objects.update(delivery.changes)
            on_count(len(objects))
            if delivery.coverage:
                existing = {key: content for key, content in objects.items() if content is not None}
                return existing, delivery.coverage, list(delivery.problems)
    finally:
        source.close()
