"""Keeps the roster in Redis: asks each provider on a thread, and puts back what Redis loses."""

import logging
import threading
import time
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from dataclasses import replace
from queue import SimpleQueue
from typing import NamedTuple

from redis import RedisError

from bcs_sync.api import ProviderTable
from bcs_sync.database.memory import ClusterMemory
from bcs_sync.errors import SyncError
from bcs_sync.fleet import providers
from bcs_sync.fleet.providers import Answer
from bcs_sync.fleet.resolving import Fleet, title_of
from bcs_sync.fleet.roster import Roster, fleet_of, roster_stamp, update_roster
from bcs_sync.ledger.moving import LedgerMove
from bcs_sync.logs import LogOnce
from bcs_sync.settings.whole import Settings

_log_once = LogOnce(logging.getLogger(__name__))

_RETRY_SECONDS = 10
# By then no write is on its way any more, and a returning cluster would be listed afresh anyway.
_SEEN_LEAVING_SECONDS = 40
# A cluster that this process never had may be that of a watcher with other settings, which is down for a while.
_FOUND_ABSENT_SECONDS = 3600
_FREEING_SECONDS = 5


class _Reply(NamedTuple):
    provider: str
    answer: Answer
    asked_at: float  # on this process's monotonic clock


class RosterWriter:
    def __init__(self, latest: Callable[[], Settings]) -> None:
        self._latest = latest
        self._settings = settings = latest()
        # By provider: the table with which a thread asks it, and what stops that thread.
        self._askers: dict[str, tuple[ProviderTable, threading.Event]] = {}
        self._replies: SimpleQueue[_Reply] = SimpleQueue()
        self._unsaved_replies: dict[str, _Reply] = {}
        self._unsaved_finds: dict[str, ClusterMemory] = {}
        self.roster = Roster()
        self.fleet = fleet_of(settings, self.roster)
        self._has_new_settings = True
        self._follow_providers()

    def add_found_kinds(self, cluster: str, kinds: Mapping[str, str]) -> None:
        self._unsaved_finds[cluster] = ClusterMemory(found_kinds=dict(kinds))

    def refresh(self) -> Fleet:
        if (settings := self._latest()) is not self._settings:
            self._settings, self._has_new_settings = settings, True
            self._follow_providers()
        while not self._replies.empty():
            reply = self._replies.get()
            self._unsaved_replies[reply.provider] = reply
        servers, has_news = self._settings.redis_servers, self._unsaved_replies or self._unsaved_finds
        try:
            if not (has_news or self._has_new_settings) and roster_stamp(servers) == self.roster.changed_at:
                return self.fleet
            roster = update_roster(servers, self.roster, self._with_news)
        except RedisError:  # the readers say what is wrong with Redis
            return self.fleet
        self._unsaved_replies, self._unsaved_finds = {}, {}
        if roster != self.roster or self._has_new_settings:
            self.roster, self.fleet = roster, fleet_of(self._settings, roster)
            self._has_new_settings = False
        return self.fleet

    def close(self) -> None:
        for _, stop in self._askers.values():
            stop.set()

    def _follow_providers(self) -> None:
        """One whose table has changed is asked again at once. Its last answer stays in force until then."""
        wanted = self._settings.providers
        for provider, (table, stop) in list(self._askers.items()):
            if wanted.get(provider) != table:
                stop.set()
                del self._askers[provider]
        for provider in wanted.keys() - self._askers.keys():
            asker = self._askers[provider] = wanted[provider], threading.Event()
            threading.Thread(target=self._ask, args=(provider, *asker), daemon=True).start()

    def _with_news(self, roster: Roster, now: int) -> Roster:
        for provider, answer, asked_at in self._unsaved_replies.values():
            age = round((time.monotonic() - asked_at) * 1000)
            roster = roster.with_answer(provider, replace(answer, asked_at=now - age))
        roster = roster.adding(self._unsaved_finds)
        if roster == self.roster and not self._has_new_settings:
            return roster
        return roster.remembering(fleet_of(self._settings, roster).routes.values())

    def _ask(self, provider: str, table: ProviderTable, stop: threading.Event) -> None:
        title = title_of(provider)
        while not stop.is_set():
            asked_at = time.monotonic()
            answer = providers.ask(provider, table, self.roster.answer_of(provider))
            if stop.is_set():
                return
            self._replies.put(_Reply(provider, answer, asked_at))
            if answer.error:
                _log_once.report(title, f"{answer.error}; no cluster is dropped meanwhile")
            else:
                _log_once.clear(title)
            stop.wait(min(table.interval, _RETRY_SECONDS) if answer.error else table.interval)


class Departures:
    """Frees the ledger of clusters that have left. Their records stay, and so do their memories."""

    def __init__(self) -> None:
        self._seen_leaving: set[str] = set()
        self._freed: set[str] = set()
        self._due = 0.0

    def free(self, fleet: Fleet, roster: Roster, *, just_left: Iterable[str] = ()) -> None:
        self._seen_leaving.update(just_left)
        if time.monotonic() < self._due:
            return
        self._due = time.monotonic() + _FREEING_SECONDS
        present = set(fleet.ids)
        self._freed -= present
        for cluster in (self._seen_leaving | roster.with_records()) - present - self._freed:
            patience = _SEEN_LEAVING_SECONDS if cluster in self._seen_leaving else _FOUND_ABSENT_SECONDS
            with suppress(RedisError, SyncError):
                if LedgerMove(fleet.redis_servers, cluster).free(unwatched_for=patience):
                    self._freed.add(cluster)
                    self._seen_leaving.discard(cluster)
