"""CMDB's kube API of release 3.12 and later, directly or through the API gateway."""

import json
from collections.abc import Iterable, Iterator, Sequence
from functools import partial
from typing import Any

from bcs_sync._batches import batched
from bcs_sync._clients.cmdb import identity_headers
from bcs_sync._clients.http import Malformed, Refused, Servers, Throttled, data_of
from bcs_sync.settings import Cmdb

Json = dict[str, Any]

_PAGE = 500
_MAX_VALUES = 500
_TOO_MANY_REQUESTS = 1199997
# The gateway's own limit. Each write is a transaction, and a batch takes its time.
_SECONDS_FOR_BULK = 30


def equal(field: str, value: object) -> Json:
    return {"field": field, "operator": "equal", "value": value}


def _among(field: str, values: list[Any]) -> Json:
    return {"field": field, "operator": "in", "value": values}


class KubeClient:
    """A table is cluster, node, namespace, workload/<kind>, pod or container."""

    def __init__(self, settings: Cmdb, biz_id: int) -> None:
        headers, secret = identity_headers(settings), ""
        if settings.app_secret:
            secret = settings.app_secret.get_secret_value()
            login = {"bk_app_code": settings.app_code, "bk_app_secret": secret, "bk_username": settings.user}
            headers["X-Bkapi-Authorization"] = json.dumps(login)
        if settings.tenant_id:
            headers["X-Bk-Tenant-Id"] = settings.tenant_id
        url = settings.url.removesuffix("/api/v3")
        self._servers = Servers(
            lambda: [url], timeout=settings.timeout, tls=settings.tls, headers=headers, secret=secret
        )
        self.biz_id = biz_id

    def find(self, table: str, *rules: Json, **more: object) -> Iterator[Json]:
        """Paged by id, so that writes between two pages hide nothing."""
        after = 0
        while True:
            body = {
                "bk_biz_id": self.biz_id,
                "filter": {
                    "condition": "AND",
                    "rules": [*rules, {"field": "id", "operator": "greater", "value": after}],
                },
                "page": {"start": 0, "limit": _PAGE, "sort": "id"},
            }
            page = self._read(f"/findmany/kube/{table}", body | more, "id", is_bulk=table != "cluster")
            yield from page
            if len(page) < _PAGE:
                return
            if page[-1]["id"] <= after:
                raise Malformed("records in the order of their ids")
            after = page[-1]["id"]

    def find_among(self, table: str, field: str, values: Iterable[Any], *rules: Json) -> Iterator[Json]:
        for chunk in batched(sorted(set(values)), _MAX_VALUES):
            yield from self.find(table, *rules, _among(field, chunk))

    def hosts(self, addresses: Iterable[str]) -> Iterator[Json]:
        # Fewer than a page holds, but one address may exist in many cloud areas.
        for chunk in batched(sorted(set(addresses)), 100):
            body = {
                "fields": ["bk_host_id", "bk_host_innerip", "bk_cloud_id"],
                "page": {"start": 0, "limit": 1000},
                "host_property_filter": {"condition": "AND", "rules": [_among("bk_host_innerip", chunk)]},
            }
            yield from self._read(f"/hosts/app/{self.biz_id}/list_hosts", body, "bk_host_id", is_bulk=True)

    def create(self, table: str, records: Sequence[Json], *, biz_id: int) -> list[int]:
        body: Json = {"bk_biz_id": biz_id, "data": records}
        if table == "pod":
            body = {"data": [{"bk_biz_id": biz_id, "pods": records}]}
        match self.write("POST", f"/createmany/kube/{table}", body):
            case {"ids": list(ids)} if len(ids) == len(records):
                return ids
        raise Malformed("an id for each record")

    def update(self, table: str, record_id: int, fields: Json, *, biz_id: int) -> None:
        self.write("PUT", f"/updatemany/kube/{table}", {"bk_biz_id": biz_id, "ids": [record_id], "data": fields})

    def delete(self, table: str, ids: Sequence[int], *, biz_id: int) -> None:
        body = {"bk_biz_id": biz_id, "ids": ids}
        self.write("DELETE", f"/deletemany/kube/{table}", {"data": [body]} if table == "pod" else body)

    def write(self, method: str, path: str, body: Json) -> Any:
        timeout = max(self._servers.timeout, _SECONDS_FOR_BULK)
        return self._servers.call(method, f"/api/v3{path}", body, unwrap=_data, is_read=False, timeout=timeout)

    def _read(self, path: str, body: Json, id_field: str, *, is_bulk: bool) -> list[Json]:
        timeout = self._servers.timeout * (3 if is_bulk else 1)
        unwrap = partial(_records, id_field)
        return self._servers.call("POST", f"/api/v3{path}", body, unwrap=unwrap, is_read=True, timeout=timeout)


def _data(envelope: Json) -> Any:
    # The gateway renames these two.
    keys = {"code_key": "bk_error_code", "message_key": "bk_error_msg"} if "bk_error_code" in envelope else {}
    try:
        return data_of(envelope, **keys)
    except Refused as refusal:
        if refusal.code == _TOO_MANY_REQUESTS:
            raise Throttled("has too many requests, and asked for a pause", seconds=3) from None
        raise


def _records(id_field: str, envelope: Json) -> list[Json]:
    match _data(envelope):
        case {"info": None}:
            return []
        case {"info": list(records)} if all(
            isinstance(each, dict) and isinstance(each.get(id_field), int) for each in records
        ):
            return records
    raise Malformed("a list of records")
