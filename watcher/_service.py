"""The watcher process: a reader thread for each cluster. If one dies, the process ends loudly."""

import threading
from collections.abc import Collection, Mapping
from concurrent.futures import FIRST_COMPLETED, ThreadPoolExecutor, wait

from bcs_sync.settings import Cluster, Settings
from watcher._reader import ClusterReader


def watch(
    settings: Settings,
    clusters: Collection[Cluster],
    kinds_by_target: Mapping[str, Collection[str]],
    stop: threading.Event,
) -> None:
    readers = [
        ClusterReader(settings, cluster, {target: kinds_by_target[target] for target in targets}, stop)
        for cluster in clusters
        if (targets := settings.targets_of(cluster))
    ]
    with ThreadPoolExecutor(len(readers), thread_name_prefix="reader") as pool:
        running = [pool.submit(reader.run) for reader in readers]
        # With a timeout, since a signal that lands on another thread does not wake this one.
        while not wait(running, timeout=0.1, return_when=FIRST_COMPLETED).done:
            pass
        stop.set()
    for reader in running:
        reader.result()
