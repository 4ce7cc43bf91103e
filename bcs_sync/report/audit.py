"""The audit log as data, with the entries that have not reached the database yet."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from contextlib import suppress
from difflib import get_close_matches
from itertools import groupby
from operator import itemgetter
from typing import Any, NamedTuple

from redis import RedisError

from bcs_sync.audit import queue
from bcs_sync.audit.entries import Entry, Query
from bcs_sync.audit.queries import find
from bcs_sync.database import recorder_state
from bcs_sync.database.connection import identity, transaction
from bcs_sync.database.spec import DatabaseUnavailable, NoDatabaseYet
from bcs_sync.database.tables import storable
from bcs_sync.errors import SyncError
from bcs_sync.fleet.resolving import Fleet
from bcs_sync.ledger import clock, redis_client
from bcs_sync.logs import iso_time
from bcs_sync.model.cluster_patterns import matches, parts_of
from bcs_sync.model.words import some_of

_ALIKE_LISTED_AT_MOST = 10


class AuditLog(NamedTuple):
    entries: list[dict[str, Any]]  # as JSON, the oldest first
    errors: list[str]  # why some may be missing


def read_audit(fleet: Fleet, query: Query) -> AuditLog:
    # In the order in which an entry travels, so that none slips through.
    entries, errors = [], []
    try:
        entries += queue.waiting(fleet.redis_servers)
    except RedisError as error:
        if not fleet.redis_servers.is_private:  # a private one that has stopped holds nothing
            errors.append(
                f"the newest entries may be missing: {redis_client.describe_error(fleet.redis_servers, error)}"
            )
    except SyncError:
        pass  # no private one was ever started
    entries += queue.left_in_files(fleet.settings.state_dir).values()
    try:
        entries += find(fleet.installation.database, query)
        errors += _entries_elsewhere(fleet, query)
    except NoDatabaseYet as error:
        place = ""
        with suppress(RedisError, SyncError):
            place = recorder_state.load(redis_client.connect(fleet.redis_servers)).place
        if place:
            errors.append(f"{error}, but the fleet has stored entries in {place}; ask there, or set history.url")
        elif not entries:
            errors.append(f"there is no audit log: {error}. It begins once the control pool runs")
    except DatabaseUnavailable as error:
        errors.append(f"only the entries that wait are shown, since {error}")
    found = sorted({each.id: each for each in entries if query.matches(each)}.values(), key=lambda e: (e.time, e.id))
    newest = found if query.last is None else found[max(len(found) - query.last, 0) :]
    return AuditLog([_as_json(each) for each in newest], errors)


def _entries_elsewhere(fleet: Fleet, query: Query) -> Iterator[str]:
    with transaction(fleet.installation.database, read_only=True) as connection:
        database = identity(connection)
    with suppress(RedisError, SyncError):
        recorder = recorder_state.load(redis_client.connect(fleet.redis_servers))
        if refusal := recorder.refusal(fleet.installation.database, database):
            yield str(refusal)
        elif (move := recorder.recent_move(clock.now(fleet.redis_servers))) and (query.since or 0) < recorder.moved_at:
            yield f"earlier entries may be missing, since {move}"


def alike_as_one(entries: list[dict[str, Any]]) -> list[dict[str, Any]]:
    """One request has an entry for each cluster. Many with the same outcome become their first, which names them."""
    shown = []
    for _, run in groupby(entries, key=itemgetter("action", "actor", "origin", "reason")):
        alike, seen = defaultdict(list), Counter[tuple[str, str]]()
        for entry in run:
            seen[pair := (entry["cluster"], entry["target"])] += 1  # a second entry is of a second request
            alike[seen[pair], entry["target"], repr(entry["details"])].append(entry)
        for group in alike.values():
            if len(group) > _ALIKE_LISTED_AT_MOST:
                shown.append(group[0] | {"cluster": some_of(sorted(each["cluster"] or "all" for each in group), 1)})
            else:
                shown += group
    return sorted(shown, key=itemgetter("time"))


def unknown_names(fleet: Fleet, query: Query, entries: list[dict[str, Any]]) -> Iterator[str]:
    """No error, since a cluster may have been discovered or retired. But a slip must not look like an empty log."""
    clusters, targets = fleet.ids, fleet.installation.pausable
    asked = [("cluster", part, clusters) for part in parts_of(query.cluster or "")]
    for field, name, known in (*asked, ("target", query.target, targets)):
        named = {each.lower() for each in (*known, *(entry[field] for entry in entries)) if each}
        if name and not (any(matches(name, each) for each in named) if field == "cluster" else name.lower() in named):
            hint = f"; did you mean {close[0]}?" if (close := get_close_matches(name, known, n=1)) else ""
            yield f"neither the settings nor these entries name the {field} {name!r}{hint}"


def _as_json(entry: Entry) -> dict[str, Any]:
    """It reads the same before and after it is stored."""
    fields = {name: storable(value) if isinstance(value, str) else value for name, value in vars(entry).items()}
    return fields | {"time": iso_time(entry.time)}
