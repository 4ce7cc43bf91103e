"""Takes the history from the clusters' queues to the database. One worker of the control pool does it at a time."""

import logging
import socket
import time
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import replace

from redis import RedisError

from bcs_sync.database import recorder_state
from bcs_sync.database.connection import identity, transaction
from bcs_sync.database.probing import look_for_damage, probe
from bcs_sync.database.recorder_state import RecorderState
from bcs_sync.database.spec import DatabaseUnavailable, NoDatabaseYet
from bcs_sync.errors import SyncError
from bcs_sync.history.batches import Batch
from bcs_sync.history.expiry import expire_some
from bcs_sync.history.recording import record
from bcs_sync.ledger import clock, redis_client
from bcs_sync.ledger.history import HistoryQueue, Waiting
from bcs_sync.logs import LogOnce, describe_fault
from bcs_sync.settings import Settings
from bcs_sync.settings.history import History
from workers.decisions import keep_now

_log_once = LogOnce(logging.getLogger(__name__))

_BYTES_PER_TRANSACTION = 64 * 1024
_TRANSACTION_SECONDS = 20
_EXPIRY_SECONDS = 600
_COMPARING_SECONDS = 20
_PROBE_SECONDS = 5
# A look for damage takes at most this long, and the next waits for this many times as long as it took.
_DAMAGE_SECONDS, _DAMAGE_PAUSES = 2, 500


class Recorder:
    def __init__(self) -> None:
        self._expired_at = self._compare_at = self._probe_at = self._look_for_damage_at = 0.0
        self._expired_under: History | None = None

    def work(self, settings: Settings, clusters: Iterable[str]) -> bool:
        """One round through the clusters. True if more is waiting."""
        try:
            has_more = self._drain(settings, clusters)
            has_more |= not self._expire(settings)
            self._probe(settings)
        except RedisError:
            raise
        except Exception as fault:
            error = str(fault) if isinstance(fault, DatabaseUnavailable) else f"it raised {describe_fault(fault)}"
        else:
            return has_more
        self._probe_at = 0
        _log_once.report("history", f"not recorded: {error}")
        client = redis_client.connect(settings.redis_servers)
        recorder_state.save(client, replace(recorder_state.load(client), error=error))
        return False

    def stand_by(self, settings: Settings) -> None:
        """Says now if taking over would split the history. Containers that share a volume have one file."""
        if not settings.database.file or time.monotonic() < self._compare_at:
            return
        self._compare_at = time.monotonic() + _COMPARING_SECONDS
        state = recorder_state.load(client := redis_client.connect(settings.redis_servers))
        if _is_on_another_host(state):
            with suppress(NoDatabaseYet), transaction(settings.database, read_only=True) as connection:
                if identity(connection) == state.database:
                    return
            recorder_state.note_other_file(client, _place(settings), 3 * _COMPARING_SECONDS)

    def _drain(self, settings: Settings, clusters: Iterable[str]) -> bool:
        taken: dict[str, Waiting] = {}
        size, has_more = 0, False
        for cluster in clusters:
            try:
                waiting = _waiting(settings, cluster)
            except DatabaseUnavailable:
                raise
            except (RedisError, SyncError):
                continue  # `status` says why its ledger cannot be read
            if waiting.batches:
                taken[cluster] = waiting
                size += sum(len(content) for *_, content in waiting.batches)
            if size >= _BYTES_PER_TRANSACTION:
                _store(settings, taken)
                taken, size, has_more = {}, 0, True
        if taken:
            _store(settings, taken)
        return has_more

    def _expire(self, settings: Settings) -> bool:
        if settings.history == self._expired_under and time.monotonic() < self._expired_at + _EXPIRY_SECONDS:
            return True
        with transaction(settings.database, timeout=_TRANSACTION_SECONDS) as connection:
            is_done = expire_some(connection, clock.now(settings.redis_servers) - settings.history.keep_days * 86_400)
        if is_done:
            self._expired_at, self._expired_under = time.monotonic(), settings.history
        return is_done

    def _probe(self, settings: Settings) -> None:
        """So that a quiet fleet notices too. Only a round that gets this far ends an error."""
        if time.monotonic() < self._probe_at:
            return
        database = probe(settings.database)
        if (began := time.monotonic()) >= self._look_for_damage_at:
            look_for_damage(settings.database, seconds=_DAMAGE_SECONDS)
            self._look_for_damage_at = began + _DAMAGE_PAUSES * (time.monotonic() - began)
        self._probe_at = time.monotonic() + _PROBE_SECONDS
        _log_once.clear("history")
        _note_working(settings, database)


def _waiting(settings: Settings, cluster: str) -> Waiting:
    """An emptied ledger trusts whoever answers first. Restoring its decisions drops what another cluster said."""
    queue = HistoryQueue(settings.redis_servers, cluster)
    waiting = queue.peek(_BYTES_PER_TRANSACTION)
    if waiting.batches and waiting.is_in_doubt:
        keep_now(settings.redis_servers, settings.database, cluster)
        waiting = queue.peek(_BYTES_PER_TRANSACTION)
    return waiting._replace(batches=[]) if waiting.is_in_doubt else waiting


def _store(settings: Settings, taken: dict[str, Waiting]) -> None:
    batches = {cluster: [Batch(*each) for each in waiting.batches] for cluster, waiting in taken.items()}
    with transaction(settings.database, timeout=_TRANSACTION_SECONDS) as connection:
        broken = record(connection, batches)
    for cluster, waiting in taken.items():
        with suppress(RedisError, SyncError):  # the batches then come again, and are known
            HistoryQueue(settings.redis_servers, cluster).drop(waiting, unwanted_run=broken.get(cluster))


def _note_working(settings: Settings, database: str) -> None:
    """For `status`, with which database it is."""
    state = recorder_state.load(client := redis_client.connect(settings.redis_servers))
    if state.database not in ("", database):
        state = replace(state, former_place=state.place, moved_at=clock.now(settings.redis_servers))
    host = socket.gethostname() if settings.database.file else ""
    recorder_state.save(client, replace(state, error="", database=database, place=_place(settings), host=host))


def _is_on_another_host(state: RecorderState) -> bool:
    return state.host not in ("", socket.gethostname())


def _place(settings: Settings) -> str:
    return settings.database.name + (f" on {socket.gethostname()}" if settings.database.file else "")
