"""Writes in bulk, with the failover, pauses and errors of single requests."""

from collections.abc import Callable, Iterator, Mapping
from typing import Any, NamedTuple, TypeVar

import orjson

from bcs_sync.api.errors import TargetError, Throttled
from bcs_sync.api.gate import WriteGate
from bcs_sync.net import curl
from bcs_sync.net.http import Servers, broken_off, check_pause, envelope_in, timed_out, unreachable
from bcs_sync.net.rotation import may_try_another

_Name = TypeVar("_Name")


class Call(NamedTuple):
    method: str
    path: str
    body: Any = None


class WriteResult(NamedTuple):
    error: TargetError | None
    seconds: float = 0
    value: object = None  # what `unwrap` gave


class BulkServers(Servers):
    def write_all(
        self, calls: Mapping[_Name, Call], gate: WriteGate, *, unwrap: Callable[[dict[str, Any]], object]
    ) -> dict[_Name, WriteResult]:
        """A result for each call that was begun."""
        try:
            servers = self._rotation.in_order()
        except TargetError as error:
            return dict.fromkeys(calls, WriteResult(error))
        results: dict[_Name, WriteResult] = {}
        for place, url in servers:
            found = dict(self._write_to(url, calls, gate, unwrap))
            results |= found
            if found:
                self._rotation.note(place, has_worked=not all(error for error, *_ in found.values()))
            calls = {
                name: calls[name]
                for name, (error, *_) in found.items()
                if error and may_try_another(error, is_read=False)
            }
        return results

    def _write_to(
        self, url: str, calls: Mapping[_Name, Call], gate: WriteGate, unwrap: Callable[[dict[str, Any]], object]
    ) -> Iterator[tuple[_Name, WriteResult]]:
        paused: dict[_Name, WriteResult] = {}

        def requests() -> Iterator[tuple[_Name, curl.Request]]:
            for name, (method, path, body) in gate.admit(calls):
                try:
                    check_pause(url)
                    yield name, curl.Request(method, url + path, None if body is None else orjson.dumps(body))
                except Throttled as error:
                    paused[name] = WriteResult(self._naming(url, error))

        headers = tuple(f"{name}: {value}".encode("latin-1") for name, value in self._headers.items())
        replies = curl.transport(self._tls, headers).exchange(requests(), at_once=gate.width, timeout=self.timeout)
        for name, reply in replies:
            try:
                if not reply.status:
                    raise self._failure(reply)
                if reply.status != 200:
                    raise self._refusal(url, reply.status, str(reply.retry_after or ""), reply.body)
                value = unwrap(envelope_in(reply.body))
            except TargetError as error:
                yield name, WriteResult(self._naming(url, error), reply.seconds)
            else:
                yield name, WriteResult(None, reply.seconds, value)
        yield from paused.items()

    def _failure(self, reply: curl.Reply) -> TargetError:
        """The read that follows any failed write finds out more, such as what is wrong with TLS."""
        if not reply.was_sent:
            return unreachable()
        return timed_out(self.timeout) if reply.timed_out else broken_off()
