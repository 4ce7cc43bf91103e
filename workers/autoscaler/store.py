"""Autoscalers and what they scale, in the scheduler's ZooKeeper. Reads are pipelined."""

import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import Any, NamedTuple

from kazoo.client import KazooState
from kazoo.exceptions import BadVersionError, NoAuthError, NoNodeError

from bcs_sync.errors import SyncError
from bcs_sync.model.batches import batched
from bcs_sync.net.kazoo_workarounds import KAZOO_ERRORS, stop_client
from bcs_sync.net.zookeeper import Ensemble
from bcs_sync.systems.gojson import ShapeError
from bcs_sync.systems.mesos.reports import Json, decode_node
from workers.autoscaler.objects import Autoscaler, parse

_TIMEOUT = 10
_READS_AT_ONCE = 100


class Unusable(NamedTuple):
    namespace: str
    name: str
    reason: str


class Edited(SyncError):
    """The autoscaler was changed or deleted since it was read, and nothing was written."""


class Forbidden(SyncError):
    """ZooKeeper's ACL keeps us from a node."""


class Store:
    def __init__(self, ensemble: Ensemble, root: str) -> None:
        self._ensemble, self._root = ensemble, root
        self._base = f"{root}/crd/autoscaler"
        self._client: Any = None
        self._connected = threading.Event()

    def close(self) -> None:
        if self._client:
            stop_client(self._client)
        self._client = None

    def autoscalers(self) -> list[Autoscaler | Unusable]:
        namespaces = self._children(self._base)
        paths = [f"{self._base}/{each}" for each in namespaces]
        listed = dict(zip(namespaces, self._each("get_children_async", paths), strict=True))
        places = [(namespace, name) for namespace, names in listed.items() for name in sorted(names or ())]
        unlisted = (namespace for namespace, names in listed.items() if names is False)
        return [
            *self._read_autoscalers(places),
            *(Unusable(namespace, "*", "ZooKeeper forbids listing its namespace") for namespace in unlisted),
        ]

    def by_uuid(self, uuid: str) -> Autoscaler | None:
        # Either name may hold an underscore, so each way of splitting them is tried.
        words = uuid.split("_")[:-1]
        places = [("_".join(words[:cut]), "_".join(words[cut:])) for cut in range(1, len(words))]
        found = self._read_autoscalers([place for place in places if all(place) and "/" not in uuid])
        return next((each for each in found if isinstance(each, Autoscaler) and each.uuid == uuid), None)

    def require_unchanged(self, autoscaler: Autoscaler) -> None:
        with self._session() as client:
            stat = client.exists_async(self._path(autoscaler)).get(timeout=_TIMEOUT)
        # By transaction id, since a node that was made anew counts its versions from 0 again.
        if not stat or stat.mzxid != autoscaler.stat.mzxid:
            raise Edited("it was edited meanwhile")

    def store(self, autoscaler: Autoscaler, content: bytes) -> None:
        """Replaces the node, if it is still as it was read."""
        self.require_unchanged(autoscaler)
        with self._session() as client:
            try:
                client.set_async(self._path(autoscaler), content, autoscaler.stat.version).get(timeout=_TIMEOUT)
            except (BadVersionError, NoNodeError):
                raise Edited("it was edited meanwhile") from None

    def update(self, autoscaler: Autoscaler, status: Json) -> None:
        self.store(autoscaler, autoscaler.with_status(status))

    def deployment(self, namespace: str, name: str) -> Json | None:
        """Raises ShapeError when it cannot be read."""
        return self._object("deployment", namespace, name)

    def application(self, namespace: str, name: str) -> Json | None:
        return self._object("application", namespace, name)

    def application_taskgroups(self, namespace: str, name: str) -> list[Json]:
        """Without those that cannot be read."""
        names = self._children(parent := f"{self._root}/application/{namespace}/{name}")
        groups = []
        for found in self._each("get_async", [f"{parent}/{each}" for each in names]):
            if found:
                with suppress(ShapeError):
                    groups.append(decode_node("taskgroup", found[0]))
        return groups

    def deployment_taskgroups(self, namespace: str, name: str) -> list[Json]:
        application = (self.deployment(namespace, name) or {}).get("application")
        return self.application_taskgroups(namespace, application["name"]) if application else []

    def _path(self, autoscaler: Autoscaler) -> str:
        return f"{self._base}/{autoscaler.namespace}/{autoscaler.name}"

    def _object(self, kind: str, namespace: str, name: str) -> Json | None:
        if name in ("", ".", "..") or "/" in name:
            return None
        found = self._one("get_async", f"{self._root}/{kind}/{namespace}/{name}")
        return decode_node(kind, found[0]) if found else None

    def _read_autoscalers(self, places: Sequence[tuple[str, str]]) -> list[Autoscaler | Unusable]:
        read: list[Autoscaler | Unusable] = []
        nodes = self._each("get_async", ["/".join((self._base, *place)) for place in places])
        for (namespace, name), found in zip(places, nodes, strict=True):
            try:
                if found is False:
                    raise ShapeError("ZooKeeper forbids reading it")
                if found:
                    read.append(parse(namespace, name, *found))
            except ShapeError as error:
                read.append(Unusable(namespace, name, str(error)))
        return read

    def _children(self, path: str) -> list[str]:
        return sorted(self._one("get_children_async", path) or ())

    def _one(self, method: str, path: str) -> Any:
        """None for a node that is not there. Raises Forbidden."""
        with self._session() as client, suppress(NoNodeError):
            return getattr(client, method)(path).get(timeout=_TIMEOUT)
        return None

    def _each(self, method: str, paths: Iterable[str]) -> list[Any]:
        """None for a node that is not there, and False for one that may not be read."""
        answers: list[Any] = []
        with self._session() as client:
            ask: Callable[[str], Any] = getattr(client, method)
            for chunk in batched(paths, _READS_AT_ONCE):
                for result in list(map(ask, chunk)):
                    try:
                        answers.append(result.get(timeout=_TIMEOUT))
                    except NoNodeError:
                        answers.append(None)
                    except NoAuthError:
                        answers.append(False)
        return answers

    @contextmanager
    def _session(self) -> Iterator[Any]:
        if not (self._client and self._connected.is_set()):
            self.close()
            connected = self._connected = threading.Event()
            self._client = self._ensemble.start_client(
                lambda state: connected.set() if state == KazooState.CONNECTED else connected.clear()
            )
            if not connected.wait(self._ensemble.connect_timeout):
                self.close()
                raise SyncError(self._ensemble.why_unreachable())
        try:
            yield self._client
        except NoAuthError:
            raise Forbidden(f"{self._ensemble} refused the login; check zookeeper_auth") from None
        except KAZOO_ERRORS:
            raise SyncError(f"{self._ensemble} does not answer") from None
