"""Opens the sources that `bcs_sync._parts` lists."""

from collections.abc import Callable, Collection
from pkgutil import resolve_name

from bcs_sync._keys import Key
from bcs_sync._objects import Coverage
from bcs_sync._parts import SOURCES
from bcs_sync.settings import Cluster, Settings
from watcher._source import Source


def open_source(settings: Settings, cluster: Cluster, kinds: Collection[str]) -> Source:
    source: Source = resolve_name(SOURCES[cluster.source])(settings, cluster, kinds)
    return source


def read_once(
    settings: Settings, cluster: Cluster, kinds: Collection[str], on_count: Callable[[int], None] = lambda _: None
) -> tuple[dict[Key, bytes], Coverage, list[str]]:
    """One snapshot, straight from the source, and the source's problems."""
    objects: dict[Key, bytes | None] = {}
    source = open_source(settings, cluster, kinds)
    try:
        source.begin_snapshot(())
        while True:
            delivery = source.poll(timeout=0.25)
            objects.update(delivery.changes)
            on_count(len(objects))
            if delivery.coverage:
                existing = {key: content for key, content in objects.items() if content is not None}
                return existing, delivery.coverage, list(delivery.problems)
    finally:
        source.close()
