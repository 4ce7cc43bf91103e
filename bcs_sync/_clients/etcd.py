"""etcd's JSON gateway: ranges and transactions."""

from base64 import b64decode, b64encode
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from bcs_sync._batches import batched
from bcs_sync._clients.http import Malformed, Servers
from bcs_sync.settings import Dns

_PAGE = 5000
_OPERATIONS_PER_TRANSACTION = 128


def _encoded(text: str) -> str:
    return b64encode(text.encode()).decode()


def _pairs(answer: dict[str, Any]) -> list[tuple[str, bytes]]:
    try:
        pairs = [(b64decode(each["key"]), b64decode(each.get("value", ""))) for each in answer.get("kvs", ())]
    except (KeyError, TypeError, ValueError):
        raise Malformed("a range of keys") from None
    return [(key.decode(errors="replace"), value) for key, value in pairs]


def _checked(answer: dict[str, Any]) -> dict[str, Any]:
    # An empty range has no other field, so nothing else tells etcd from any server that says {}.
    if not isinstance(answer.get("header"), dict):
        raise Malformed("an answer of etcd")
    return answer


class EtcdClient:
    def __init__(self, settings: Dns) -> None:
        self._servers = Servers(settings.etcd.copy, timeout=settings.timeout, tls=settings.tls)

    def below(self, folder: str, *, limit: int = _PAGE) -> Iterator[tuple[str, bytes]]:
        """The keys that start with the folder and a slash, in order."""
        query = {"key": _encoded(f"{folder}/"), "range_end": _encoded(f"{folder}0"), "limit": limit}
        while True:
            answer = self._call("range", query, is_read=True)
            yield from _pairs(answer)
            if not answer.get("more"):
                return
            query["key"] = b64encode(b64decode(answer["kvs"][-1]["key"]) + b"\0").decode()

    def at_and_below(self, folder: str) -> dict[str, bytes]:
        ranges = [{"key": _encoded(folder)}, {"key": _encoded(f"{folder}/"), "range_end": _encoded(f"{folder}0")}]
        match self._call("txn", {"success": [{"request_range": each} for each in ranges]}, is_read=True):
            case {"responses": [{"response_range": dict(at)}, {"response_range": dict(below)}]}:
                return dict(_pairs(at) + _pairs(below))
        raise Malformed("two ranges of keys")

    def change(self, puts: Mapping[str, bytes], deletions: Iterable[str]) -> None:
        """In one transaction if it fits. Otherwise the new keys come first, so that a name is never empty."""
        operations = [
            {"request_put": {"key": _encoded(key), "value": b64encode(value).decode()}} for key, value in puts.items()
        ]
        operations += [{"request_delete_range": {"key": _encoded(key)}} for key in deletions]
        for chunk in batched(operations, _OPERATIONS_PER_TRANSACTION):
            self._call("txn", {"success": chunk}, is_read=False)

    def _call(self, verb: str, body: Mapping[str, Any], *, is_read: bool) -> dict[str, Any]:
        return self._servers.call("POST", f"/v3/kv/{verb}", body, unwrap=_checked, is_read=is_read)
