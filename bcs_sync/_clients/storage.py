"""bcs-storage's dynamic-resource API, for one cluster."""

from collections.abc import Callable, Iterator
from typing import Any
from urllib.parse import quote

from bcs_sync._clients.http import Refused, Servers, TargetError
from bcs_sync.settings import Storage

_BASE = "/bcsstorage/v1/mesos/dynamic"
_DELETE_FAILED = 1405084
_NOT_FOUND = 1405087

# Below the server's silent cut at 3000. Pages overlap, so that deletions between two of them
# do not shift records out of sight.
_PAGE = 2000
_OVERLAP = 100
_LIST_TIMEOUT_FACTOR = 3


def can_address(segment: str) -> bool:
    """Anything else would miss every route or, worse, reach the route that deletes a whole list."""
    return segment not in ("", ".", "..") and "/" not in segment


class StorageClient:
    def __init__(self, settings: Storage, cluster: str) -> None:
        self._servers = Servers(settings.urls, timeout=settings.timeout)
        self._cluster = cluster

    def put(self, kind: str, namespace: str, name: str, data: Any) -> None:
        path = self._path(kind, namespace, name)
        self._servers.call("PUT", path, {"data": data}, unwrap=_data, is_read=False)

    def delete(self, kind: str, namespace: str, name: str) -> None:
        path = self._path(kind, namespace, name)
        try:
            self._servers.call("DELETE", path, None, unwrap=_data, is_read=False)
        except Refused as refusal:
            # Release 1.16 also fails the deletion of a record that is already gone.
            if refusal.code != _DELETE_FAILED or self._read(path, _exists):
                raise

    def probe(self, kind: str) -> None:
        self._read(self._list_path(kind, limit=1, offset=0), _records)

    def records(self, kind: str) -> Iterator[dict[str, Any]]:
        """Every record of a kind, each once."""
        seen: set[tuple[Any, Any]] = set()
        offset = 0
        while True:
            path = self._list_path(kind, limit=_PAGE, offset=offset)
            page = self._read(path, _records, self._servers.timeout * _LIST_TIMEOUT_FACTOR)
            seen_before = len(seen)
            for record in page:
                identity = record.get("namespace"), record["resourceName"]
                if identity not in seen and record.get("clusterId", self._cluster) == self._cluster:
                    yield record
                seen.add(identity)
            if len(page) < _PAGE:
                return
            if len(seen) == seen_before:
                raise TargetError(f"the list of {kind} repeats itself from record {offset} on")
            offset += len(page) - _OVERLAP

    def _read(self, path: str, unwrap: Callable[[dict[str, Any]], Any], timeout: float | None = None) -> Any:
        return self._servers.call("GET", path, None, unwrap=unwrap, is_read=True, timeout=timeout)

    def _list_path(self, kind: str, *, limit: int, offset: int) -> str:
        return f"{_BASE}/all_resources/clusters/{self._cluster}/{kind}?limit={limit}&offset={offset}"

    def _path(self, kind: str, namespace: str, name: str) -> str:
        if not (can_address(namespace) and can_address(name)):
            raise TargetError("bcs-storage has no address for this namespace and name")
        return (
            f"{_BASE}/namespace_resources/clusters/{self._cluster}/namespaces/{quote(namespace)}/{kind}/{quote(name)}"
        )


def _data(envelope: dict[str, Any]) -> Any:
    code = envelope.get("code", 0)
    if not envelope["result"] or code != 0:
        raise Refused(f"refused with code {code}: {str(envelope.get('message'))[:200]}", code=code)
    return envelope.get("data")


def _exists(envelope: dict[str, Any]) -> bool:
    if envelope.get("code") == _NOT_FOUND:
        return False
    _data(envelope)
    return True


def _records(envelope: dict[str, Any]) -> list[dict[str, Any]]:
    page = _data(envelope)
    if not isinstance(page, list) or not all(map(_is_record, page)):
        raise TargetError("answered with something other than a list of records")
    return page


def _is_record(record: Any) -> bool:
    return (
        isinstance(record, dict)
        and isinstance(record.get("resourceName"), str)
        and isinstance(record.get("namespace", ""), str)
    )
