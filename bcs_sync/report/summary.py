"""What a first start would do to a target, in a few lines that an operator can sign off. Pure."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field, fields
from typing import Any

_CAUSES_NAMED = 10


@dataclass
class Summary:
    """Records by kind, but for `causes`."""

    unchanged: Counter[str] = field(default_factory=Counter)
    inherited: Counter[str] = field(default_factory=Counter)
    updated: Counter[str] = field(default_factory=Counter)
    replaced: Counter[str] = field(default_factory=Counter)
    causes: Counter[str] = field(default_factory=Counter)  # of the replacements
    created: Counter[str] = field(default_factory=Counter)
    deleted: Counter[str] = field(default_factory=Counter)
    held: Counter[str] = field(default_factory=Counter)  # of those that are replaced or deleted
    unread: Counter[str] = field(default_factory=Counter)
    unsynced: Counter[str] = field(default_factory=Counter)
    forbidden: Counter[str] = field(default_factory=Counter)
    unselected: Counter[str] = field(default_factory=Counter)

    def add(self, other: "Summary") -> None:
        for each in fields(self):
            getattr(self, each.name).update(getattr(other, each.name))

    def count_differences(self, rows: Iterable[Mapping[str, Any]]) -> None:
        by_action = {"create": self.created, "update": self.updated, "delete": self.deleted}
        for row in rows:
            counts = self.inherited if "stays" in row else by_action[row["action"]]
            (self.replaced if "replaces" in row else counts)[row["kind"]] += 1
            if "replaces" in row:
                self.causes[_why_replaced(row)] += 1

    @property
    def unkept(self) -> Counter[str]:
        return self.unsynced + self.forbidden + self.unselected

    def lines(self) -> Iterator[str]:
        yield _line("Stay as they are", self.unchanged)
        if self.inherited:
            yield _line("Differ, and stay", self.inherited)
        yield _line("Updated in place", self.updated)
        yield _line("Get a new id", self.replaced)
        yield from (f"  {count:,} {cause}" for cause, count in self.causes.most_common(_CAUSES_NAMED))
        if others := sum(count for _, count in self.causes.most_common()[_CAUSES_NAMED:]):
            yield f"  {others:,} for other differences, which are listed above"
        yield _line("Created", self.created)
        yield _line("Deleted", self.deleted)
        if self.held:
            yield _line("Wait for your approval", self.held)
        if self.unread:
            yield _line("Not compared", self.unread)
        yield _line("Nobody keeps current", self.unkept)
        for why, counts in (
            ("not among the synced kinds", self.unsynced),
            ("Kubernetes forbids reading them", self.forbidden),
            ("outside the selection", self.unselected),
        ):
            if counts:
                yield f"  {why}: {_by_kind(counts)}"


def _by_kind(counts: Counter[str]) -> str:
    return ", ".join(f"{count:,} {kind}" for kind, count in sorted(counts.items()))


def _line(title: str, counts: Counter[str]) -> str:
    by_kind = f"  ({_by_kind(+counts)})" if counts.total() else ""
    return f"{title:<23}{counts.total():>9,}{by_kind}"


def _why_replaced(row: Mapping[str, Any]) -> str:
    if "along_with" in row:
        return f"{row['kind']}, along with the {row['along_with'].partition('/')[0]} that it belongs to"
    names = sorted({re.split(r"[.\[]", each["path"])[0] for each in row["fields"]})
    return f"{row['kind']}, since the target cannot change in place: {', '.join(names) or 'what it is bound to'}"
