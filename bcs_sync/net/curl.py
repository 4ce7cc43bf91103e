"""Many HTTP requests at once on one thread, through libcurl, at a fraction of the CPU that `requests` takes."""

import ssl
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from functools import lru_cache
from queue import Empty, LifoQueue
from typing import Any, NamedTuple, TypeVar

import pycurl

from bcs_sync.api.tls import Tls

_Name = TypeVar("_Name")

_KEPT_CONNECTIONS = 64
_MAX_REPLY_BYTES = 4 << 20
# A large body gets this much longer to go out.
_SLOWEST_BYTES_PER_MS = 1000


class Request(NamedTuple):
    method: str
    url: str
    body: bytes | None


class Reply(NamedTuple):
    status: int  # 0 when the exchange did not end
    body: bytes
    retry_after: int
    seconds: float
    was_sent: bool
    timed_out: bool


class _Handle(pycurl.Curl):
    def __init__(self, options: Mapping[int, Any]) -> None:
        self.chunks: list[bytes] = []
        self.sendings = 0
        self.name: Any = None
        own = {pycurl.WRITEFUNCTION: self.chunks.append, pycurl.PREREQFUNCTION: self._before_sending}
        for option, value in {**options, **own}.items():
            self.setopt(option, value)

    def _before_sending(self, *_: object) -> int:
        # libcurl would repeat a request whose connection broke, and hide that the first may still land.
        self.sendings += 1
        return pycurl.PREREQFUNC_OK if self.sendings == 1 else pycurl.PREREQFUNC_ABORT

    def prepare(self, name: Any, request: Request, timeout: float) -> None:
        self.name, self.sendings = name, 0
        self.chunks.clear()
        self.setopt(pycurl.URL, request.url.encode())
        self.setopt(*((pycurl.HTTPGET, True) if request.body is None else (pycurl.POSTFIELDS, request.body)))
        self.setopt(pycurl.CUSTOMREQUEST, request.method)
        self.setopt(pycurl.TIMEOUT_MS, int(timeout * 1000) + len(request.body or b"") // _SLOWEST_BYTES_PER_MS + 1)

    def reply(self, error: int) -> Reply:
        status = 0 if error else self.getinfo(pycurl.RESPONSE_CODE)
        retry_after = self.getinfo(pycurl.RETRY_AFTER) if status >= 400 else 0
        timed_out, seconds = error == pycurl.E_OPERATION_TIMEDOUT, self.getinfo(pycurl.TOTAL_TIME)
        return Reply(status, b"".join(self.chunks), retry_after, seconds, self.sendings > 0, timed_out)


class Transport:
    """Safe to share between threads: each exchange borrows a set of connections."""

    def __init__(self, tls: Tls | None, headers: tuple[bytes, ...]) -> None:
        self._options = _tls_options(tls or Tls()) | {
            pycurl.HTTPHEADER: [*headers, b"Expect:"],
            pycurl.HTTP_VERSION: pycurl.CURL_HTTP_VERSION_1_1,
            pycurl.PROXY: "",
            pycurl.NOSIGNAL: True,
            pycurl.MAXFILESIZE: _MAX_REPLY_BYTES,
        }
        self._idle: LifoQueue[tuple[pycurl.CurlMulti, list[_Handle]]] = LifoQueue()

    def exchange(
        self, requests: Iterator[tuple[_Name, Request]], *, at_once: int, timeout: float
    ) -> Iterator[tuple[_Name, Reply]]:
        """Each request is taken just as it starts, and replies come as they end."""
        with self._borrowed() as (multi, free):
            running = 0
            while True:
                while running < at_once and (job := next(requests, None)):
                    handle = free.pop() if free else _Handle(self._options)
                    handle.prepare(*job, timeout)
                    multi.add_handle(handle)
                    running += 1
                if not running:
                    return
                for handle, error in _finished(multi):
                    multi.remove_handle(handle)
                    running -= 1
                    yield handle.name, handle.reply(error)
                    free.append(handle)

    @contextmanager
    def _borrowed(self) -> Iterator[tuple[pycurl.CurlMulti, list[_Handle]]]:
        try:
            pool = self._idle.get_nowait()
        except Empty:
            pool = pycurl.CurlMulti(), []
            pool[0].setopt(pycurl.M_MAXCONNECTS, _KEPT_CONNECTIONS)
        yield pool
        self._idle.put(pool)  # not after an error, which may leave requests in it


@lru_cache(maxsize=8)  # so the connections of a rotated token are closed in the end
def transport(tls: Tls | None, headers: tuple[bytes, ...]) -> Transport:
    """One for all clusters, or each would keep its own hundreds of connections."""
    return Transport(tls, headers)


def _finished(multi: pycurl.CurlMulti) -> list[tuple[Any, int]]:
    while True:
        multi.perform()
        _, ended, failed = multi.info_read()
        if ended or failed:
            return [(handle, 0) for handle in ended] + [(handle, error) for handle, error, _ in failed]
        # Briefly, since select() cannot see a descriptor above 1023.
        multi.select(min(max(multi.timeout(), 1), 20) / 1000)


def _tls_options(tls: Tls) -> dict[int, Any]:
    system = ssl.get_default_verify_paths()
    files = {
        pycurl.CAINFO: tls.ca_file or system.cafile,
        pycurl.CAPATH: None if tls.ca_file else system.capath,
        pycurl.SSLCERT: tls.cert_file,
        pycurl.SSLKEY: tls.key_file,
        pycurl.KEYPASSWD: tls.key_password and tls.key_password.get_secret_value(),
    }
    # An empty CAPATH, or the folder that libcurl was built with would be trusted too.
    return (
        {pycurl.CAPATH: b""}
        | {option: str(value).encode() for option, value in files.items() if value}
        | {
            pycurl.SSL_VERIFYPEER: tls.verify,
            pycurl.SSL_VERIFYHOST: 2 if tls.verifies_hostname else 0,
        }
    )
