"""Reads from one of BCS's services, through the gateway."""

from collections.abc import Callable
from typing import Any, TypeVar

from bcs_sync.api.errors import TargetError
from bcs_sync.model.findings import Finding, Text
from bcs_sync.net.http import Servers, data_of, gateway_refusal
from bcs_sync.systems.cluster_manager.settings import ClusterManager

_Answer = TypeVar("_Answer")

_MAX_ANSWER_BYTES = 256 << 20


class Service:
    def __init__(self, table: ClusterManager, name: str, *, right: Text, tenant: str | None) -> None:
        self._url, self._right = f"{table.url}/bcsapi/v4/{name}/v1", right
        headers = {"Authorization": f"Bearer {table.token.get_secret_value()}"}
        if tenant:
            headers["X-Bk-Tenant-Id"] = tenant
        self._servers = Servers(lambda: [self._url], timeout=table.timeout, tls=table.tls, headers=headers)

    def get(self, path: str, read: Callable[[Any], _Answer]) -> _Answer:
        """`read` is given the answer's `data`, and may raise Malformed."""

        def unwrap(envelope: dict[str, Any]) -> _Answer:
            # project-manager gives only a code.
            return read(data_of({"result": True} | envelope if "code" in envelope else envelope))

        try:
            return self._servers.call("GET", path, None, unwrap=unwrap, is_read=True, max_bytes=_MAX_ANSWER_BYTES)
        except TargetError as error:
            if phrase := gateway_refusal(error, right=self._right):
                error.args = (Finding("at-server", server=self._url, error=phrase),)
            raise


def business_in(entry: dict[str, Any]) -> int | None:
    """A cluster or a project without one has "" or "0". Raises ValueError for anything else that is no id."""
    text = str(entry.get("businessID")).strip()
    if text and not (text.isascii() and text.isdigit() and len(text) <= 18):
        raise ValueError
    return int(text or 0) or None
