"""The roster: what the providers have answered, and each cluster's memory but for its decisions. Pure."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace

from bcs_sync.database.memory import BLANK, ClusterMemory
from bcs_sync.fleet.providers import Answer
from bcs_sync.fleet.resolving import Fleet, Listings
from bcs_sync.fleet.routes import Route
from bcs_sync.settings.plugins import TARGETS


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

    def remembering(self, fleet: Fleet) -> "Roster":
        """With the targets, kinds and businesses that are written now."""
        memories = dict(self.memories)
        for route in fleet.routes.values():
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
