"""A storage that costs next to nothing, so that a benchmark measures the writer. It can be made slow."""

import asyncio
import re
import threading
import time
from collections import defaultdict, deque
from datetime import UTC, datetime
from itertools import islice
from urllib.parse import parse_qsl, urlsplit

import orjson

from bcs_sync.local.store.query import choose_fields

_LENGTH = re.compile(rb"(?i)content-length: (\d+)")
_DONE = b'{"result":true,"code":0,"data":{}}'
_CHUNK_BYTES = 1 << 16


class InstantStorage:
    def __init__(self):
        self.delay = 0  # before each write's answer
        self.rate = None  # writes a second, one after the other
        self.writes = self.deletions = self.bytes_read = 0
        # By cluster and kind, then by namespace and name: a body, and when it was written.
        self._bodies = defaultdict(dict)
        self._free_at = 0
        self.expect(b"", 0)
        self._loop = asyncio.new_event_loop()
        listening = self._loop.create_server(lambda: _Connection(self), "127.0.0.1", 0, backlog=4096)
        self._server = self._loop.run_until_complete(listening)
        self.url = f"http://127.0.0.1:{self._server.sockets[0].getsockname()[1]}"
        threading.Thread(target=self._loop.run_forever, daemon=True).start()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        for ending in (self._server.close, self._bodies.clear, self._loop.stop):
            self._loop.call_soon_threadsafe(ending)

    def count(self, kind, namespace):
        """In all clusters."""
        tables = [list(table) for (_, each), table in list(self._bodies.items()) if each == kind]
        return sum(each == namespace for table in tables for each, _ in table)

    def expect(self, marker, count):
        """Call it before the change that is to bring `count` records that hold the marker."""
        self._marker, self._count, self._arrived, self._all_arrived = marker, count, set(), threading.Event()

    def arrival(self, timeout=600):
        """The time at which the last of them was stored."""
        if not self._all_arrived.wait(timeout):
            raise TimeoutError(f"only {len(self._arrived)} of {self._count} records arrived")
        return self._arrived_at

    def serve(self, method, path, body, answer):
        if urlsplit(path).path.endswith("/events"):  # it keeps none
            answer(b'{"result":true,"code":0,"data":[],"total":0}')
            return
        if method == "GET":
            pieces = self._list(urlsplit(path)) if "?" in path else self._get(path)
            self.bytes_read += sum(map(len, pieces))
            answer(*pieces)
            return
        wait = self.delay
        if self.rate:
            self._free_at = max(self._free_at, now := time.monotonic()) + 1 / self.rate
            wait += self._free_at - now
        if wait:
            self._loop.call_later(wait, self._write, method, path, body, answer)
        else:
            self._write(method, path, body, answer)

    def _get(self, path):
        cluster, *scope, kind, name = path.partition("/clusters/")[2].split("/")
        if not (stored := self._bodies[cluster, kind].get(place := (scope[-1] if scope else "", name))):
            return [b'{"result":false,"code":1405087}']
        return [b'{"result":true,"code":0,"data":', *_record(cluster, kind, place, *stored, {}), b"}"]

    def _list(self, url):
        query = dict(parse_qsl(url.query))
        offset, limit = int(query.get("offset", 0)), int(query.get("limit", 3000))
        cluster, *scope, kind = url.path.partition("/clusters/")[2].split("/")
        records = (each for each in self._bodies[cluster, kind].items() if not scope or each[0][0] == scope[-1])
        if before := int(query.get("updateTimeBefore", 0)):
            records = (each for each in records if each[1][1] < before)
        page = islice(records, offset, offset + limit)
        # bcs-k8s-watch lists names, a namespace at a time, and writes again whatever it does not find.
        if query.get("field") == "resourceName":
            names = [{"resourceName": name} for (_, name), _ in page]
            return [orjson.dumps({"result": True, "code": 0, "data": names})]
        pieces = []
        for place, stored in page:
            pieces += [b",", *_record(cluster, kind, place, *stored, query)]
        return [b'{"result":true,"code":0,"data":[', *pieces[1:], b"]}"]

    def _write(self, method, path, body, answer):
        cluster, *scope, kind, name = path.partition("/clusters/")[2].split("/")
        namespace = scope[-1] if scope else ""
        self.writes += 1
        if method == "DELETE":
            self.deletions += 1
            self._bodies[cluster, kind].pop((namespace, name), None)
        elif "/watch/" not in path:
            self._bodies[cluster, kind][namespace, name] = body, time.time()
            if self._marker in body and not self._all_arrived.is_set():
                self._arrived.add(path)
                if len(self._arrived) == self._count:
                    self._arrived_at = time.perf_counter()
                    self._all_arrived.set()
        answer(_DONE)


def _record(cluster, kind, place, body, written_at, query):
    """In pieces, with the fields that the real server adds, so that the bytes of a listing are true to it."""
    text = datetime.fromtimestamp(written_at, UTC).isoformat(timespec="milliseconds").replace("+00:00", "Z")
    record = {"_id": f"{hash(place) % 2**96:024x}", "namespace": place[0], "resourceName": place[1]}
    record |= {"clusterId": cluster, "resourceType": kind, "createTime": text, "updateTime": text}
    if not (fields := query.get("field")):
        return orjson.dumps(record)[:-1] + b",", memoryview(body)[1:]
    if "data" in fields:
        return [orjson.dumps(choose_fields(record | orjson.loads(body), query))]
    return [orjson.dumps({name: record[name] for name in ("_id", *fields.split(","))})]


class _Connection(asyncio.Protocol):
    def __init__(self, storage):
        self._storage, self._buffer = storage, b""
        self._unsent, self._is_paused = deque(), False

    def connection_made(self, transport):
        self._transport = transport

    def data_received(self, data):
        self._buffer += data
        head, ended, body = self._buffer.partition(b"\r\n\r\n")
        if ended and len(body) >= int((_LENGTH.search(head) or (0, 0))[1]):
            self._buffer = b""
            method, path, _ = head.decode().split(" ", 2)
            self._storage.serve(method, path, body, self._answer)

    def pause_writing(self):
        self._is_paused = True

    def resume_writing(self):
        self._is_paused = False
        self._send()

    def _answer(self, *pieces):
        self._unsent += [b"HTTP/1.1 200 OK\r\nContent-Length: %d\r\n\r\n" % sum(map(len, pieces)), *pieces]
        self._send()

    def _send(self):
        """Bit by bit, or copying a list of 300 MB would hold up all writes for seconds."""
        while self._unsent and not (self._is_paused or self._transport.is_closing()):
            chunk = bytearray()
            while self._unsent and len(chunk) < _CHUNK_BYTES:
                chunk += self._unsent.popleft()
            self._transport.write(chunk)
