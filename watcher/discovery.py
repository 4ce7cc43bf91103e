"""Keeps the roster in Redis: asks paas-cc on a thread, and puts back what Redis loses."""

import logging
import threading
import time
from dataclasses import replace
from queue import SimpleQueue
from typing import NamedTuple

from redis import RedisError

from bcs_sync.fleet import roster_store
from bcs_sync.fleet.roster_store import Roster
from bcs_sync.fleet.routes import Route
from bcs_sync.logs import LogOnce
from bcs_sync.settings import Settings
from bcs_sync.systems.paas.settings import Paas

_log_once = LogOnce(logging.getLogger(__name__))

_RETRY_SECONDS = 10


class _Answer(NamedTuple):
    businesses: dict[str, int] | None
    errors: list[str]
    asked_at: float  # on this process's monotonic clock


class RosterKeeper:
    def __init__(self, settings: Settings, stop: threading.Event) -> None:
        self._settings = settings
        self._answers: SimpleQueue[_Answer] = SimpleQueue()
        self._unsaved_answer: _Answer | None = None
        self._unsaved_kinds: list[tuple[str, str, list[str]]] = []
        self._roster = roster_store.load_mirror(settings)
        self._applied = self._roster.apply(settings)
        self._is_fresh = True
        if settings.paas:
            threading.Thread(target=self._ask, args=(settings.paas, stop), daemon=True).start()

    def remember(self, cluster: str, target: str, kind: str) -> None:
        """The target has records of this kind, from before the roster knew of kinds."""
        self._unsaved_kinds.append((cluster, self._settings.variant_of(target), [kind]))

    def refresh(self) -> Settings:
        """The settings with the clusters that there are now."""
        while not self._answers.empty():
            self._unsaved_answer = self._answers.get()
        try:
            roster = roster_store.update(self._settings, self._merged)
        except RedisError:  # the readers say what is wrong with Redis
            return self._applied
        self._unsaved_answer, self._unsaved_kinds = None, []
        if roster != self._roster or self._is_fresh:
            self._roster, self._applied, self._is_fresh = roster, roster.apply(self._settings), False
            roster_store.save_mirror(self._settings, roster)
        return self._applied

    def _merged(self, stored: Roster | None, now: int) -> Roster:
        # A Redis that was restored holds an older roster than ours.
        roster = stored if stored and stored.changed_at >= self._roster.changed_at else self._roster
        if roster.listed_at < self._roster.listed_at:
            roster = replace(roster, listed=self._roster.listed, listed_at=self._roster.listed_at)
        if answer := self._unsaved_answer:
            asked_at = now - round((time.monotonic() - answer.asked_at) * 1000)
            roster = roster.with_answer(answer.businesses, answer.errors, asked_at=asked_at)
        if roster == self._roster and not (self._is_fresh or self._unsaved_kinds):
            return roster
        synced = [
            (cluster.id, self._settings.variant_of(target), Route(self._settings, cluster, target).kinds)
            for cluster, target in roster.apply(self._settings).select()
            if not cluster.dry_run
        ]
        return roster.remembering(self._settings).with_kinds([*synced, *self._unsaved_kinds])

    def _ask(self, paas: Paas, stop: threading.Event) -> None:
        while not stop.is_set():
            asked_at = time.monotonic()
            businesses, errors = roster_store.ask_paas(paas)
            self._answers.put(_Answer(businesses, errors, asked_at))
            if errors:
                _log_once.report("paas-cc", f"{errors[0]}; no cluster is dropped meanwhile")
            else:
                _log_once.clear("paas-cc")
            stop.wait(min(paas.interval, _RETRY_SECONDS) if errors else paas.interval)
