"""The roster: what the providers have answered, and each cluster's memory but for its decisions.

Watchers keep it up to date in Redis, and every role resolves its Fleet from it, so all agree on the clusters.
"""

import threading
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, NamedTuple

import orjson
from redis import RedisError

from bcs_sync import private_folder
from bcs_sync.database.memory import BLANK, ClusterMemory
from bcs_sync.errors import SyncError
from bcs_sync.fleet.providers import Answer
from bcs_sync.fleet.resolving import Fleet, Listings, resolve
from bcs_sync.fleet.routes import Route
from bcs_sync.ledger import redis_client
from bcs_sync.ledger.deciding import DecisionLedger
from bcs_sync.ledger.servers import RedisServers
from bcs_sync.model.findings import Finding, from_json
from bcs_sync.settings.plugins import TARGETS
from bcs_sync.settings.whole import Settings


@dataclass(frozen=True)
class Roster:
    memories: dict[str, ClusterMemory] = field(default_factory=dict)
    # By provider. What one that reports deletions has listed is in the memories instead.
    answers: dict[str, Answer] = field(default_factory=dict)
    is_whole: bool = False  # it has all that the database has
    # Redis's milliseconds.
    changed_at: int = 0
    emptied_at: int = 0  # when Redis was last found without it

    def memory_of(self, cluster: str) -> ClusterMemory:
        return self.memories.get(cluster, BLANK)

    def answer_of(self, provider: str) -> Answer:
        answer = self.answers.get(provider, Answer())
        if answer.clusters is not None and answer.deleted is None:
            return answer
        known = {name: each.listed[provider] for name, each in self.memories.items() if provider in each.listed}
        if not known:
            return answer
        listed = {name: keys for name, keys in known.items() if keys is not None}
        return replace(answer, clusters=listed or answer.clusters, deleted=sorted(known.keys() - listed.keys()))

    def listings(self) -> Listings:
        providers = {*self.answers, *(provider for each in self.memories.values() for provider in each.listed)}
        return {each: clusters for each in providers if (clusters := self.answer_of(each).clusters) is not None}

    def with_records(self) -> set[str]:
        return {name for name, each in self.memories.items() if each.targets}

    def departed(self, fleet: Fleet) -> list[str]:
        return [] if fleet.unlisted else sorted(self.with_records() - set(fleet.ids))

    def may_lack_variant(self, route: Route) -> bool:
        """The settings leave the target's variant to what the fleet has written before, and that is not known."""
        spec, table = TARGETS.load(route.name), route.table
        if self.is_whole or not (table and spec.keep_variant):
            return False
        return any(spec.keep_variant(table, {variant}) != table for variant in spec.variants)

    def with_answer(self, provider: str, answer: Answer) -> "Roster":
        """After any error no cluster leaves, since it may be among those that could not be read."""
        last, roster = self.answers.get(provider, Answer()), self
        if answer.asked_at < last.asked_at:
            return self  # another watcher has asked since
        if (clusters := answer.clusters) is None:
            answer = replace(last, error=answer.error)
        elif answer.deleted is not None:
            listed = dict.fromkeys(answer.deleted) | clusters
            roster = self.adding({name: ClusterMemory(listed={provider: keys}) for name, keys in listed.items()})
            answer = replace(answer, clusters={}, deleted=[])
        elif answer.error:
            answer = replace(answer, clusters=(last.clusters or {}) | clusters)
        return replace(roster, answers=self.answers | {provider: answer})

    def remembering(self, routes: Iterable[Route]) -> "Roster":
        """With the targets, kinds and businesses that are written now."""
        memories = dict(self.memories)
        for route in routes:
            if (cluster := route.cluster).dry_run or self.may_lack_variant(route):
                continue
            written = ClusterMemory(written_to={route.variant: list(route.kinds)})
            if cluster.biz_id and route.spec.files_by_business:
                written = replace(written, businesses=[cluster.biz_id], tenant=cluster.tenant_id)
            memories[cluster.id] = memories.get(cluster.id, BLANK).followed_by(written)
        return replace(self, memories=memories)

    def with_memory(self, cluster: str, memory: ClusterMemory) -> "Roster":
        return replace(self, memories=self.memories | {cluster: memory})

    def adding(self, news: Mapping[str, ClusterMemory]) -> "Roster":
        added = {name: self.memory_of(name).followed_by(each) for name, each in news.items()}
        return replace(self, memories=self.memories | added)

    def merged(self, known: "Roster", now: int) -> "Roster":
        """`self` is what Redis has, and `known` a copy from elsewhere. Either may be the older."""
        memories = {
            name: own if (own := self.memory_of(name)) == each else own.merged(each).with_decisions_of(BLANK)
            for name, each in known.memories.items()
        }
        later = {
            provider: each
            for provider, each in known.answers.items()
            if provider not in self.answers or self.answers[provider].asked_at < each.asked_at
        }
        was_emptied = known.is_whole and known.memories and not self.is_whole
        return Roster(
            self.memories | memories,
            self.answers | later,
            self.is_whole or known.is_whole,
            self.changed_at,
            now if was_emptied else self.emptied_at,
        )


_FORMAT = 2
_KEY = "bcs:roster"
_STAMP = "bcs:roster:stamp"  # its `changed_at`, which is cheaper to ask for than all of it
# Format 1 had three parts. A fleet with a private Redis also kept them in `state_dir`.
_FORMER_KEYS = ("bcs:roster:answers", "bcs:roster:more")
_FORMER_FILES = ("roster.json", "roster-answers.json", "roster-more.json")

_latest: dict[RedisServers, tuple[Any, Roster]] = {}


def roster_stamp(servers: RedisServers) -> int:
    stored: Any = redis_client.connect(servers).get(_STAMP)
    return int(stored or 0)


def load_roster(servers: RedisServers) -> Roster:
    return _read(redis_client.connect(servers))[0]


def latest_roster(servers: RedisServers) -> Roster:
    """The same object until it changes. What Redis has lost stays in it."""
    last_stamp, last = _latest.get(servers, (None, Roster()))
    if (new_stamp := roster_stamp(servers)) != last_stamp or not new_stamp:
        stored = load_roster(servers)
        roster = stored if stored.is_whole else stored.merged(last, last.emptied_at)
        _latest[servers] = new_stamp, (last := last if roster == last else roster)
    return last


def update_roster(
    servers: RedisServers, known: Roster, change: Callable[[Roster, int], Roster] | None = None
) -> Roster:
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


class _Resolved(NamedTuple):
    roster: Roster
    inputs: tuple[Listings, dict[str, ClusterMemory]]
    fleet: Fleet


_last: _Resolved | None = None
_lock = threading.Lock()


def current_fleet(settings: Settings) -> Fleet:
    """With the clusters that the watchers know now. Every task asks."""
    return fleet_of(settings, latest_roster(settings.redis_servers))


def fleet_of(settings: Settings, roster: Roster, *, first: Fleet | None = None) -> Fleet:
    """It is resolved anew only when the settings, a listing or a cluster's memory has changed.

    `first` is one that a command has resolved by itself. What has not changed since is taken from it.
    """
    global _last
    with _lock:
        is_same_file = _last and _last.fleet.settings is settings
        if _last and is_same_file and _last.roster is roster:
            return _last.fleet
        inputs, fleet = (roster.listings(), roster.memories), _last.fleet if _last else first
        if not (fleet and _last and is_same_file and _last.inputs == inputs):
            fleet = resolve(settings, *inputs, previous=fleet)
        _last = _Resolved(roster, inputs, fleet)
        return fleet
