"""The roster: which clusters paas-cc lists, and where each cluster's records have ever gone.

Watchers keep it in Redis, and every other role reads it from there, so that all agree on the clusters
without a restart.
"""

from collections.abc import Callable, Collection, Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from fnmatch import fnmatchcase
from functools import lru_cache
from typing import Any

import orjson
from pydantic import ValidationError
from redis import RedisError

from bcs_sync.api.errors import TargetError
from bcs_sync.errors import SyncError
from bcs_sync.ledger import redis_client
from bcs_sync.settings import Cluster, Settings, state_dir
from bcs_sync.systems.paas.provider import list_clusters
from bcs_sync.systems.paas.settings import Paas

_FORMAT = 1
# The first release fails on a field that it does not know, so later ones are stored apart.
_KEYS = ("bcs:roster", "bcs:roster:more")
_FILES = (state_dir.ROSTER, "roster-more.json")
_FIELDS = (("listed", "error", "businesses", "targets"), ("kinds", "listed_at", "changed_at"))
# Each former business costs a call in every plan and every deletion.
_BUSINESSES_REMEMBERED = 5


@dataclass(frozen=True)
class Roster:
    listed: dict[str, int] | None = None  # business by cluster id; None until paas-cc has answered
    error: str | None = None
    businesses: dict[str, list[int]] = field(default_factory=dict)  # the newest last
    targets: dict[str, list[str]] = field(default_factory=dict)
    # By cluster, and by target as `Settings.variant_of` names it: the kinds that were ever synced there.
    kinds: dict[str, dict[str, list[str]]] = field(default_factory=dict)
    # Redis's milliseconds: when the request that gave `listed` began, and the last change of any field.
    listed_at: int = 0
    changed_at: int = 0

    def apply(self, settings: Settings) -> Settings:
        """The settings with the listed clusters added, and each cluster's former businesses."""
        listed = self._wanted(settings.paas)
        clusters = [
            each if each.biz_id else each.model_copy(update={"biz_id": listed.get(each.id)})
            for each in settings.clusters
        ]
        named = {each.id.lower() for each in clusters}
        dry_run = bool(settings.paas and settings.paas.dry_run)
        clusters += [
            cluster
            for name, biz_id in sorted(listed.items())
            if name.lower() not in named and (cluster := _discovered(name, biz_id, dry_run))
        ]
        return settings.model_copy(update={"clusters": [self._with_history(each) for each in clusters]})

    def unusable(self, settings: Settings) -> list[str]:
        named = {each.id for each in settings.clusters}
        return [name for name in self._wanted(settings.paas) if name not in named and not _discovered(name, 1, False)]

    def departed(self, settings: Settings) -> list[str]:
        if settings.paas and self.listed is None:
            return []
        return sorted(self.targets.keys() - {each.id for each in self.apply(settings).clusters})

    def remembering(self, settings: Settings) -> "Roster":
        """With the present targets and businesses added to the history."""
        businesses, targets = dict(self.businesses), dict(self.targets)
        for cluster, target in self.apply(settings).select():
            if cluster.dry_run or settings.uses_embedded_store:
                continue
            targets[cluster.id] = sorted({*targets.get(cluster.id, ()), target})
            if target == "cmdb" and cluster.biz_id:
                earlier = [each for each in businesses.get(cluster.id, ()) if each != cluster.biz_id]
                businesses[cluster.id] = [*earlier, cluster.biz_id][-_BUSINESSES_REMEMBERED:]
        return replace(self, businesses=businesses, targets=targets)

    def with_kinds(self, synced: Iterable[tuple[str, str, Iterable[str]]]) -> "Roster":
        """Each is a cluster, a target's variant, and kinds that are synced there."""
        kinds = {cluster: dict(variants) for cluster, variants in self.kinds.items()}
        for cluster, variant, more in synced:
            variants = kinds.setdefault(cluster, {})
            variants[variant] = sorted({*variants.get(variant, ()), *more})
        return replace(self, kinds=kinds)

    def without_kinds(self, cluster: str, retired: Mapping[str, Collection[str]]) -> "Roster":
        """`retired` is by variant. A target that is left with no kind is forgotten."""
        kept = {
            variant: rest
            for variant, kinds in self.kinds.get(cluster, {}).items()
            if (rest := [kind for kind in kinds if kind not in retired.get(variant, ())])
        }
        gone = {target_of(variant) for variant in retired} - {target_of(variant) for variant in kept}
        targets = {
            name: [each for each in names if name != cluster or each not in gone]
            for name, names in self.targets.items()
        }
        return replace(self, kinds=self.kinds | {cluster: kept}, targets=targets)

    def forgetting(self, cluster: str) -> "Roster":
        return replace(
            self,
            businesses={name: each for name, each in self.businesses.items() if name != cluster},
            targets={name: each for name, each in self.targets.items() if name != cluster},
            kinds={name: each for name, each in self.kinds.items() if name != cluster},
        )

    def with_answer(
        self, businesses: dict[str, int] | None, errors: list[str], *, asked_at: int | None = None
    ) -> "Roster":
        """After any error no cluster leaves, since its project may be the one that failed."""
        if asked_at is not None and asked_at < self.listed_at:
            return self  # another watcher has asked since
        error = errors[0] if errors else None
        if businesses is None:
            return replace(self, error=error)
        listed = (self.listed or {}) | businesses if errors else businesses
        return replace(self, listed=listed, error=error, listed_at=asked_at or self.listed_at)

    def _wanted(self, paas: Paas | None) -> dict[str, int]:
        def matches(name: str, patterns: list[str]) -> bool:
            return any(fnmatchcase(name.lower(), pattern.lower()) for pattern in patterns)

        if paas is None or self.listed is None:
            return {}
        return {
            name: biz
            for name, biz in self.listed.items()
            if matches(name, paas.include) and not matches(name, paas.exclude)
        }

    def _with_history(self, cluster: Cluster) -> Cluster:
        former = {*cluster.former_biz_ids, *self.businesses.get(cluster.id, ())} - {cluster.biz_id}
        return cluster.model_copy(update={"former_biz_ids": sorted(each for each in former if each)})


