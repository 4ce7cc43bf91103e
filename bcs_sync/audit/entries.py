"""An entry of the audit log."""

import json
import time
from collections.abc import Mapping
from dataclasses import dataclass, field, fields
from typing import Any, NamedTuple
from uuid import uuid4

from bcs_sync.model import cluster_patterns

ACTIONS = ("approve", "pause", "reconcile", "reload", "resume", "resync", "retire", "retry", "trust")


class Caller(NamedTuple):
    actor: str  # who
    origin: str  # by what means, and from where


@dataclass(frozen=True, kw_only=True)
class Entry:
    # Made by whoever acts, so that an entry that is delivered twice is stored once.
    id: str = field(default_factory=lambda: uuid4().hex)
    time: float = field(default_factory=time.time)
    actor: str
    origin: str
    action: str
    cluster: str | None = None
    target: str | None = None
    reason: str | None = None
    details: Mapping[str, Any] = field(default_factory=dict)

    def encode(self) -> str:
        # The standard library's, since it also takes a reason that is not valid Unicode.
        return json.dumps(vars(self))

    @classmethod
    def decode(cls, text: str | bytes) -> "Entry":
        """Raises ValueError. It ignores fields that a later release may add."""
        stored = json.loads(text)
        try:
            return cls(**{each.name: stored[each.name] for each in fields(cls)})
        except (KeyError, TypeError):
            raise ValueError("not an audit entry") from None


@dataclass(frozen=True)
class Query:
    """Each field that is given narrows it."""

    since: float | None = None
    until: float | None = None
    # An entry that names no cluster or no target concerns them all.
    cluster: str | None = None
    target: str | None = None
    action: str | None = None
    last: int | None = None  # only so many of the newest

    def matches(self, entry: Entry) -> bool:
        return (
            (self.since is None or entry.time >= self.since)
            and (self.until is None or entry.time <= self.until)
            and (not self.cluster or not entry.cluster or cluster_patterns.matches(self.cluster, entry.cluster))
            and (not self.target or entry.target in (None, self.target.lower()))
            and self.action in (None, entry.action)
        )
