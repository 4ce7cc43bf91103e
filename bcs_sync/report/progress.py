"""Work on many clusters, a few at once, that tells how far it is."""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

from bcs_sync.fleet.routes import ReaderSpec

Tell = Callable[[str], None]  # takes a line of progress, for whoever waits
_Result = TypeVar("_Result")

_CLUSTERS_AT_ONCE = 4


def each_cluster(
    clusters: Sequence[ReaderSpec], work: Callable[[ReaderSpec, Tell], _Result], tell: Tell
) -> list[_Result]:
    done: list[str] = []

    def tell_with_count(news: str) -> None:
        tell(f"{len(done):,} of {len(clusters):,} clusters done. {news}" if len(clusters) > 1 else news)

    def run(each: ReaderSpec) -> _Result:
        result = work(each, tell_with_count)
        done.append(each.cluster.id)
        return result

    with ThreadPoolExecutor(_CLUSTERS_AT_ONCE) as pool:
        return list(pool.map(run, clusters))
