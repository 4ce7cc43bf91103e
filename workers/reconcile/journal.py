"""Which reconciliations the journal keeps: each that an operator asked for, and routine ones with news."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from typing import Any

import orjson
from redis import RedisError

from bcs_sync.api.target import digest_of
from bcs_sync.errors import SyncError
from bcs_sync.fleet.routes import Route
from bcs_sync.ledger.base import Fenced
from bcs_sync.ledger.planning import Journal
from bcs_sync.logs import describe_fault
from bcs_sync.model.findings import Finding, text_of, to_json, worded

_ERROR_LENGTH = 1000


class JournalWriter:
    def __init__(self, route: Route, *, is_manual: bool, task_id: str | None = None) -> None:
        self._journal = Journal(route.redis_servers, *route.pair)
        self._is_manual, self._task_id = is_manual, task_id

    def note(self, outcome: Mapping[str, Any], *, has_news: bool) -> None:
        if self._is_manual or has_news or "error" in outcome:
            with suppress(SyncError, RedisError):  # the outcome matters more than its record
                self._journal.note(self._entry(worded(outcome)), sameness=self._sameness(outcome))

    @contextmanager
    def noting_errors(self) -> Iterator[None]:
        try:
            yield
        except RedisError:
            raise
        except Exception as error:
            # A routine plan that was fenced off has not failed: another one follows.
            if self._is_manual or not isinstance(error, Fenced):
                cause = (
                    text_of(error)
                    if isinstance(error, SyncError)
                    else Finding("planning-raised", error=describe_fault(error))
                )
                self.note({"error": cause}, has_news=True)
            raise

    def _entry(self, outcome: Mapping[str, Any]) -> dict[str, Any]:
        entry = {**outcome, "manual": self._is_manual, "task_id": self._task_id}
        return entry | {"error": entry["error"][:_ERROR_LENGTH]} if "error" in entry else entry

    def _sameness(self, outcome: Mapping[str, Any]) -> str | None:
        if self._is_manual:
            return None
        if "summary" not in outcome:
            return "failed"  # an outage words itself differently from try to try
        return digest_of(orjson.dumps(to_json(outcome), option=orjson.OPT_SORT_KEYS))
