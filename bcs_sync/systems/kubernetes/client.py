"""The Kubernetes API's paged lists and watches, as plain JSON."""

import time
from collections.abc import Callable, Iterator
from typing import TypeVar
from urllib.parse import urlencode

import requests

from bcs_sync.api.errors import TargetError, Throttled
from bcs_sync.net.event_stream import chunks_of, interrupt
from bcs_sync.net.http import BadStatus, Servers, TooLarge
from bcs_sync.systems.kubernetes.access.credentials import Access, Credentials
from bcs_sync.systems.kubernetes.discovery import Resource, discover
from bcs_sync.systems.kubernetes.settings import KubernetesCluster
from bcs_sync.systems.kubernetes.wire import Json, document_in, events_in, page_in

_Answer = TypeVar("_Answer")

EXPIRED = 410
_PAGE, _MAX_PAGE_BYTES = 500, 256 << 20
_CONNECT_SECONDS, _LIST_SECONDS, _DISCOVERY_SECONDS, _PROBE_SECONDS = 10, 60, 10, 5
# Beyond the time after which the server ends a watch itself.
_SILENCE_SECONDS = 5
# A kind whose cache is starting answers 429 for a moment.
_THROTTLE_PATIENCE_SECONDS = 5
# What a kubeconfig calls the keys that an error of TLS names.
_TLS_KEYS = {
    "ca_file and check_hostname": "certificate-authority and tls-server-name",
    "cert_file and key_file": "client-certificate and client-key",
}


class Watch:
    """Gives each event's type and object, until the stream ends or goes silent."""

    def __init__(self, response: requests.Response, on_event: Callable[[], None]) -> None:
        self._response, self._on_event = response, on_event

    def __iter__(self) -> Iterator[tuple[str, Json]]:
        with self._response:
            for event in events_in(chunks_of(self._response)):
                self._on_event()
                yield event

    def interrupt(self) -> None:
        interrupt(self._response)

    def close(self) -> None:
        self._response.close()


class KubernetesClient:
    """Safe to share between threads."""

    def __init__(self, cluster: KubernetesCluster) -> None:
        self._cluster = cluster
        self._credentials = Credentials(cluster)
        self._connected: tuple[Access, Servers] | None = None
        self.heard_at = time.monotonic()

    def discover(self, kind: str, group: str | None) -> Resource:
        return discover(lambda path: self._get(path, timeout=_DISCOVERY_SECONDS), self._cluster.id, kind, group)

    def pages(self, resource: Resource, *, limit: int = _PAGE) -> Iterator[tuple[list[Json], str]]:
        """Each with the version to watch from. Raises BadStatus(EXPIRED) when the list must start again."""
        query: dict[str, object] = {}
        while True:
            try:
                items, metadata = page_in(self._get(f"{resource.path()}?{urlencode({'limit': limit} | query)}"))
            except TooLarge:
                if limit == 1:
                    raise
                limit = max(limit // 5, 1)
                continue
            yield items, metadata["resourceVersion"]
            if not metadata.get("continue"):
                return
            query["continue"] = metadata["continue"]

    def find(self, resource: Resource, namespace: str, name: str) -> Json | None:
        """By a list, so that it takes no right to `get`."""
        escaped = "".join(f"\\{char}" if char in "\\,=" else char for char in name)
        query = urlencode({"fieldSelector": f"metadata.name={escaped}"})
        return next(iter(page_in(self._get(f"{resource.path(namespace)}?{query}"))[0]), None)

    def watch(self, resource: Resource, version: str) -> Watch:
        seconds = self._cluster.watch_timeout
        query = {"watch": 1, "resourceVersion": version, "allowWatchBookmarks": "true", "timeoutSeconds": seconds}
        path, silence = f"{resource.path()}?{urlencode(query)}", seconds + _SILENCE_SECONDS
        return Watch(self._patiently(lambda each: each.stream("GET", path, None, silence=silence)), self._hear)

    def log_in(self) -> None:
        """Renews the credentials, if they are due."""
        self._credentials.access()

    def probe(self) -> None:
        """Raises TargetError unless the API server is there, and takes our login."""
        try:
            self._authorized(_getting("/version", _PROBE_SECONDS))
        except Throttled:
            self._hear()
        except BadStatus as error:
            if error.status == 401 or error.status >= 500:
                raise
            self._hear()  # a gateway need not pass this path on

    def _hear(self) -> None:
        self.heard_at = time.monotonic()

    def _get(self, path: str, *, timeout: float = _LIST_SECONDS) -> Json:
        return self._patiently(_getting(path, timeout))

    def _patiently(self, ask: Callable[[Servers], _Answer]) -> _Answer:
        deadline = time.monotonic() + _THROTTLE_PATIENCE_SECONDS
        while True:
            try:
                return self._authorized(ask)
            except Throttled as error:
                if time.monotonic() + error.seconds > deadline:
                    raise
                time.sleep(error.seconds)

    def _authorized(self, ask: Callable[[Servers], _Answer]) -> _Answer:
        access = self._credentials.access()
        try:
            return self._ask(access, ask)
        except BadStatus as error:
            if error.status != 401:
                raise
        return self._ask(self._credentials.access(refused=access), ask)

    def _ask(self, access: Access, ask: Callable[[Servers], _Answer]) -> _Answer:
        if not (connected := self._connected) or connected[0] != access:
            self._connected = connected = access, _servers_for(access)
        try:
            answer = ask(connected[1])
        except TargetError as error:
            for ours, theirs in _TLS_KEYS.items():
                error.args = (str(error).replace(ours, theirs),)
            raise
        self._hear()
        return answer


def _getting(path: str, timeout: float) -> Callable[[Servers], Json]:
    return lambda servers: servers.call(
        "GET", path, None, decode=document_in, unwrap=dict, is_read=True, timeout=timeout, max_bytes=_MAX_PAGE_BYTES
    )


def _servers_for(access: Access) -> Servers:
    return Servers(
        lambda: [access.server],
        timeout=_CONNECT_SECONDS,
        context=access.tls_context,
        headers=access.headers,
        server_name=access.server_name or None,
        proxy=access.proxy or None,
        shares_pauses=False,
    )
