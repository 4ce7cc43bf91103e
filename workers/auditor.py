"""Turns the outcomes of an operator's request into audit entries."""

from typing import Any

from bcs_sync.audit import queue as audit
from bcs_sync.audit.entries import Entry
from bcs_sync.model.findings import worded
from bcs_sync.settings import Settings
from workers.outcomes import Outcome
from workers.runtime.auditing import current_caller


class Auditor:
    """Make it on the task's own thread, which alone knows the caller. Any thread may then use it."""

    def __init__(self, settings: Settings, action: str, reason: str | None, **arguments: Any) -> None:
        self._settings, self._action, self._reason, self._caller = settings, action, reason, current_caller()
        self._arguments = {name: value for name, value in arguments.items() if value is not None}

    def record(self, *outcomes: Outcome, **details: Any) -> None:
        """One entry for each cluster and target."""
        audit.record(self._settings, [self._entry(each, details) for each in outcomes])

    def _entry(self, outcome: Outcome, details: dict[str, Any]) -> Entry:
        result: Outcome = {name: outcome[name] for name in ("summary", "error", "skipped") if name in outcome}
        return Entry(
            **self._caller._asdict(),
            action=self._action,
            cluster=outcome["cluster"],
            target=outcome.get("target"),
            reason=self._reason or None,
            details=self._arguments | worded(result) | details,
        )
