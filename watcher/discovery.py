"""Keeps the roster in Redis: asks each provider on a thread, and puts back what Redis loses."""

import logging
import threading
import time
from collections.abc import Callable, Mapping
from dataclasses import replace
from queue import SimpleQueue
from typing import NamedTuple

from redis import RedisError

from bcs_sync.api import ProviderTable
from bcs_sync.fleet import providers, roster_store
from bcs_sync.fleet.live import fleet_of
from bcs_sync.fleet.providers import Answer
from bcs_sync.fleet.resolving import Fleet, title_of
from bcs_sync.fleet.roster import Roster
from bcs_sync.logs import LogOnce
from bcs_sync.settings import Settings

_log_once = LogOnce(logging.getLogger(__name__))

_RETRY_SECONDS = 10


class _Reply(NamedTuple):
    provider: str
    answer: Answer
    asked_at: float  # on this process's monotonic clock


class RosterKeeper:
    def __init__(self, latest: Callable[[], Settings]) -> None:
        self._latest = latest
        self._settings = settings = latest()
        # By provider: the table with which a thread asks it, and what stops that thread.
        self._askers: dict[str, tuple[ProviderTable, threading.Event]] = {}
        self._replies: SimpleQueue[_Reply] = SimpleQueue()
        self._unsaved_replies: dict[str, _Reply] = {}
        self._unsaved_kinds: list[tuple[str, str, list[str]]] = []
        self._unsaved_finds: dict[str, Mapping[str, str]] = {}
        self._roster = roster_store.load_mirror(settings)
        self.fleet = fleet_of(settings, self._roster)
        self._has_new_settings = True
        self._follow_providers()

    @property
    def roster(self) -> Roster:
        return self._roster

    def remember(self, cluster: str, target: str, kind: str) -> None:
        """The target has records of this kind, from before the roster knew of kinds."""
        self._unsaved_kinds.append((cluster, self.fleet.installation.variant_of(target), [kind]))

    def add_found_kinds(self, cluster: str, kinds: Mapping[str, str]) -> None:
        self._unsaved_finds[cluster] = kinds

    def refresh(self) -> Fleet:
        if (settings := self._latest()) is not self._settings:
            self._settings, self._has_new_settings = settings, True
            self._follow_providers()
        while not self._replies.empty():
            reply = self._replies.get()
            self._unsaved_replies[reply.provider] = reply
        try:
            roster = roster_store.update(self._settings, self._merged)
        except RedisError:  # the readers say what is wrong with Redis
            return self.fleet
        self._unsaved_replies, self._unsaved_kinds, self._unsaved_finds = {}, [], {}
        if roster != self._roster or self._has_new_settings:
            self._roster, self.fleet = roster, fleet_of(self._settings, roster)
            self._has_new_settings = False
            roster_store.save_mirror(self._settings, roster)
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

    def _merged(self, stored: Roster | None, now: int) -> Roster:
        # A Redis that was restored holds an older roster than ours.
        roster = stored if stored and stored.changed_at >= self._roster.changed_at else self._roster
        for provider, answer in self._roster.answers.items():
            if (theirs := roster.answer_of(provider)).asked_at < answer.asked_at:
                roster = replace(roster, answers=roster.answers | {provider: answer})
            elif answer.deleted is not None and theirs != answer:
                # Another watcher may have begun anew on an emptied Redis, from a list that lacks some.
                roster = replace(roster, answers=roster.answers | {provider: answer.followed_by(theirs)})
        for provider, answer, asked_at in self._unsaved_replies.values():
            age = round((time.monotonic() - asked_at) * 1000)
            roster = roster.with_answer(provider, replace(answer, asked_at=now - age))
        for name, kinds in self._unsaved_finds.items():
            roster = roster.with_found_kinds(name, kinds)
        if roster == self._roster and not (self._has_new_settings or self._unsaved_kinds):
            return roster
        fleet = fleet_of(self._settings, roster)
        synced = [(each.cluster.id, each.variant, each.kinds) for each in fleet.select() if not each.cluster.dry_run]
        return roster.remembering(fleet).with_kinds([*synced, *self._unsaved_kinds])

    def _ask(self, provider: str, table: ProviderTable, stop: threading.Event) -> None:
        title = title_of(provider)
        while not stop.is_set():
            asked_at = time.monotonic()
            answer = providers.ask(provider, table, self._roster.answer_of(provider))
            if stop.is_set():
                return
            self._replies.put(_Reply(provider, answer, asked_at))
            if answer.error:
                _log_once.report(title, f"{answer.error}; no cluster is dropped meanwhile")
            else:
                _log_once.clear(title)
            stop.wait(min(table.interval, _RETRY_SECONDS) if answer.error else table.interval)
