"""The roster: which clusters the providers list, and where each cluster's records have ever gone."""

from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, field, replace

from bcs_sync.fleet.providers import Answer
from bcs_sync.fleet.resolving import Fleet, Listings, Past

# Each former business costs a call in every plan and every deletion.
_BUSINESSES_REMEMBERED = 5


@dataclass(frozen=True)
class Roster:
    answers: dict[str, Answer] = field(default_factory=dict)  # by provider
    businesses: dict[str, list[int]] = field(default_factory=dict)  # the newest last
    targets: dict[str, list[str]] = field(default_factory=dict)
    # By cluster, and by target as `Route.variant` names it: the kinds that were ever synced there.
    kinds: dict[str, dict[str, list[str]]] = field(default_factory=dict)
    changed_at: int = 0  # Redis's milliseconds
    found_kinds: dict[str, dict[str, str]] = field(default_factory=dict)  # by cluster
    tenants: dict[str, str] = field(default_factory=dict)  # likewise: the last in which its business lay
    kept_kinds: dict[str, list[str]] = field(default_factory=dict)  # likewise: retired, with their records left there

    def listings(self) -> Listings:
        return {provider: each.clusters for provider, each in self.answers.items() if each.clusters is not None}

    def pasts(self) -> dict[str, Past]:
        return {
            name: Past(
                self.found_kinds.get(name, {}),
                self.businesses.get(name, []),
                {*self.kinds.get(name, ()), *self.targets.get(name, ())},
            )
            for name in {*self.found_kinds, *self.businesses, *self.kinds, *self.targets}
        }

    def answer_of(self, provider: str) -> Answer:
        return self.answers.get(provider, Answer())

    def with_answer(self, provider: str, answer: Answer) -> "Roster":
        return replace(self, answers=self.answers | {provider: self.answer_of(provider).followed_by(answer)})

    def departed(self, fleet: Fleet) -> list[str]:
        return [] if fleet.unlisted else sorted(self.targets.keys() - set(fleet.ids))

    def remembering(self, fleet: Fleet) -> "Roster":
        """With the present targets, businesses and tenants added to those that it remembers."""
        businesses, targets, tenants = dict(self.businesses), dict(self.targets), dict(self.tenants)
        for route in fleet.routes.values():
            cluster, target = route.cluster, route.name
            if cluster.dry_run or fleet.installation.embedded_store:
                continue
            targets[cluster.id] = sorted({*targets.get(cluster.id, ()), target})
            if cluster.biz_id and route.spec.files_by_business:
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


def target_of(variant: str) -> str:
    return variant.partition(".")[0]
