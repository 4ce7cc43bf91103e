"""What a program calls. The source of each type of cluster gives the feed."""

import threading
from collections.abc import Callable, Sequence
from os import PathLike
from typing import Any, Self

from pydantic import ValidationError

from bcs_sync.api.source import Feed
from bcs_sync.api.table import cause_of
from bcs_sync.errors import SettingsError
from bcs_sync.model.keys import make_key
from bcs_sync.settings.plugins import SOURCES, import_named
from watcher.informer.cache import Cache, Resource, Subscriber
from watcher.informer.reflector import Reflector


class Informer:
    """Follows `kind` in the ZooKeeper at host:port[,host:port]/root, from `start` until `stop`.

    `Informer.kubernetes` makes one for a Kubernetes cluster.
    """

    def __init__(
        self,
        zookeeper: str,
        kind: str,
        *,
        auth: str | None = None,
        tls: dict[str, Any] | None = None,
        resync_interval: float | None = 300,
    ) -> None:
        self._set_up(_feed("zookeeper", zookeeper, kind, auth, tls), resync_interval)

    @classmethod
    def kubernetes(
        cls,
        kubeconfig: str | PathLike[str] | None,
        kind: str,
        *,
        context: str | None = None,
        namespaces: Sequence[str] | None = None,
        label_selector: str | None = None,
        resync_interval: float | None = 300,
    ) -> Self:
        """`kind` is Kind or Kind.group. Without a kubeconfig, it logs in with its pod's service account."""
        informer = cls.__new__(cls)
        informer._set_up(_feed("kubernetes", kubeconfig, kind, context, namespaces, label_selector), resync_interval)
        return informer

    def _set_up(self, feed: Feed, resync_interval: float | None) -> None:
        if resync_interval is not None and not resync_interval > 0:
            raise SettingsError("resync_interval: expected seconds above 0, or None")
        self.kind, self._cache = feed.kind, Cache()
        self._reflector = Reflector(feed, self._cache, resync_interval or float("inf"))
        self._thread = threading.Thread(target=self._reflector.run, daemon=True)

    @property
    def problem(self) -> str | None:
        """Why the cache may be out of date, or None while it follows the cluster."""
        return self._reflector.problem

    def subscribe(
        self,
        *,
        on_add: Callable[[Resource], object] | None = None,
        on_update: Callable[[Resource, Resource], object] | None = None,
        on_delete: Callable[[Resource], object] | None = None,
    ) -> None:
        """`on_add` first hears of all that is cached. `on_update` gets the old and the new."""
        self._cache.subscribe(Subscriber(on_add, on_update, on_delete))

    def start(self) -> None:
        self._thread.start()

    def stop(self) -> None:
        """Callbacks still hear of what has already happened."""
        self._reflector.stopped.set()
        if self._thread.is_alive():
            self._thread.join()
        self._cache.end_subscriptions()

    def __enter__(self) -> Self:
        self.start()
        return self

    def __exit__(self, *_: object) -> None:
        self.stop()

    def wait_for_sync(self, timeout: float = 60) -> bool:
        """True once the cache has been filled from a whole read."""
        return self._reflector.synced.wait(timeout)

    def get(self, namespace: str, name: str) -> Resource | None:
        return self._cache.get(make_key(self.kind, namespace, name))

    def list(self, namespace: str | None = None) -> list[Resource]:
        """Sorted by namespace and name."""
        found = [each for each in self._cache.copy().values() if namespace in (None, each.namespace)]
        return sorted(found, key=lambda each: (each.namespace, each.name))


def _feed(source: str, *arguments: object) -> Feed:
    try:
        feed: Feed = import_named(SOURCES.load(source).feed)(*arguments)
    except ValidationError as error:
        faults = (filter(None, [".".join(map(str, each["loc"])), str(cause_of(each))]) for each in error.errors())
        raise SettingsError("\n".join(map(": ".join, faults))) from None
    return feed
