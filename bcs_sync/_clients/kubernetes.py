"""The Kubernetes API's discovery, paged lists and watches, as plain JSON."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import Any, NamedTuple, TypeVar
from urllib.parse import quote, urlencode

import requests

from bcs_sync._clients.http import BadStatus, Malformed, Servers, TargetError, envelope_in
from bcs_sync._clients.kubeconfig import Credentials
from bcs_sync.settings import Cluster
from bcs_sync.settings._table import suggestion

Json = dict[str, Any]
_Answer = TypeVar("_Answer")

EXPIRED = 410
_PAGE = 500
_LIST_SECONDS, _PROBE_SECONDS = 60, 3
# Beyond the time after which the server ends a watch itself.
_SILENCE_SECONDS = 5


class NotServed(TargetError):
    """The cluster has no such kind."""


class Resource(NamedTuple):
    api_version: str
    plural: str

    def path(self, namespace: str = "") -> str:
        scope = f"/namespaces/{quote(namespace, safe='')}" if namespace else ""
        return f"{_base(self.api_version)}{scope}/{quote(self.plural, safe='')}"


class Watch:
    """Gives each event's type and object, until the stream ends or goes silent."""

    def __init__(self, response: requests.Response) -> None:
        self._response = response

    def __iter__(self) -> Iterator[tuple[str, Json]]:
        rest = b""
        with self._response, suppress(requests.RequestException):
            for chunk in self._response.iter_content(chunk_size=None):
                *lines, rest = (rest + chunk).split(b"\n")
                yield from (_event(envelope_in(line)) for line in lines if line.strip())

    def interrupt(self) -> None:
        with suppress(OSError, RuntimeError, ValueError):  # it has ended already
            self._response.raw.shutdown()


class KubernetesClient:
    def __init__(self, cluster: Cluster) -> None:
        self._credentials = Credentials(cluster)
        self._watch_seconds = cluster.watch_timeout

    def discover(self, kind: str, group: str | None) -> Resource:
        """With no group given, the first that has this kind serves."""
        offered, trouble = list[str](), None
        for version in self._versions(group):
            try:
                resources = self._get(_base(version), _resources)
            except BadStatus as error:
                trouble = trouble if error.status == 404 else error
                continue
            if kind in resources:
                return Resource(version, resources[kind])
            offered += resources
        if trouble:
            raise trouble
        hint = suggestion(kind, offered) if offered else ""
        raise NotServed(f"the cluster has no kind {kind}" + f"; {hint}" * hint.startswith("did you"))

    def pages(self, resource: Resource, *, limit: int = _PAGE) -> Iterator[tuple[list[Json], str]]:
        """Each with the version to watch from. Raises BadStatus(EXPIRED) when the list must start again."""
        query: dict[str, object] = {"limit": limit}
        while True:
            items, metadata = self._get(f"{resource.path()}?{urlencode(query)}", _page)
            yield items, metadata["resourceVersion"]
            if not metadata.get("continue"):
                return
            query["continue"] = metadata["continue"]

    def find(self, resource: Resource, namespace: str, name: str) -> Json | None:
        """By a list, so that it takes no right to `get`."""
        query = urlencode({"fieldSelector": f"metadata.name={name}"})
        return next(iter(self._get(f"{resource.path(namespace)}?{query}", _page)[0]), None)

    def watch(self, resource: Resource, version: str) -> Watch:
        query = {
            "watch": 1,
            "resourceVersion": version,
            "allowWatchBookmarks": "true",
            "timeoutSeconds": self._watch_seconds,
        }
        path, silence = f"{resource.path()}?{urlencode(query)}", self._watch_seconds + _SILENCE_SECONDS
        return Watch(self._authorized(lambda servers: servers.stream("GET", path, None, silence=silence)))

    def probe(self) -> None:
        self._get("/version", dict, timeout=_PROBE_SECONDS)

    def _versions(self, group: str | None) -> list[str]:
        if group in ("", "apps"):
            return [f"{group}/v1".lstrip("/")]
        versions = [each for each in self._get("/apis", _group_versions) if group in (None, each.partition("/")[0])]
        return versions if group else ["v1", *versions]

    def _get(self, path: str, unwrap: Callable[[Json], _Answer], *, timeout: float = _LIST_SECONDS) -> _Answer:
        return self._authorized(lambda each: each.call("GET", path, None, unwrap=unwrap, is_read=True, timeout=timeout))

    def _authorized(self, ask: Callable[[Servers], _Answer]) -> _Answer:
        servers = self._credentials.servers()
        try:
            return ask(servers)
        except BadStatus as error:
            if error.status != 401:
                raise
        return ask(self._credentials.servers(refused=servers))


def _base(api_version: str) -> str:
    return f"/{'apis' if '/' in api_version else 'api'}/{quote(api_version)}"


def _group_versions(answer: Json) -> list[str]:
    """Each group's come in the server's order of preference."""
    try:
        return [str(version["groupVersion"]) for group in answer["groups"] for version in group["versions"]]
    except (KeyError, TypeError):
        raise Malformed("a list of API groups") from None


def _resources(answer: Json) -> dict[str, str]:
    try:
        return {each["kind"]: each["name"] for each in answer["resources"] if "/" not in each["name"]}
    except (KeyError, TypeError):
        raise Malformed("a list of resources") from None


def _is_object(value: Any) -> bool:
    match value:
        case {"metadata": {"name": str(), "resourceVersion": str()} as metadata}:
            return isinstance(metadata.get("namespace", ""), str)
    return False


def _page(answer: Json) -> tuple[list[Json], Json]:
    match answer:
        case {"items": list() | None as items, "metadata": {"resourceVersion": str()}} if all(
            map(_is_object, items or ())
        ):
            return items or [], answer["metadata"]
    raise Malformed("a list of objects")


def _event(event: Json) -> tuple[str, Json]:
    match event:
        case {"type": "ERROR", "object": {"code": int(code)}}:
            raise BadStatus(code)
        case {"type": "BOOKMARK", "object": {"metadata": {"resourceVersion": str()}}}:
            return event["type"], event["object"]
        case {"type": "ADDED" | "MODIFIED" | "DELETED", "object": value} if _is_object(value):
            return event["type"], value
    raise Malformed("a stream of events")
