"""Keeps the roster in Redis: asks paas-cc on a thread, and puts back what Redis loses."""

import logging
import threading
from contextlib import suppress
from queue import SimpleQueue

from redis import RedisError

from bcs_sync import _roster
from bcs_sync._logs import Complaints
from bcs_sync.settings import Settings
from bcs_sync.settings._models import Paas

_complaints = Complaints(logging.getLogger(__name__))

_RETRY_SECONDS = 10


class RosterKeeper:
    def __init__(self, settings: Settings, stop: threading.Event) -> None:
        self._settings = settings
        self._answers: SimpleQueue[tuple[dict[str, int] | None, list[str]]] = SimpleQueue()
        self._is_unsaved = False
        self._roster = _roster.load_mirror(settings)
        self._applied = self._roster.apply(settings)
        self._in_file: _roster.Roster | None = None
        if settings.paas:
            threading.Thread(target=self._ask, args=(settings.paas, stop), daemon=True).start()

    def refresh(self) -> Settings:
        """The settings with the clusters that there are now."""
        stored = None
        with suppress(RedisError):  # the readers say what is wrong with Redis
            stored = _roster.load(self._settings)
        roster = self._roster if stored is None or self._is_unsaved else stored
        while not self._answers.empty():
            roster, self._is_unsaved = roster.with_answer(*self._answers.get()), True
        if roster != self._roster or self._in_file is None:
            self._roster = roster.remembering(self._settings)
            self._applied = self._roster.apply(self._settings)
        with suppress(RedisError):
            if self._roster != stored:
                _roster.save(self._settings, self._roster)
            self._is_unsaved = False
        if self._roster != self._in_file:
            _roster.save_mirror(self._settings, self._roster)
        self._in_file = self._roster
        return self._applied

    def _ask(self, paas: Paas, stop: threading.Event) -> None:
        while not stop.is_set():
            businesses, errors = _roster.ask_paas(paas)
            self._answers.put((businesses, errors))
            if errors:
                _complaints.report("paas-cc", f"{errors[0]}; no cluster is dropped meanwhile")
            else:
                _complaints.clear("paas-cc")
            stop.wait(min(paas.interval, _RETRY_SECONDS) if errors else paas.interval)
