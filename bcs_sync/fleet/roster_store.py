"""The roster in Redis. Watchers keep it up to date and every role reads it, so all agree on the clusters."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

import orjson
from redis import RedisError

from bcs_sync import private_folder
from bcs_sync.database.memory import ClusterMemory
from bcs_sync.errors import SyncError
from bcs_sync.fleet.providers import Answer
from bcs_sync.fleet.resolving import Fleet
from bcs_sync.fleet.roster import Roster
from bcs_sync.ledger import redis_client
from bcs_sync.ledger.deciding import DecisionLedger
from bcs_sync.ledger.servers import RedisServers
from bcs_sync.model.findings import Finding, from_json

_FORMAT = 2
_KEY = "bcs:roster"
_STAMP = "bcs:roster:stamp"  # its `changed_at`, which is cheaper to ask for than all of it
# Format 1 had three parts. A fleet with a private Redis also kept them in `state_dir`.
_FORMER_KEYS = ("bcs:roster:answers", "bcs:roster:more")
_FORMER_FILES = ("roster.json", "roster-answers.json", "roster-more.json")

_latest: dict[RedisServers, tuple[Any, Roster]] = {}


def stamp(servers: RedisServers) -> int:
    stored: Any = redis_client.connect(servers).get(_STAMP)
    return int(stored or 0)


def load(servers: RedisServers) -> Roster:
    return _read(redis_client.connect(servers))[0]


def latest(servers: RedisServers) -> Roster:
    """The same object until it changes. What Redis has lost stays in it."""
    last_stamp, last = _latest.get(servers, (None, Roster()))
    if (new_stamp := stamp(servers)) != last_stamp or not new_stamp:
        stored = load(servers)
        roster = stored if stored.is_whole else stored.merged(last, last.emptied_at)
        _latest[servers] = new_stamp, (last := last if roster == last else roster)
    return last


def update(servers: RedisServers, known: Roster, change: Callable[[Roster, int], Roster] | None = None) -> Roster:
    """Puts back whatever Redis lacks of `known`, and then makes the change, which gets Redis's time.

    `change` is called again if another process stores meanwhile.
    """

    def attempt(pipeline: Any) -> Roster:
        (stored, is_current), (seconds, microseconds) = _read(pipeline), pipeline.time()
        merged = stored.merged(known, now := seconds * 1000 + microseconds // 1000)
        now = max(now, stored.changed_at + 1)
        roster = change(merged, now) if change else merged
        if roster == stored and is_current:
            return roster
        memories = {
            name: each if each == (before := merged.memory_of(name)) else _changed(each, before, now)
            for name, each in roster.memories.items()
        }
        roster = replace(roster, memories=memories, changed_at=now)
        pipeline.multi()
        pipeline.mset({_KEY: _encode(roster), _STAMP: now})
        pipeline.delete(*_FORMER_KEYS)
        return roster

    client: Any = redis_client.connect(servers)
    updated: Roster = client.transaction(attempt, _KEY, value_from_callable=True)
    return updated


def _changed(memory: ClusterMemory, before: ClusterMemory, now: int) -> ClusterMemory:
    """Its time never runs backwards, although another Redis's clock may be behind."""
    return replace(memory, changed_at=max(now, before.changed_at + 1))


def _encode(roster: Roster) -> bytes:
    memories = {name: each.encode() for name, each in roster.memories.items()}
    return orjson.dumps(vars(roster) | {"memories": memories, "format": _FORMAT})


def _read(client: Any) -> tuple[Roster, bool]:
    """With False unless it is stored in today's format."""
    if not (content := client.get(_KEY)):
        return Roster(), False
    fields = orjson.loads(content)
    if (found := fields.pop("format")) == 1:
        return _from_format_1(content, *client.mget(_FORMER_KEYS)), False
    if found != _FORMAT:
        raise SyncError(Finding("roster-too-new", version=found))
    fields["memories"] = {name: ClusterMemory.decode(each) for name, each in fields["memories"].items()}
    fields["answers"] = {provider: Answer(**from_json(each)) for provider, each in fields["answers"].items()}
    return Roster(**fields), True


def require_no_former_watcher(fleet: Fleet) -> None:
    """Before a command acts. It would migrate the roster and the database, and so stop the earlier release's roles."""
    roster, is_current = Roster(), False
    with suppress(RedisError, SyncError):  # whoever needs Redis next says so
        roster, is_current = _read(redis_client.connect(fleet.redis_servers))
    for cluster in {*fleet.ids, *roster.memories} if roster.is_whole and not is_current else ():
        with suppress(RedisError):
            DecisionLedger(fleet.redis_servers, cluster).read_at()  # which such a watcher's ledger refuses


def in_former_files(state_dir: Path) -> Roster:
    with private_folder.naming_errors(state_dir):
        files = [state_dir / name for name in _FORMER_FILES]
        return _from_format_1(*(each.read_bytes() if each.exists() else None for each in files))


def close_former_files(state_dir: Path) -> None:
    """Once the database has their content. The first stays, with a format that keeps earlier releases out."""
    with private_folder.naming_errors(state_dir):
        first, *others = (state_dir / name for name in _FORMER_FILES)
        (draft := first.with_name("roster-draft.json")).write_bytes(orjson.dumps({"format": _FORMAT}))
        draft.replace(first)
        for each in others:
            each.unlink(missing_ok=True)


def _from_format_1(*parts: bytes | None) -> Roster:
    first, second, third = (orjson.loads(each or b"{}") for each in parts)
    if first.get("format") != 1:
        return Roster()
    kinds, memories = third.get("kinds", {}), {}
    for name in {*first["targets"], *kinds, *second.get("found_kinds", ())}:
        memory = ClusterMemory(
            written_to=kinds.get(name, {}),
            businesses=first["businesses"].get(name, []),
            tenant=second.get("tenants", {}).get(name),
            kept_kinds=third.get("kept_kinds", {}).get(name, []),
            found_kinds=second.get("found_kinds", {}).get(name, {}),
        )
        targets = ClusterMemory(written_to={target: [] for target in first["targets"].get(name, ())})
        memories[name] = targets.followed_by(memory)
    roster = Roster(memories, is_whole=True)
    for provider, answer in second.get("answers", {}).items():
        roster = roster.with_answer(provider, Answer(**answer))
    if (listed := first["listed"]) is not None:  # the first provider's clusters were stored as their businesses
        clusters = {name: {"biz_id": biz_id} for name, biz_id in listed.items()}
        roster = roster.with_answer("paas", Answer(clusters, first["error"], third.get("listed_at", 0)))
    return roster
