"""Keeps the clusters' memories in the database, and gives them back to a Redis that has lost them.

The recorder does that each second. A plan and an operator's action cannot wait so long, and take the same step
themselves. Where the fleet's database is out of their reach, they ask the recorder for it.
Any thread may use a store. It loads SQLAlchemy only once it needs the database.
"""

import logging
import threading
import time
from collections.abc import Callable, Collection
from contextlib import suppress
from dataclasses import replace
from functools import cache
from typing import Any

from redis import RedisError

from bcs_sync.api.errors import TargetError
from bcs_sync.audit import queue
from bcs_sync.audit.entries import Entry
from bcs_sync.database import recorder_state
from bcs_sync.database.memory import BLANK, ClusterMemory
from bcs_sync.database.recorder_state import REQUESTS, UNSAVED, RecorderState, SecondDatabase, ask_recorder
from bcs_sync.database.spec import DatabaseSpec, DatabaseUnavailable
from bcs_sync.errors import SyncError
from bcs_sync.fleet.roster import (
    Roster,
    close_former_files,
    in_former_files,
    latest_roster,
    load_roster,
    roster_stamp,
    update_roster,
)
from bcs_sync.fleet.routes import Installation, Route, with_kept_variant
from bcs_sync.ledger import clock, redis_client
from bcs_sync.ledger.deciding import DecisionLedger
from bcs_sync.ledger.servers import RedisServers
from bcs_sync.logs import LogOnce
from bcs_sync.model.findings import Finding, Text, text_of
from bcs_sync.settings.plugins import TARGETS

_log = logging.getLogger(__name__)
_log_once = LogOnce(_log)

# After a failure, plans leave the database alone for so long, or each of many clusters would wait for it.
_RETRY_SECONDS = 15
_RECORDER_SECONDS = 5


def memory_store(installation: Installation) -> "ClusterMemoryStore":
    """This process's."""
    return _store(installation.redis_servers, installation.database)


@cache
def _store(servers: RedisServers, database: DatabaseSpec) -> "ClusterMemoryStore":
    return ClusterMemoryStore(servers, database)


