"""Writes in bulk, with the failover, pauses and errors of single requests."""

from collections.abc import Callable, Iterator, Mapping
from typing import Any, NamedTuple, TypeVar

import orjson

from bcs_sync.api.gate import Lanes
from bcs_sync.net import curl
from bcs_sync.net.http import NoAnswer, Servers, TargetError, Throttled, check_pause, envelope_in

_Name = TypeVar("_Name")


class Call(NamedTuple):
    method: str
    path: str
    body: Any = None


class Verdict(NamedTuple):
    error: TargetError | None
    seconds: float = 0


class BulkServers(Servers):
    def write_all(
        self, calls: Mapping[_Name, Call], lanes: Lanes, *, unwrap: Callable[[dict[str, Any]], object]
    ) -> dict[_Name, Verdict]:
        """A verdict for each call that was begun."""
        try:
            urls, first = self._urls(), self._preferred
        except TargetError as error:
            return dict.fromkeys(calls, Verdict(error))
        verdicts: dict[_Name, Verdict] = {}
        for index in range(first, first + len(urls)):
            found = dict(self._write_to(urls[index % len(urls)], calls, lanes, unwrap))
            verdicts |= found
            if found:
                self._preferred = index + all(error for error, _ in found.values())
            # The caller must learn of a write that may still land.
            calls = {
                name: calls[name] for name, (error, _) in found.items() if error and not isinstance(error, NoAnswer)
            }
        return verdicts

    def _write_to(
        self, url: str, calls: Mapping[_Name, Call], lanes: Lanes, unwrap: Callable[[dict[str, Any]], object]
    ) -> Iterator[tuple[_Name, Verdict]]:
        paused: dict[_Name, Verdict] = {}

        def requests() -> Iterator[tuple[_Name, curl.Request]]:
            for name, (method, path, body) in lanes.admit(calls):
                try:
                    check_pause(url)
                    yield name, curl.Request(method, url + path, None if body is None else orjson.dumps(body))
                except Throttled as error:
                    paused[name] = Verdict(self._naming(url, error))

        headers = tuple(f"{name}: {value}".encode("latin-1") for name, value in self._headers.items())
        replies = curl.transport(self._tls, headers).exchange(requests(), at_once=lanes.width, timeout=self.timeout)
        for name, reply in replies:
            try:
                if not reply.status:
                    raise self._failure(reply)
                if reply.status != 200:
                    raise self._refusal(url, reply.status, str(reply.retry_after or ""), reply.body)
                unwrap(envelope_in(reply.body))
            except TargetError as error:
                yield name, Verdict(self._naming(url, error), reply.seconds)
            else:
                yield name, Verdict(None, reply.seconds)
        yield from paused.items()

    def _failure(self, reply: curl.Reply) -> TargetError:
        """The read that follows any failed write finds out more, such as what is wrong with TLS."""
        if not reply.was_sent:
            return TargetError("cannot be reached")
        return NoAnswer(f"did not answer within {self.timeout:g} s" if reply.timed_out else "broke off its answer")
