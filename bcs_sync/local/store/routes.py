"""The embedded store: bcs-storage's dynamic resources and events, with the real server's traps kept."""

import re
import secrets
import threading
from collections.abc import Iterator, Mapping
from itertools import islice
from pathlib import Path
from queue import SimpleQueue
from typing import Any
from urllib.parse import parse_qsl, unquote

import orjson

from bcs_sync.local.store.database import Database, RecordPath
from bcs_sync.local.store.query import (
    Record,
    as_read_back,
    choose_fields,
    filters,
    is_storable,
    underflows,
    updated_at,
    with_wide_keys,
)
from bcs_sync.net.server import NOT_ALLOWED, NOT_FOUND, Application, Request, Response

_RESOURCES = re.compile(
    r"/bcsstorage/v1/(?:mesos|k8s)/dynamic/(?P<scope>namespace|cluster|all)_resources/clusters/(?P<cluster>[^/]+)"
    r"(?:/namespaces/(?P<namespace>[^/]+))?/(?P<type>[^/]+)(?:/(?P<name>[^/]+))?"
)
# Despite its name a plain store of its own, which holds the copy of each export service.
_COPIES = re.compile(r"/bcsstorage/v1/(?:mesos|k8s)/watch/clusters/([^/]+)/namespaces/([^/]+)/([^/]+)(?:/([^/]+))?")
_WATCH = re.compile(r"/bcsstorage/v1/dynamic/watch/([^/]+)/([^/]+)")

_GATEWAY = re.compile(r"^/bcsapi/v4/storage/")

_DEFAULT_LIMIT = 3000
_PUT_LIMITS = (
    "; the body must be a JSON object, nested at most 100 levels, with integers of 64 bits and no NUL in a key"
)
_ADDED, _DELETED, _CHANGED = 1, 2, 3
_BREAK = b'{"type":-1,"value":null}'

# Holds the events of one write at a time; None ends the watch.
_Feed = SimpleQueue[list[bytes] | None]


def _success(data: Any, **more: Any) -> Response:
    return Response(orjson.dumps({"result": True, "code": 0, "message": "success", "data": data, **more}))


def _failure(code: int, text: str, data: Any, **more: Any) -> Response:
    message = f"(bcs-storage):{text}."
    return Response(orjson.dumps({"result": False, "code": code, "message": message, "data": data, **more}))


def _put_failed(hint: str = "") -> Response:
    return _failure(1405082, f"put resource failed{hint}", {})


def behind_token(store: Application, token: str) -> Application:
    """As BCS's gateway stands before storage. A client that has a token uses the gateway's paths, so both work."""

    def answer(request: Request) -> Response:
        scheme, _, given = request.headers.get("authorization", "").strip().partition(" ")
        if scheme.lower() == "bearer" and given and secrets.compare_digest(given.strip().encode(), token.encode()):
            response = store(request._replace(path=_GATEWAY.sub("/bcsstorage/v1/", request.path)))
            # The real server gives no cause.
            return _put_failed(_PUT_LIMITS) if response == _put_failed() else response
        message = "the embedded store needs the bearer token that is in the file store-token in state_dir"
        body = orjson.dumps({"result": False, "code": 401, "message": message})
        return Response(body, 401, {"WWW-Authenticate": "Bearer"})

    return answer


