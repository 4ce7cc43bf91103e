"""A storage that answers at once, so that a benchmark measures the fleet and not its target."""

import asyncio
import re
import threading
import time
from collections import defaultdict
from urllib.parse import parse_qsl, urlsplit

import orjson


class InstantStorage:
    def __init__(self):
        self.bodies = defaultdict(dict)  # by kind, then by namespace and name
        self.writes = 0
        self.last_write_at = 0.0
        self._awaited = 0
        self._changed = threading.Condition()
        loop = asyncio.new_event_loop()
        server = loop.run_until_complete(asyncio.start_server(self._serve, "127.0.0.1", 0, backlog=1024))
        self.url = f"http://127.0.0.1:{server.sockets[0].getsockname()[1]}"
        threading.Thread(target=loop.run_forever, daemon=True).start()

    def wait_for_writes(self, count, timeout=600):
        """Returns the time at which the last of them arrived."""
        with self._changed:
            self._awaited = count
            if not self._changed.wait_for(lambda: self.writes >= count, timeout):
                raise TimeoutError(f"only {self.writes} of {count} writes arrived")
            return self.last_write_at

    async def _serve(self, reader, writer):
        try:
            while True:
                head = await reader.readuntil(b"\r\n\r\n")
                length = re.search(rb"(?i)content-length: (\d+)", head)
                body = await reader.readexactly(int(length[1]) if length else 0)
                method, path, _ = head.decode().split(" ", 2)
                reply = orjson.dumps({"result": True, "code": 0, "data": self._answer(method, path, body)})
                writer.write(b"HTTP/1.1 200 OK\r\nContent-Length: %d\r\n\r\n%b" % (len(reply), reply))
        except (asyncio.IncompleteReadError, ConnectionError):
            writer.close()

    def _answer(self, method, path, body):
        if method == "GET":
            url = urlsplit(path)
            query = {name: int(value) for name, value in parse_qsl(url.query)}
            page = list(self.bodies[url.path.rpartition("/")[2]].items())[query["offset"] :][: query["limit"]]
            return [{"namespace": ns, "resourceName": name, **orjson.loads(body)} for (ns, name), body in page]
        namespace, kind, name = path.split("/")[-3:]
        if method == "PUT":
            self.bodies[kind][namespace, name] = body
        else:
            self.bodies[kind].pop((namespace, name), None)
        with self._changed:
            self.writes += 1
            self.last_write_at = time.perf_counter()
            if self.writes >= self._awaited:
                self._changed.notify()
        return {}
