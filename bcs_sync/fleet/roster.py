"""The roster: which clusters the providers list, and where each cluster's records have ever gone."""

from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, field, replace

from bcs_sync.fleet.providers import Answer, completed, listed_clusters
from bcs_sync.settings import Cluster, Settings

# Each former business costs a call in every plan and every deletion.
_BUSINESSES_REMEMBERED = 5


@dataclass(frozen=True)
class Roster:
    answers: dict[str, Answer] = field(default_factory=dict)  # by provider
    businesses: dict[str, list[int]] = field(default_factory=dict)  # the newest last
    targets: dict[str, list[str]] = field(default_factory=dict)
    # By cluster, and by target as `Settings.variant_of` names it: the kinds that were ever synced there.
    kinds: dict[str, dict[str, list[str]]] = field(default_factory=dict)
    changed_at: int = 0  # Redis's milliseconds
    found_kinds: dict[str, dict[str, str]] = field(default_factory=dict)  # by cluster
    tenants: dict[str, str] = field(default_factory=dict)  # likewise: the last in which its business lay
    kept_kinds: dict[str, list[str]] = field(default_factory=dict)  # likewise: retired, with their records left there

    def apply(self, settings: Settings) -> Settings:
        """The settings with the listed clusters added, and each cluster's former businesses."""
        settings = self.with_remembered_api(settings)
        clusters = [completed(each, settings, self.answers) for each in settings.clusters]
        clusters += listed_clusters(settings, self.answers).usable
        return settings.model_copy(update={"clusters": [self._with_remembered(each) for each in clusters]})

    def with_remembered_api(self, settings: Settings) -> Settings:
        """Unless the settings name one of CMDB's APIs, a fleet that has written through the pod API keeps to it."""
        if settings.cmdb and settings.cmdb.leaves_api_open and self._has_used_pod_api():
            return settings.model_copy(update={"cmdb": settings.cmdb.keeping_pod_api()})
        return settings

    def _has_used_pod_api(self) -> bool:
        variants = {variant for each in self.kinds.values() for variant in each if target_of(variant) == "cmdb"}
        # The roster of 0.1.0 has no variants, and the pod API was its default.
        return "cmdb.pods" in variants if variants else any("cmdb" in each for each in self.targets.values())

    def answer_of(self, provider: str) -> Answer:
        return self.answers.get(provider, Answer())

    def with_answer(self, provider: str, answer: Answer) -> "Roster":
        return replace(self, answers=self.answers | {provider: self.answer_of(provider).followed_by(answer)})

    def departed(self, settings: Settings) -> list[str]:
        if any(self.answer_of(provider).clusters is None for provider in settings.providers):
            return []
        return sorted(self.targets.keys() - {each.id for each in self.apply(settings).clusters})

    def remembering(self, settings: Settings) -> "Roster":
        """With the present targets, businesses and tenants added to those that it remembers."""
        businesses, targets, tenants = dict(self.businesses), dict(self.targets), dict(self.tenants)
        for cluster, target in self.apply(settings).select():
            if cluster.dry_run or settings.uses_embedded_store:
                continue
            targets[cluster.id] = sorted({*targets.get(cluster.id, ()), target})
            if cluster.biz_id and settings.target_spec(target).files_by_business:
                earlier = [each for each in businesses.get(cluster.id, ()) if each != cluster.biz_id]
                businesses[cluster.id] = [*earlier, cluster.biz_id][-_BUSINESSES_REMEMBERED:]
                if cluster.tenant_id:
                    tenants[cluster.id] = cluster.tenant_id
                else:
                    tenants.pop(cluster.id, None)
        return replace(self, businesses=businesses, targets=targets, tenants=tenants)

    def with_kinds(self, synced: Iterable[tuple[str, str, Iterable[str]]]) -> "Roster":
        """Each is a cluster, a target's variant, and kinds that are synced there."""
        kinds = {cluster: dict(variants) for cluster, variants in self.kinds.items()}
        for cluster, variant, more in synced:
            variants = kinds.setdefault(cluster, {})
            variants[variant] = sorted({*variants.get(variant, ()), *more})
        return replace(self, kinds=kinds)

    def with_found_kinds(self, cluster: str, kinds: Mapping[str, str]) -> "Roster":
        return replace(self, found_kinds=self.found_kinds | {cluster: {**self.found_kinds.get(cluster, {}), **kinds}})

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

    def keeping(self, cluster: str, kinds: Iterable[str]) -> "Roster":
        return replace(
            self, kept_kinds=self.kept_kinds | {cluster: sorted({*self.kept_kinds.get(cluster, ()), *kinds})}
        )

    def forgetting(self, cluster: str) -> "Roster":
        return replace(
            self,
            answers={provider: answer.without(cluster) for provider, answer in self.answers.items()},
            businesses={name: each for name, each in self.businesses.items() if name != cluster},
            targets={name: each for name, each in self.targets.items() if name != cluster},
            kinds={name: each for name, each in self.kinds.items() if name != cluster},
            found_kinds={name: each for name, each in self.found_kinds.items() if name != cluster},
            tenants={name: each for name, each in self.tenants.items() if name != cluster},
            kept_kinds={name: each for name, each in self.kept_kinds.items() if name != cluster},
        )

    def _with_remembered(self, cluster: Cluster) -> Cluster:
        if found := self.found_kinds.get(cluster.id):
            cluster = cluster.with_found_kinds(found)
        former = {*cluster.former_biz_ids, *self.businesses.get(cluster.id, ())} - {cluster.biz_id}
        return cluster.model_copy(update={"former_biz_ids": sorted(each for each in former if each)})


def target_of(variant: str) -> str:
    return variant.partition(".")[0]