class Store:
    def __init__(self, path: Path | str = ":memory:") -> None:
        self._database = Database(path)
        self._lock = threading.Lock()
        self._feeds: dict[_Feed, tuple[str, ...]] = {}

    def close(self) -> None:
        with self._lock:
            for feed in self._feeds:
                feed.put(None)
            self._database.close()

    def __call__(self, request: Request) -> Response:
        path, _, query_text = request.path.partition("?")
        path = unquote(path)
        if watch := _WATCH.fullmatch(path):
            return self._watch(watch.groups(), request.json()) if request.method == "POST" else NOT_ALLOWED
        if path == "/bcsstorage/v1/events":
            with self._lock:
                return self._serve_events(request, dict(parse_qsl(query_text)))
        if copy := _COPIES.fullmatch(path):
            with self._lock:
                return self._serve_copy(RecordPath(copy[1], f"watch/{copy[3]}", copy[2], copy[4]), request)
        route = _RESOURCES.fullmatch(path)
        if not route or (route["scope"] == "namespace") != bool(route["namespace"]):
            return NOT_FOUND
        if route["scope"] == "all" and route["name"]:
            return NOT_FOUND
        place, query = RecordPath(*route.group(*RecordPath._fields)), dict(parse_qsl(query_text))
        with self._lock:
            match request.method, place.name:
                case "GET", None:
                    return self._list(place, query)
                case "GET", _:
                    return self._get(place, query)
                case "PUT", str():
                    return self._put(place, request)
                case "DELETE", _:
                    return self._delete(place, query, None if place.name else request.json())
        return NOT_ALLOWED

    def _serve_events(self, request: Request, query: Mapping[str, str]) -> Response:
        if request.method == "PUT":
            is_added = is_storable(event := request.json()) and self._database.events.add(event)
            return _success({}) if is_added else _put_failed()
        if request.method != "GET":
            return NOT_ALLOWED
        try:
            rows, total = self._database.events.find(query)
        except (KeyError, ValueError):
            return _failure(1405085, "list resource failed", [], total=0)
        return _success(rows, total=total)

    def _serve_copy(self, place: RecordPath, request: Request) -> Response:
        records = list(self._database.find(place))
        match request.method, place.name:
            case "GET", None:
                return _success([f"{each['namespace']}.{each['resourceName']}" for each in records] or None)
            case "GET", _:
                if not records:
                    return _failure(1405083, "get resource failed", {})
                return _success({**records[0]["data"], "updateTime": records[0]["updateTime"]})
            case "PUT", str() if isinstance(body := request.json(), dict) and isinstance(body.get("data"), dict):
                return self._put(place, request)
            case "PUT", str():
                return _put_failed()
            case "DELETE", str():
                return self._delete(place, {}, None)
        return NOT_ALLOWED

    def _find(self, place: RecordPath, query: Mapping[str, str], *, skip: int = 0) -> Iterator[Record]:
        if place.type == "process":
            # The real server reads these from the applications, so what was PUT here is unreachable.
            place, query = place._replace(type="application"), {**query, "data.kind": "process"}
        if not (tests := filters(query)):
            return self._database.find(place, skip=skip)
        return islice((each for each in self._database.find(place) if all(t(each) for t in tests)), skip, None)

    def _get(self, place: RecordPath, query: Mapping[str, str]) -> Response:
        for record in self._find(place, query):
            return _success(choose_fields(record, query))
        if place.type == "Event" and (
            event := self._database.events.as_record(place.cluster, place.namespace, place.name)
        ):
            return _success(choose_fields(event, query))
        return _failure(1405087, "resource does not exist", {})

    def _list(self, place: RecordPath, query: Mapping[str, str]) -> Response:
        limit, offset = query.get("limit", "0"), query.get("offset", "0")
        if not re.fullmatch(r"-?[0-9]{1,18}", limit) or not re.fullmatch(r"[0-9]{1,18}", offset):
            return _failure(1405085, "list resource failed", [])
        records = islice(self._find(place, query, skip=int(offset)), abs(int(limit)) or _DEFAULT_LIMIT)
        return _success([choose_fields(record, query) for record in records])

    def _put(self, place: RecordPath, request: Request) -> Response:
        body = request.json()
        if not isinstance(body, dict) or not is_storable(body.get("data")) or underflows(request.body):
            return _put_failed()
        is_new = self._database.put(place, as_read_back(body.get("data")))
        if self._feeds:
            [record, *_] = self._database.find(place)
            self._announce(record, [_ADDED if is_new else _CHANGED])
        return _success({})

    def _delete(self, place: RecordPath, query: Mapping[str, str], window: Any) -> Response:
        begin, end = _bounds(window)
        for record in list(self._find(place, query)):
            if begin < updated_at(record) < end:
                self._database.delete(record)
                self._announce(record, [_DELETED, _CHANGED])
        return _success({})

    def _announce(self, record: Record, types: list[int]) -> None:
        for feed, subject in self._feeds.items():
            if subject == (record["clusterId"], record["resourceType"]):
                value = {**with_wide_keys(record), "_isBcsObjectDeleted": _DELETED in types}
                feed.put([orjson.dumps({"type": each, "value": value}) for each in types])

    def _watch(self, subject: tuple[str, ...], options: Any) -> Response:
        if not isinstance(options, dict):
            return Response(_BREAK)
        feed = _Feed()
        with self._lock:
            self._feeds[feed] = subject
        limit = options.get("maxEvents")
        return Response(self._stream(feed, limit if isinstance(limit, int) and limit > 0 else None))

    def _stream(self, feed: _Feed, max_writes: int | None) -> Iterator[bytes]:
        try:
            for events in islice(iter(feed.get, None), max_writes):
                yield from events
            yield _BREAK
        finally:
            with self._lock:
                del self._feeds[feed]


def _bounds(window: Any) -> tuple[float, float]:
    """Like the real server, this fails open: a window that it cannot read covers everything."""
    try:
        begin, end = (float(window.get(name, 0)) for name in ("updateTimeBegin", "updateTimeEnd"))
    except (AttributeError, TypeError, ValueError):
        begin = end = 0.0
    if not (begin.is_integer() and end.is_integer()):
        begin = end = 0.0
    return begin, end if end > 0 else float("inf")
