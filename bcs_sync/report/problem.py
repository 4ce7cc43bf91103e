"""The groups that the fleet's problems form. A problem is a finding whose code is "<cause>.<case>"."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

from bcs_sync.model.findings import Finding, worded

_EXAMPLES = 20


@dataclass(frozen=True)
class ProblemGroup:
    """The problems with one cause and one target. An outage of storage is one group, however many clusters it stops."""

    code: str  # of the cause
    target: str | None
    problems: list[Finding]

    @property
    def clusters(self) -> list[str]:
        return list(dict.fromkeys(each.cluster for each in self.problems if each.cluster))

    @property
    def is_fleet_wide(self) -> bool:
        return any(each.cluster is None for each in self.problems)

    def as_json(self) -> dict[str, Any]:
        return {
            "code": self.code,
            "cause": str(Finding(self.code)),
            "target": self.target,
            "clusters": self.clusters,
            "count": len(self.problems),
            **worded({"examples": self.problems[:_EXAMPLES]}),
        }


def by_cause(problems: Iterable[Finding]) -> list[ProblemGroup]:
    """The whole fleet's come first, since others follow from them, and then those of the most clusters."""
    alike = defaultdict(list)
    for problem in problems:
        alike[problem.code.partition(".")[0], problem.target].append(problem)
    groups = [ProblemGroup(cause, target, members) for (cause, target), members in alike.items()]
    return sorted(groups, key=lambda group: (not group.is_fleet_wide, -len(group.clusters)))
