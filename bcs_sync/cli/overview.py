"""What `status` shows by default: the problems first, and then as much of the rest as the screen takes. Pure."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from enum import IntEnum, auto
from typing import NamedTuple

from rich.console import Console
from rich.text import Text

from bcs_sync.cli.output import Line, table
from bcs_sync.logs import printable
from bcs_sync.model.words import counted, duration, some_of
from bcs_sync.report.status import Json

_FIRST_NOTES, _FIRST_ROWS, _FEW_CLUSTERS = 3, 5, 3
_FIGURES = ("RECORDS", "PENDING", "STALE", "FAILED", "HELD", "STATE")
_CALM_STATES = ("synced", "syncing", "dry-run")
_MEASURER = Console()


class _Rank(IntEnum):
    """The order in which parts get room."""

    VERDICT = auto()
    CAUSE = auto()
    FIRST_EXAMPLE = auto()
    TOTALS = auto()
    FIRST_NOTES = auto()
    CLUSTERS_IN_TROUBLE = auto()
    MORE_EXAMPLES = auto()
    MORE_NOTES = auto()
    OTHER_CLUSTERS = auto()


class _Part(NamedTuple):
    """It is shown whole, or not at all."""

    rank: _Rank
    lines: list[Line]
    wraps: bool = False  # or else a line that is too wide is cut
    follows: bool = False  # it is shown only if the part before it is


def overview(found: Json, *, height: int, width: int | None) -> list[Line]:
    """At most `height` lines. Without a width, each sentence has one line, however long."""
    parts = [_Part(_Rank.VERDICT, [_verdict(found)]), *_problems(found), *_notes(found), *_totals(found)]
    parts += _clusters(found, at_most=height)
    shown = _fitting(parts, height, width)
    is_whole = len(shown) == len(parts) and _has_every_example(found)
    if is_whole or height < 2:
        return [line for number in sorted(shown) for line in shown[number]]
    shown = _fitting(parts, height - 1, width)
    causes = sum(part.rank == _Rank.CAUSE and number not in shown for number, part in enumerate(parts))
    footer = (
        f"{counted(causes, 'more cause') if causes else 'More'}: `bcs-sync status --all`, or narrow it with --cluster"
    )
    return [*(line for number in sorted(shown) for line in shown[number]), *_laid_out((footer, "dim"), width, False)]


def _has_every_example(found: Json) -> bool:
    return all(len(_examples(group)) == group["count"] for group in found["problem_groups"])


def _fitting(parts: list[_Part], height: int, width: int | None) -> dict[int, list[Line]]:
    shown: dict[int, list[Line]] = {}
    for number, part in sorted(enumerate(parts), key=lambda each: each[1].rank):
        if height > 0 and (not part.follows or number - 1 in shown):
            lines = [each for line in part.lines for each in _laid_out(line, width, part.wraps)]
            if len(lines) <= height:
                shown[number], height = lines, height - len(lines)
    return shown


def _laid_out(line: Line, width: int | None, wraps: bool) -> list[Line]:
    words, style = printable(line[0]), line[1]
    if width is None:
        return [(words, style)]
    if not wraps or width < 10:
        (text := Text(words)).truncate(width, overflow="ellipsis")
        return [(text.plain, style)]
    indent = " " * (len(words) - len(words.lstrip()))
    first, *rest = (each.plain.rstrip() for each in Text(words.lstrip()).wrap(_MEASURER, width - len(indent) - 2))
    return [(indent + first, style), *((f"{indent}  {each}", style) for each in rest)]


def _verdict(found: Json) -> Line:
    if found["healthy"]:
        return "Healthy.", "bold green"
    clusters = found["clusters"]
    troubled = sum(not each["healthy"] for each in clusters)
    where = f", in {troubled:,} of {counted(len(clusters), 'cluster')}" if troubled else ""
    return f"Not healthy: {counted(len(found['problem_groups']), 'problem')}{where}.", "bold red"


def _problems(found: Json) -> Iterator[_Part]:
    for group in found["problem_groups"]:
        subject = f"{group['target']}: {group['cause']}" if group["target"] else group["cause"]
        where = f", in {some_of(group['clusters'], 2)}" if group["clusters"] else ""
        yield _Part(_Rank.CAUSE, [(f"* {subject}{where}", "bold")])
        for number, example in enumerate(_examples(group)):
            rank = _Rank.MORE_EXAMPLES if number else _Rank.FIRST_EXAMPLE
            yield _Part(rank, [(f"  {example}", "")], wraps=True, follows=True)


def _examples(group: Json) -> list[str]:
    """An outage reads much the same in every cluster."""
    examples: list[str] = group["examples"]
    return examples if len(group["clusters"]) <= _FEW_CLUSTERS else examples[:1]


def _notes(found: Json) -> Iterator[_Part]:
    for number, note in enumerate(found["notes"]):
        rank = _Rank.FIRST_NOTES if number < _FIRST_NOTES else _Rank.MORE_NOTES
        yield _Part(rank, [(f"Note: {note}", "")], wraps=True, follows=number > 0)


def _totals(found: Json) -> Iterator[_Part]:
    if not (clusters := found["clusters"]):
        return
    roles = Counter(each["role"] for each in found["processes"])
    running = ", ".join(counted(count, role) for role, count in roles.items()) or "no process runs"
    objects = counted(sum(each["objects"] for each in clusters), "object")
    yield _Part(_Rank.TOTALS, [("", ""), (f"{counted(len(clusters), 'cluster')}, {objects}; {running}.", "")])
    if len(clusters) > 1:
        by_target = defaultdict(list)
        for cluster in clusters:
            for target in cluster["targets"]:
                by_target[target["target"]].append(target)
        heading, *rows = table(("TARGET", *_FIGURES), ((name, *_figures(each)) for name, each in by_target.items()))
        yield _Part(_Rank.TOTALS, [(heading, "bold"), *((row, "") for row in rows)], follows=True)


def _clusters(found: Json, *, at_most: int) -> Iterator[_Part]:
    """The worst first."""
    pairs = [(cluster, target) for cluster in found["clusters"] for target in cluster["targets"]]
    pairs = sorted(pairs, key=lambda pair: _badness(*pair), reverse=True)[:at_most]
    heading, *rows = table(
        ("CLUSTER", "TARGET", *_FIGURES),
        ((cluster["cluster"], each["target"], *_figures([each])) for cluster, each in pairs),
    )
    for number, ((_, target), row) in enumerate(zip(pairs, rows, strict=True)):
        is_calm = target["state"] in _CALM_STATES
        rank = _Rank.CLUSTERS_IN_TROUBLE if number < _FIRST_ROWS and not is_calm else _Rank.OTHER_CLUSTERS
        line = (row, "" if is_calm else "yellow")
        yield _Part(rank, [line], follows=True) if number else _Part(rank, [("", ""), (heading, "bold"), line])


def _badness(cluster: Json, target: Json) -> tuple[bool, bool, int, int]:
    """Coarse, so that rows keep their places under --watch."""
    staleness = int(target["staleness_seconds"] or 0)
    return target["state"] not in _CALM_STATES, not cluster["healthy"], staleness // 30, target["failed"]


def _figures(targets: Sequence[Json]) -> tuple[str | int, ...]:
    stalenesses = [each["staleness_seconds"] for each in targets if each["staleness_seconds"] is not None]
    states = Counter(each["state"] for each in targets)
    worst_first = sorted(states, key=lambda state: (state in _CALM_STATES, -states[state]))
    return (
        sum(each["records"] for each in targets),
        sum(each["pending"] for each in targets),
        duration(max(stalenesses)) if stalenesses else "-",
        sum(each["failed"] for each in targets),
        sum(sum(each["held"].values()) for each in targets),
        ", ".join(f"{states[state]:,} {state}" if len(targets) > 1 else state for state in worst_first),
    )
