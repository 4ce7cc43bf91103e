"""The roster: which clusters paas-cc lists, and where each cluster's records have ever gone.

Watchers keep it in Redis, and every other role reads it from there, so that all agree on the clusters
without a restart.
"""

from contextlib import suppress
from dataclasses import dataclass, field, replace
from fnmatch import fnmatchcase
from functools import lru_cache

import orjson
from pydantic import ValidationError
from redis import RedisError

from bcs_sync import _private_state, _redis
from bcs_sync._clients.http import TargetError
from bcs_sync._clients.paas import list_clusters
from bcs_sync.errors import SyncError
from bcs_sync.settings import Cluster, Settings
from bcs_sync.settings._models import Paas

_KEY = "bcs:roster"
_FORMAT = 1
# Each former business costs a call in every plan and every deletion.
_BUSINESSES_REMEMBERED = 5


@dataclass(frozen=True)
class Roster:
    listed: dict[str, int] | None = None  # business by cluster id; None until paas-cc has answered
    error: str | None = None
    businesses: dict[str, list[int]] = field(default_factory=dict)  # the newest last
    targets: dict[str, list[str]] = field(default_factory=dict)
    format: int = _FORMAT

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

    def forgetting(self, cluster: str) -> "Roster":
        businesses = {name: each for name, each in self.businesses.items() if name != cluster}
        return replace(
            self, businesses=businesses, targets={name: each for name, each in self.targets.items() if name != cluster}
        )

    def with_answer(self, businesses: dict[str, int] | None, errors: list[str]) -> "Roster":
        """After any error no cluster leaves, since its project may be the one that failed."""
        if businesses is not None and errors:
            businesses = (self.listed or {}) | businesses
        return replace(
            self, listed=self.listed if businesses is None else businesses, error=errors[0] if errors else None
        )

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


def _decode(content: bytes | str) -> Roster:
    fields = orjson.loads(content)
    if fields["format"] != _FORMAT:
        raise SyncError(f"the roster has format {fields['format']}, which this release cannot read; upgrade bcs-sync")
    return Roster(**fields)


def load(settings: Settings) -> Roster | None:
    content = _redis.connect(settings).get(_KEY)
    return _decode(content) if content else None


def save(settings: Settings, roster: Roster) -> None:
    _redis.connect(settings).set(_KEY, orjson.dumps(roster))


def load_mirror(settings: Settings) -> Roster:
    """The private Redis forgets all at each restart, but a business that changed meanwhile must be noticed."""
    saved = None if settings.redis else _private_state.read(settings, _private_state.ROSTER)
    return _decode(saved) if saved else Roster()


def save_mirror(settings: Settings, roster: Roster) -> None:
    if not settings.redis:
        history = replace(roster, listed=None, error=None)
        _private_state.write(settings, _private_state.ROSTER, orjson.dumps(history).decode())


def last_known(settings: Settings) -> Roster:
    """The history alone, from wherever it can be had."""
    with suppress(RedisError, SyncError):
        if roster := load(settings):
            return replace(roster, listed=None, error=None)
    return load_mirror(settings)


def forget(settings: Settings, cluster: str) -> None:
    save_mirror(settings, load_mirror(settings).forgetting(cluster))
    with suppress(RedisError, SyncError):
        if roster := load(settings):
            save(settings, roster.forgetting(cluster))


_last_applied: tuple[Settings, Roster, Settings] | None = None


def current(settings: Settings) -> Settings:
    """The settings as the roster completes them now. Every task asks, so the last result is kept."""
    global _last_applied
    roster, last = load(settings) or Roster(), _last_applied
    if not last or last[0] is not settings or last[1] != roster:
        last = _last_applied = settings, roster, roster.apply(settings)
    return last[2]
