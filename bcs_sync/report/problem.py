"""One thing that is wrong with the fleet, and the groups that such things form."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Any

_EXAMPLES = 20


@dataclass(frozen=True)
class Problem:
    # A few words that are the same for every cluster, such as "target down". Problems can be grouped by them.
    cause: str
    # What is wrong, why, and the next step.
    detail: str
    # None if it is the whole fleet's.
    cluster: str | None = None
    target: str | None = None
    # What its sentence begins with. Empty if the detail says where it is.
    subject: str = ""

    def about(self, cluster: str, target: str | None = None) -> "Problem":
        return replace(self, cluster=cluster, target=target, subject=f"{cluster} {target}" if target else cluster)

    def __str__(self) -> str:
        return f"{self.subject}: {self.detail}" if self.subject else self.detail


@dataclass(frozen=True)
class ProblemGroup:
    """The problems with one cause and one target. An outage of storage is one group, however many clusters it stops."""

    cause: str
    target: str | None
    problems: list[Problem]

    @property
    def clusters(self) -> list[str]:
        return list(dict.fromkeys(each.cluster for each in self.problems if each.cluster))

    @property
    def is_fleet_wide(self) -> bool:
        return any(each.cluster is None for each in self.problems)

    def as_json(self) -> dict[str, Any]:
        return {
            "cause": self.cause,
            "target": self.target,
            "clusters": self.clusters,
            "count": len(self.problems),
            "examples": [str(each) for each in self.problems[:_EXAMPLES]],
        }


def by_cause(problems: Iterable[Problem]) -> list[ProblemGroup]:
    """The whole fleet's come first, since others follow from them, and then those of the most clusters."""
    alike = defaultdict(list)
    for problem in problems:
        alike[problem.cause, problem.target].append(problem)
    groups = [ProblemGroup(cause, target, members) for (cause, target), members in alike.items()]
    return sorted(groups, key=lambda group: (not group.is_fleet_wide, -len(group.clusters)))
