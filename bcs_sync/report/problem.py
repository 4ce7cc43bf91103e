"""One thing that is wrong with the fleet."""

from dataclasses import dataclass, replace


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
