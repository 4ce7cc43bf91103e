"""Holds every request to Flower 2.2 against our limits before any route sees it.

Tornado 6.6 has limits of its own, but it drops the connection, and so tells the client nothing.
"""

import json
import sys
from collections.abc import Iterator
from http import HTTPStatus
from typing import Any
from urllib.parse import parse_qsl

from flower import app
from flower.api.tasks import BaseTaskHandler
from tornado import httpserver
from tornado.httputil import HTTPConnection, HTTPHeaders, HTTPMessageDelegate, ResponseStartLine
from tornado.web import HTTPError

from bcs_sync.model.limits import (
    MAX_REQUEST_BODY,
    MAX_REQUEST_HEAD,
    TOO_DEEP,
    PastLimit,
    check_argument,
    check_depth,
    too_large,
)

# A head must be read whole before it can be answered.
_MAX_ANSWERED_HEAD = 1 << 22
_MAX_DELAY_DAYS = 365

_flowers_normalizing = BaseTaskHandler.normalize_options


def install() -> None:
    app.HTTPServer, BaseTaskHandler.normalize_options = _Server, _normalize_options


def _normalize_options(handler: Any, options: dict[str, Any]) -> None:
    """Celery would raise at these, and Flower answer with a bare 500."""
    if not isinstance(options.get("queue"), str | None):
        raise HTTPError(400, "queue must be a name")
    for name in options.keys() & {"eta", "countdown", "expires"}:
        try:
            _flowers_normalizing(handler, one := {name: options[name]})
        except (TypeError, ValueError, OverflowError):
            raise HTTPError(400, f"{name} is not a time that Flower reads") from None
        if isinstance(one[name], float) and not abs(one[name]) <= _MAX_DELAY_DAYS * 86_400:
            raise HTTPError(400, f"{name} is too far off; the limit is {_MAX_DELAY_DAYS} days")
        options.update(one)


class _Server(httpserver.HTTPServer):
    def initialize(self, *arguments: Any, **options: Any) -> None:
        options.update(max_body_size=sys.maxsize, max_header_size=_MAX_ANSWERED_HEAD)
        super().initialize(*arguments, **options)

    def start_request(self, server_conn: object, request_conn: HTTPConnection) -> HTTPMessageDelegate:
        return _Request(super().start_request(server_conn, request_conn), request_conn)


class _Request(HTTPMessageDelegate):
    """The rest of a refused body is read and dropped, or a client that is still sending would miss the answer."""

    def __init__(self, application: HTTPMessageDelegate, connection: HTTPConnection) -> None:
        self._application, self._connection = application, connection
        self._body, self._is_refused = bytearray(), False

    def headers_received(self, start_line: Any, headers: HTTPHeaders) -> None:
        self._start_line, self._headers = start_line, headers
        length = headers.get("Content-Length", "")
        if len(start_line.path) + sum(len(name) + len(value) for name, value in headers.get_all()) > MAX_REQUEST_HEAD:
            self._refuse(HTTPStatus.REQUEST_HEADER_FIELDS_TOO_LARGE, too_large("URL and headers", MAX_REQUEST_HEAD))
        elif length.isdecimal() and float(length) > MAX_REQUEST_BODY:
            self._refuse(HTTPStatus.REQUEST_ENTITY_TOO_LARGE, too_large("body", MAX_REQUEST_BODY))

    def data_received(self, chunk: bytes) -> None:
        if not self._is_refused:
            self._body += chunk
            if len(self._body) > MAX_REQUEST_BODY:
                self._refuse(HTTPStatus.REQUEST_ENTITY_TOO_LARGE, too_large("body", MAX_REQUEST_BODY))

    def finish(self) -> None:
        try:
            for name, value in () if self._is_refused else _arguments(self._start_line.path, self._body):
                check_argument(name, value)
        except PastLimit as error:
            self._refuse(HTTPStatus.BAD_REQUEST, str(error))
        if self._is_refused:
            self._connection.finish()
            return
        self._application.headers_received(self._start_line, self._headers)
        self._application.data_received(bytes(self._body))
        self._application.finish()

    def _refuse(self, status: HTTPStatus, why: str) -> None:
        self._is_refused, answer = True, json.dumps({"error": why}).encode()
        headers = {"Content-Type": "application/json", "Content-Length": str(len(answer)), "Connection": "close"}
        start_line = ResponseStartLine("HTTP/1.1", status.value, status.phrase)
        self._connection.write_headers(
            start_line, HTTPHeaders(headers), b"" if self._start_line.method == "HEAD" else answer
        )


def _arguments(url: str, body: bytearray) -> Iterator[tuple[str, object]]:
    """Those of the query, and those of a form or of JSON in the body."""
    yield from parse_qsl(url.partition("?")[2])
    try:
        parsed = json.loads(body)
    except RecursionError:
        raise PastLimit(TOO_DEEP) from None
    except ValueError:
        yield from parse_qsl(body.decode(errors="replace"))
    else:
        check_depth(parsed)
        yield from _named_values("the body", parsed)


def _named_values(name: str, value: object) -> Iterator[tuple[str, object]]:
    if isinstance(value, dict):
        for key, each in value.items():
            yield "a key", key
            yield from _named_values(key, each)
    elif isinstance(value, list):
        for each in value:
            yield from _named_values(name, each)
    else:
        yield name, value