class ClusterMemoryStore:
    def __init__(self, servers: RedisServers, database: DatabaseSpec) -> None:
        self._servers, self._database = servers, database
        self._saved = "", 0  # the database's identity, and the stamp of the last roster that it was given
        self._recorder = RecorderState()  # the last that named a database, since Redis may lose that too
        self._retry_at = 0.0
        # The database takes one writer at a time. Many busy threads would each wait for it longer than they may.
        self._turn = threading.Condition()
        self._waiting: dict[int, Collection[str]] = {}  # by thread: the clusters that it wants recalled
        self.error: Text = ""  # why `recall` last failed

    def last_known(self) -> Roster:
        """For a command that needs no running fleet, and asks the providers itself. It changes nothing."""
        roster = Roster()
        with suppress(RedisError, SyncError):
            roster = replace(load_roster(self._servers), answers={})
        if roster.is_whole:
            return roster
        known = self._in_former_files()
        with suppress(DatabaseUnavailable):
            known = Roster(self._load(None)[1], is_whole=True).merged(known, 0)
        return roster.merged(known, round(clock.estimate() * 1000))

    def decisions_of(self, cluster: str) -> ClusterMemory:
        """As the database has them."""
        return self._load([cluster])[1].get(cluster, BLANK)

    def recall(self, clusters: Collection[str] = ()) -> None:
        """Before anything relies on the roster, or on these clusters' decisions. The database may be away."""
        self._waiting[own := threading.get_ident()] = clusters
        with self._turn:
            if self._waiting.pop(own, None) is None:
                return  # the thread before has done it
            try:
                if time.monotonic() < self._retry_at:
                    ask_recorder(redis_client.connect(self._servers), clusters)
                else:
                    self._save_with_waiting(clusters)
                    _log_once.clear("memory")
            except DatabaseUnavailable as error:
                self.error, self._retry_at = text_of(error), time.monotonic() + _RETRY_SECONDS
                _log_once.report("memory", f"{error}; meanwhile pauses, holds and identities are only in Redis")

    def recall_decisions(self, cluster: str) -> bool:
        """False if the database may have some that the ledger lacks."""
        self.recall([cluster])
        return DecisionLedger(self._servers, cluster).read_at() > 0

    def remember(self, route: Route) -> bool:
        """Before the first write, which must not wait for the watcher to do it. Call `recall` first.

        False if the route was resolved before the roster came back, and leads to the wrong variant.
        """
        roster = latest_roster(self._servers)
        if roster.may_lack_variant(route):
            raise TargetError(Finding("api-unknown", target=route.name, error=self.error))
        written = {variant for memory in roster.memories.values() for variant in memory.written_to}
        if route.table and with_kept_variant(route.name, route.table, written) != route.table:
            return False
        if not route.kinds.issubset(roster.memory_of(route.cluster.id).written_to.get(route.variant, ())):
            update_roster(self._servers, roster, lambda stored, _: stored.remembering([route]))
            self.recall()
        return True

    def confirm(self, entries: Collection[Entry], clusters: Collection[str] = ()) -> Finding | None:
        """Makes an action outlast Redis: its audit entries, and these clusters' decisions. Or says why it may not."""
        from bcs_sync.audit import recorder

        try:
            queue.add(self._servers, entries)
            if self._save(clusters):
                recorder.deliver(self._servers, self._database, entries)
            return None
        except DatabaseUnavailable as error:
            return Finding("only-in-redis", error=text_of(error))
        except RedisError as error:
            cause: Text = redis_client.describe_error(self._servers, error)
        except SyncError as error:
            cause = text_of(error)
        try:
            recorder.store(self._database, entries)
        except DatabaseUnavailable as error:
            for entry in entries:
                _log.error("neither Redis nor the database takes this audit entry: %s", entry.encode())
            return Finding("not-audited", error=text_of(error))
        return Finding("only-in-redis", error=cause) if clusters else None

    def retire(self, cluster: str, change: Callable[[ClusterMemory, int], ClusterMemory]) -> None:
        """`change` also gets the time. `confirm` then saves it, unless Redis is away and this has done so."""
        from bcs_sync.database import memories

        def changed(roster: Roster, now: int) -> Roster:
            memory = roster.memory_of(cluster)
            return roster.with_memory(cluster, change(memory, max(now, memory.changed_at + 1)))

        known = Roster(self.last_known().memories)
        try:
            update_roster(self._servers, known, changed)
        except (RedisError, SyncError):
            memories.save(self._database, changed(known, round(clock.estimate() * 1000)).memories)

    def refusal(self) -> Finding | None:
        """Why this process may not use its database, if the fleet has another."""
        return self._refusal(self._load([])[0])

    def serve(self) -> None:
        """The recorder's round. Raises DatabaseUnavailable."""
        from bcs_sync.audit import recorder

        client: Any = redis_client.connect(self._servers)
        asked, served = (int(each or 0) for each in client.hmget(REQUESTS, "asked", "served"))
        if asked != served or roster_stamp(self._servers) != self._saved[1]:
            if clusters := [each.decode() for each in client.smembers(UNSAVED)]:
                client.srem(UNSAVED, *clusters)  # first, since a request that comes meanwhile must stay
            self.exchange(clusters)
        recorder.deliver(self._servers, self._database)
        if asked != served:
            client.hset(REQUESTS, "served", asked)

    def exchange(self, clusters: Collection[str]) -> list[Exception]:
        """Gives each of Redis and the database what only the other has: of the roster, and of these clusters' ledgers.

        If the database fails, the recorder does it once it can. A ledger that fails harms only its own cluster, so its
        error is returned.
        """
        try:
            return self._exchange(clusters)
        except DatabaseUnavailable:
            ask_recorder(redis_client.connect(self._servers), clusters)
            raise

    def _save_with_waiting(self, clusters: Collection[str]) -> None:
        """One exchange serves all threads that wait. If that fails for any cluster, each makes its own."""
        others = self._waiting.copy()
        with suppress(SecondDatabase):
            if others and not self.exchange(set(clusters).union(*others.values())):
                for thread in others:
                    del self._waiting[thread]
                return
        self._save(clusters)

    def _save(self, clusters: Collection[str]) -> bool:
        """False if it was the recorder that did it."""
        with self._turn:
            try:
                if errors := self.exchange(clusters):
                    raise errors[0]
                return True
            except SecondDatabase:
                client: Any = redis_client.connect(self._servers)
                number, deadline = ask_recorder(client, clusters), time.monotonic() + _RECORDER_SECONDS
                while int(client.hget(REQUESTS, "served") or 0) < number:
                    if time.monotonic() > deadline:
                        raise
                    self._turn.wait(0.05)  # others may ask meanwhile
                return False

    def _exchange(self, clusters: Collection[str]) -> list[Exception]:
        from bcs_sync.database import memories

        errors: list[Exception] = []
        ledgers, last_read_at = {each: DecisionLedger(self._servers, each, TARGETS.names) for each in clusters}, {}
        for cluster, ledger in ledgers.items():
            try:
                last_read_at[cluster] = ledger.read_at()
            except (RedisError, SyncError) as error:
                errors.append(error)
        identity, stored = self._load(clusters)
        if refusal := self._refusal(identity):
            raise SecondDatabase(refusal)
        current, files, stamp = dict(stored), Roster(), roster_stamp(self._servers)
        if not stamp or (identity, stamp) != self._saved:
            stored, files = self._load(None)[1], self._in_former_files()
            roster = update_roster(self._servers, Roster(stored, is_whole=True).merged(files, 0))
            current = {name: each.merged(stored.get(name, BLANK)) for name, each in roster.memories.items()}
            stamp = roster.changed_at
        for cluster, read_at in last_read_at.items():
            try:
                memory = current.get(cluster, BLANK)
                current[cluster] = ledgers[cluster].exchange(memory, identity, last_read_at=read_at)
            except (RedisError, SyncError) as error:
                errors.append(error)
        if changed := {name: each for name, each in current.items() if each.differs_from(stored.get(name, BLANK))}:
            memories.save(self._database, changed)
        if files.is_whole:
            close_former_files(self._database.state_dir)
        self._saved = identity, stamp
        return errors

    def _load(self, clusters: Collection[str] | None) -> tuple[str, dict[str, ClusterMemory]]:
        with suppress(OSError):  # which loading then names
            if (file := self._database.file) and not file.exists():
                return "", {}  # which spares a command the loading of SQLAlchemy
        from bcs_sync.database import memories

        return memories.load(self._database, clusters)

    def _refusal(self, identity: str) -> Finding | None:
        if (state := recorder_state.load(redis_client.connect(self._servers))).identity:
            self._recorder = state
        return self._recorder.refusal(self._database, identity)

    def _in_former_files(self) -> Roster:
        return in_former_files(self._database.state_dir) if self._servers.is_private else Roster()
