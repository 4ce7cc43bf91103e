"""The kinds of source, by their name in the settings."""

from collections.abc import Callable, Collection

from bcs_sync._keys import Key
from bcs_sync._objects import Coverage
from bcs_sync.settings import Cluster
from watcher._source import Source
from watcher._zookeeper import ZooKeeperSource

_SOURCES: dict[str, Callable[[Cluster, Collection[str]], Source]] = {
    "zookeeper": ZooKeeperSource,
}


def open_source(cluster: Cluster, kinds: Collection[str]) -> Source:
    return _SOURCES[cluster.source](cluster, kinds)


def read_once(cluster: Cluster, kinds: Collection[str]) -> tuple[dict[Key, bytes], Coverage]:
    """One snapshot, straight from the source."""
    objects: dict[Key, bytes | None] = {}
    source = open_source(cluster, kinds)
    try:
        source.begin_snapshot()
        while True:
            changes, coverage = source.poll(timeout=0.25)
            objects.update(changes)
            if coverage:
                return {key: content for key, content in objects.items() if content is not None}, coverage
    finally:
        source.close()
