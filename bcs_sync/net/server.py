"""Serves a function from request to response over HTTP, with a thread for each connection."""

import errno
import socket
import threading
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from itertools import chain
from typing import Any, NamedTuple

import orjson

from bcs_sync.api.values import Address
from bcs_sync.errors import SyncError
from bcs_sync.model.limits import MAX_REQUEST_HEAD, too_large

# As much as bcs-storage takes, for which some of these servers stand in.
_MAX_BODY_BYTES = 16 << 20
_DRAIN_SECONDS = 5


class Request(NamedTuple):
    method: str
    path: str
    headers: dict[str, str]  # names in lower case
    body: bytes

    def json(self) -> Any:
        """None when the body is not JSON."""
        try:
            return orjson.loads(self.body)
        except orjson.JSONDecodeError:
            return None


class Response(NamedTuple):
    body: bytes | Iterator[bytes]  # an iterator is sent in chunks
    status: int = 200
    headers: Mapping[str, str] = {}


Application = Callable[[Request], Response]

NOT_FOUND = Response(b"404: Page Not Found", 404)
NOT_ALLOWED = Response(b"405: Method Not Allowed", 405)


class _ApplicationHandler(BaseHTTPRequestHandler):
    server: "Server"
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True
    wbufsize = -1
    error_content_type, error_message_format = "text/plain; charset=utf-8", "%(message)s\n"

    def handle(self) -> None:
        self.server.connections.add(self.connection)
        with suppress(OSError):
            super().handle()
        self.server.connections.discard(self.connection)

    def finish(self) -> None:
        with suppress(OSError):
            super().finish()

    def _answer(self) -> None:
        headers = {name.lower(): value for name, value in self.headers.items()}
        length = headers.get("content-length", "0").strip()
        if len(self.path) + sum(map(len, chain(*self.headers.items()))) > MAX_REQUEST_HEAD:
            self.send_error(HTTPStatus.REQUEST_HEADER_FIELDS_TOO_LARGE)
            return
        if not length.isdecimal() or "transfer-encoding" in headers:
            self.send_error(HTTPStatus.LENGTH_REQUIRED, "a body needs a Content-Length, in digits")
            return
        if float(length) > _MAX_BODY_BYTES:
            self.send_error(HTTPStatus.REQUEST_ENTITY_TOO_LARGE, too_large("body", _MAX_BODY_BYTES))
            return
        content = self.rfile.read(int(float(length)))
        body, status, more_headers = self.server.application(Request(self.command, self.path, headers, content))
        self.send_response(status)
        for header in more_headers.items():
            self.send_header(*header)
        if isinstance(body, bytes):
            self.send_header("Content-Type", "text/plain; charset=utf-8")
            self.send_header("Content-Length", str(len(body)))
            self.end_headers()
            self.wfile.write(body)
            return
        self.send_header("Transfer-Encoding", "chunked")
        self.end_headers()
        self.wfile.flush()
        for chunk in body:
            self.wfile.write(b"%x\r\n%b\r\n" % (len(chunk), chunk))
            self.wfile.flush()
        self.wfile.write(b"0\r\n\r\n")

    do_GET = do_PUT = do_POST = do_DELETE = _answer

    def send_error(self, code: int, message: str | None = None, explain: str | None = None) -> None:
        """What the client still sends is read and dropped, or it would miss the answer."""
        if code in (HTTPStatus.REQUEST_URI_TOO_LONG, HTTPStatus.REQUEST_HEADER_FIELDS_TOO_LARGE):
            message = f"{too_large('URL and headers', MAX_REQUEST_HEAD)}, in at most 100 headers"
        super().send_error(code, message, explain)
        self.wfile.flush()
        self.connection.settimeout(_DRAIN_SECONDS)
        self.connection.shutdown(socket.SHUT_WR)
        while self.connection.recv(1 << 16):
            pass

    def log_message(self, *_: Any) -> None:
        pass


class Server(ThreadingHTTPServer):
    """Serves from its creation until `server_close`."""

    request_queue_size = 1024

    def __init__(self, application: Application, port: int = 0, host: str = "127.0.0.1") -> None:
        self.address_family = socket.AF_INET6 if ":" in host else socket.AF_INET
        self.application = application
        self.connections: set[socket.socket] = set()
        self._thread = threading.Thread(target=self.serve_forever, args=(0.05,), daemon=True)
        super().__init__((host, port), _ApplicationHandler)
        self.url = f"http://{host}:{self.server_address[1]}"
        self._thread.start()

    def server_close(self) -> None:
        if self._thread.is_alive():
            self.shutdown()
        for connection in list(self.connections):
            with suppress(OSError):
                connection.shutdown(socket.SHUT_RDWR)
        super().server_close()


@contextmanager
def naming_port_errors(setting: str, address: Address) -> Iterator[None]:
    """Says which setting is at fault when a port cannot be opened."""
    try:
        yield
    except OSError as error:
        cause = "the port is in use" if error.errno == errno.EADDRINUSE else error.strerror
        raise SyncError(f"{setting}: cannot listen on {address}: {cause}") from None