def target_of(variant: str) -> str:
    return variant.partition(".")[0]


@lru_cache(maxsize=4096)
def _discovered(name: str, biz_id: int, dry_run: bool) -> Cluster | None:
    try:
        return Cluster(id=name, source="storage", biz_id=biz_id, dry_run=dry_run)
    except ValidationError:
        return None


def ask_paas(paas: Paas) -> tuple[dict[str, int] | None, list[str]]:
    """The arguments of `Roster.with_answer`."""
    try:
        return list_clusters(paas)
    except TargetError as error:
        return None, [str(error)]


def _decode(parts: Iterable[Any]) -> Roster:
    known: dict[str, Any] = {}
    for names, content in zip(_FIELDS, parts, strict=False):
        fields = orjson.loads(content) if content else {"format": _FORMAT}
        if fields["format"] != _FORMAT:
            raise SyncError(
                f"the roster has format {fields['format']}, which this release cannot read; upgrade bcs-sync"
            )
        known |= {name: fields[name] for name in names if name in fields}
    return Roster(**known)


def _encode(roster: Roster) -> list[bytes]:
    return [orjson.dumps({name: getattr(roster, name) for name in names} | {"format": _FORMAT}) for names in _FIELDS]


def load(settings: Settings) -> Roster | None:
    parts: Any = redis_client.connect(settings).mget(_KEYS)
    return _decode(parts) if parts[0] else None


def update(settings: Settings, change: Callable[[Roster | None, int], Roster]) -> Roster:
    """`change` gets what is stored and Redis's time, and is called again if another process stores meanwhile."""

    def attempt(pipeline: Any) -> Roster:
        parts, (seconds, microseconds) = pipeline.mget(_KEYS), pipeline.time()
        stored, now = _decode(parts) if parts[0] else None, seconds * 1000 + microseconds // 1000
        if (roster := change(stored, now)) != stored:
            roster = replace(roster, changed_at=max(now, roster.changed_at + 1))
            pipeline.multi()
            pipeline.mset(dict(zip(_KEYS, _encode(roster), strict=True)))
        return roster

    client: Any = redis_client.connect(settings)
    updated: Roster = client.transaction(attempt, *_KEYS, value_from_callable=True)
    return updated


def load_mirror(settings: Settings) -> Roster:
    """The private Redis forgets all at each restart, but a business that changed meanwhile must be noticed."""
    return Roster() if settings.redis else _decode(state_dir.read(settings, name) for name in _FILES)


def save_mirror(settings: Settings, roster: Roster) -> None:
    if not settings.redis:
        for name, content in zip(_FILES, _encode(_history(roster)), strict=True):
            state_dir.write(settings, name, content.decode())


def _history(roster: Roster) -> Roster:
    return replace(roster, listed=None, error=None, listed_at=0)


def last_known(settings: Settings) -> Roster:
    """The history alone, from wherever it can be had."""
    with suppress(RedisError, SyncError):
        if roster := load(settings):
            return _history(roster)
    return load_mirror(settings)


def amend(settings: Settings, change: Callable[[Roster], Roster]) -> None:
    """Changes the history, wherever it is kept."""
    save_mirror(settings, change(load_mirror(settings)))
    with suppress(RedisError, SyncError):
        if loaded := load(settings):
            update(settings, lambda stored, _: change(stored or loaded))


_last_applied: tuple[Settings, Any, Settings] | None = None


def current(settings: Settings) -> Settings:
    """The settings as the roster completes them now. Every task asks, so the last result is kept."""
    global _last_applied
    content, last = redis_client.connect(settings).get(_KEYS[0]), _last_applied
    if not last or last[0] is not settings or last[1] != content:
        last = _last_applied = settings, content, _decode([content]).apply(settings)
    return last[2]
