"""Keeps a role's settings up to date, and tells `status` when it cannot."""

import logging
import socket
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass

import redis

from bcs_sync.audit import queue
from bcs_sync.audit.entries import Entry
from bcs_sync.errors import SyncError
from bcs_sync.fleet.changes import changes
from bcs_sync.fleet.presence import LapsingEntry, entries_in
from bcs_sync.fleet.resolving import resolve
from bcs_sync.ledger import clock, redis_client, scripts
from bcs_sync.ledger.base import process_name
from bcs_sync.ledger.codecs import decode, encode
from bcs_sync.model.findings import Finding, Text, dump_text
from bcs_sync.settings.inputs import Inputs
from bcs_sync.settings.last_good import leave_last_good
from bcs_sync.settings.live import POLL_SECONDS, catch_hangups, live_settings, wait_for_hangup

_log = logging.getLogger(__name__)

_KEY = "bcs:processes:notices"  # sorted set: a Notice as JSON, by the Redis time at which it lapses
_LIFETIME = 5
# For this long after one role has taken up a change, the others may not have.
_CHANGING_SECONDS = 15


@dataclass(frozen=True)
class Notice:
    """What one process has to say of its settings. Most of the time none has any."""

    role: str
    name: str
    error: Text  # why it refuses its files
    needs_restart: list[str]
    is_changing: bool
    problem: Finding | None = None  # with a file that only its role reads


def notices(client: redis.Redis) -> list[Notice]:
    return sorted([decode(Notice, each) for each in entries_in(client, _KEY)], key=lambda each: (each.role, each.name))


class Reloader:
    def __init__(self, role: str) -> None:
        self._live = live_settings()
        self._live.role = role
        scripts.is_role = True
        self._entry = LapsingEntry(_KEY, _LIFETIME)
        self._started_at, self._audited = time.monotonic(), self._live.current
        self._unrecorded: list[Entry] = []  # while Redis is away
        self._left: Inputs | None = None
        self.problem: Finding | None = None  # for the role to set
        self._leave_last_good()

    def start(self, after_each_poll: Callable[[], object] = lambda: None) -> None:
        """From the main thread. It then polls on a thread of its own, and at once on SIGHUP."""
        catch_hangups()

        def run() -> None:
            while True:
                self.poll(at_once=wait_for_hangup(POLL_SECONDS))
                with suppress(redis.RedisError, SyncError):
                    after_each_poll()

        threading.Thread(target=run, name="settings", daemon=True).start()

    def poll(self, *, at_once: bool) -> None:
        live = self._live
        live.refresh(at_once=at_once)
        self._leave_last_good()
        before, self._audited = self._audited, live.current
        if self._audited is not before:
            origin, now = (
                dump_text(Finding("origin-on", means=live.role, host=socket.gethostname())),
                clock.now(live.current.redis_servers),
            )
            details = {"summary": changes(resolve(before), resolve(self._audited)).summary}
            live.say(logging.INFO, f"took up new settings: {details['summary']}")
            self._unrecorded.append(
                Entry(time=now, actor="settings file", origin=origin, action="reload", details=details)
            )
        is_changing = live.has_pending_change or time.monotonic() - live.changed_at < _CHANGING_SECONDS
        notice = Notice(live.role, process_name(), live.error, live.needs_restart, is_changing, self.problem)
        has_news = notice.error or notice.needs_restart or is_changing or notice.problem
        with suppress(redis.RedisError, SyncError):  # others say what is wrong with Redis
            self._entry.show(redis_client.connect(live.current.redis_servers), encode(notice) if has_news else None)
            while self._unrecorded:
                queue.add_reload(
                    live.current.redis_servers, self._unrecorded[0], running_for=time.monotonic() - self._started_at
                )
                del self._unrecorded[0]

    def _leave_last_good(self) -> None:
        if self._left is not self._live.good_inputs:
            self._left = self._live.good_inputs
            try:
                leave_last_good(self._live.current, self._left)
            except SyncError as error:
                _log.warning("%s, so `status` will not work here while the settings are broken", error)
