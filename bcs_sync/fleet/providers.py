"""Asks the providers, and turns their answers into clusters."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from fnmatch import fnmatchcase
from typing import Any, NamedTuple

import orjson
from pydantic import TypeAdapter, ValidationError

from bcs_sync.api import ProviderTable, TargetError
from bcs_sync.api.table import cause_of
from bcs_sync.errors import SyncError
from bcs_sync.logs import describe_fault
from bcs_sync.settings import Cluster, Settings
from bcs_sync.settings.clusters import cluster_type
from bcs_sync.settings.defaults import inherited, keys_of
from bcs_sync.settings.plugins import PROVIDERS, resolve

_Keys = dict[str, Any]


@dataclass(frozen=True)
class Answer:
    clusters: dict[str, _Keys] | None = None  # None until the provider has listed any
    error: str | None = None
    asked_at: int = 0  # Redis's milliseconds when the request for `clusters` began
    # From a provider that reports deletions: the only clusters that have left. None from any other.
    deleted: list[str] | None = None
    notes: dict[str, str] = field(default_factory=dict)  # by id

    def followed_by(self, later: "Answer") -> "Answer":
        """After any error no cluster leaves, since it may be among those that could not be read."""
        if later.asked_at < self.asked_at:
            return self  # another watcher has asked since
        if later.clusters is None:
            return replace(self, error=later.error)
        if later.deleted is not None:
            deleted = {*(self.deleted or ()), *later.deleted} - later.clusters.keys()
            kept = {name: keys for name, keys in (self.clusters or {}).items() if name not in deleted}
            return replace(later, clusters=kept | later.clusters, deleted=sorted(deleted))
        return replace(later, clusters=(self.clusters or {}) | later.clusters) if later.error else later

    def without(self, cluster: str) -> "Answer":
        """A retired cluster that is merely absent would otherwise be kept for ever."""
        if self.deleted is None or cluster not in (self.clusters or ()):
            return self
        return self.followed_by(replace(self, clusters={}, deleted=[cluster]))


class ListedClusters(NamedTuple):
    usable: list[Cluster]
    refusals: dict[str, str]  # a sentence for each other id


def title_of(provider: str) -> str:
    return PROVIDERS.load(provider).title or provider


def ask(provider: str, table: ProviderTable, last: Answer) -> Answer:
    try:
        spec = PROVIDERS.load(provider)
        known = [last.clusters or {}] if spec.reports_deletions else []
        listing = resolve(spec.open)(table).list_clusters(*known)
        clusters = TypeAdapter(dict[str, _Keys]).validate_json(orjson.dumps(listing.clusters, default=dict))
        return Answer(
            clusters,
            next(map(str, listing.errors), None),
            deleted=sorted(map(str, listing.deleted)) if spec.reports_deletions else None,
            notes={str(name): str(note) for name, note in sorted(listing.notes.items())},
        )
    except (SyncError, TargetError) as error:
        return Answer(error=str(error))
    except Exception as error:
        return Answer(error=f"asking it raised {describe_fault(error)}")


def listed_clusters(settings: Settings, answers: Mapping[str, Answer]) -> ListedClusters:
    """Those without a [[clusters]] table. Of two providers that list one id, the first by name counts."""
    found, named = ListedClusters([], {}), {each.id.lower() for each in settings.clusters}
    for provider, table in settings.providers.items():
        for name, keys in sorted(_wanted(table, answers.get(provider)).items()):
            if name.lower() in named:
                continue
            named.add(name.lower())
            if isinstance(cluster := _cluster(provider, table, name, keys, settings.defaults), Cluster):
                found.usable.append(cluster)
            else:
                found.refusals[name] = (
                    f"{title_of(provider)} lists {name[:128]!r}, which cannot be synced ({cluster}); "
                    f"give it a [[clusters]] table, or add it to {provider}.exclude"
                )
    return found


def completed(cluster: Cluster, settings: Settings, answers: Mapping[str, Answer]) -> Cluster:
    """A cluster of the settings, with the keys that it leaves to a provider."""
    for provider, table in settings.providers.items():
        if not is_wanted(table, cluster.id):
            continue
        listed = answers.get(provider, Answer()).clusters
        if listed is None:
            cluster = cluster.awaiting_listing()
        elif keys := listed.get(cluster.id):
            given = {
                key: _own_over(getattr(cluster, key, None), keys[key])
                for key in PROVIDERS.load(provider).completes
                if key in keys
            }
            cluster = cluster.model_copy(update=given)
    return _with_last_defaults(cluster, settings, answers) if settings.defaults else cluster


def _own_over(own: Any, listed: Any) -> Any:
    return listed | own if isinstance(own, dict) and isinstance(listed, dict) else own or listed


def _with_last_defaults(cluster: Cluster, settings: Settings, answers: Mapping[str, Answer]) -> Cluster:
    """A default for a key that a provider may give waits for its answer, or pods would go to another business first."""
    if any(answers.get(provider, Answer()).clusters is None for provider in settings.providers):
        return cluster
    keys = {key for provider in settings.providers for key in PROVIDERS.load(provider).completes}
    lacking = (keys & settings.defaults.keys() & keys_of(cluster.source)) - cluster.model_fields_set
    return cluster.model_copy(update={key: settings.defaults[key] for key in lacking})


def _wanted(table: ProviderTable, answer: Answer | None) -> dict[str, _Keys]:
    listed = (answer and answer.clusters) or {}
    return {name: keys for name, keys in listed.items() if is_wanted(table, name)}


def is_wanted(table: ProviderTable, name: str) -> bool:
    def matches(patterns: list[str]) -> bool:
        return any(fnmatchcase(name.lower(), pattern.lower()) for pattern in patterns)

    return matches(table.include) and not matches(table.exclude)


def _cluster(provider: str, table: ProviderTable, name: str, listed: _Keys, defaults: _Keys) -> Cluster | str:
    """Or what is wrong with it."""
    keys = {**listed, **PROVIDERS.load(provider).cluster_keys(table, name), "id": name, "dry_run": table.dry_run}
    if "dry_run" not in table.model_fields_set:
        keys["dry_run"] = defaults.get("dry_run", table.dry_run)
    keys |= inherited(defaults, keys)
    try:
        return cluster_type(str(keys.get("source"))).model_validate(keys)
    except ValidationError as error:
        details = error.errors()[0]
        return ": ".join([*map(str, details["loc"][:1]), cause_of(details)])
