"""`status`: an overview, or whole tables of the clusters, targets and processes and every problem."""

import shutil
import sys
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from itertools import groupby

from bcs_sync.cli.output import Line, print_json, say, table
from bcs_sync.cli.overview import overview
from bcs_sync.errors import SettingsError, SyncError
from bcs_sync.fleet.resolving import resolve
from bcs_sync.logs import iso_time, printable
from bcs_sync.model.words import ago
from bcs_sync.report.scope import Scope
from bcs_sync.report.status import Json, report
from bcs_sync.settings.last_good import last_good_settings

_WATCH_SECONDS = 2
_TARGET_HEADINGS = (
    "CLUSTER",
    "TARGET",
    "RECORDS",
    "PENDING",
    "LAG",
    "FAILED",
    "HELD",
    "WRITTEN",
    "RECONCILED",
    "STATE",
)


def read_status(read: Callable[[], Scope], cluster: str | None, target: str | None) -> Json:
    """A fleet outlives a broken file, so its last good settings are used to find it. Without one, the error is all."""
    try:
        return report(read())
    except SettingsError as error:
        if not str(error).upper().startswith("BCS_SYNC_"):  # a variable is this command's own
            with suppress(SyncError):
                found = report(last_good_scope(cluster, target), str(error))
                if found["processes"]:
                    return found
        raise


def last_good_scope(cluster: str | None, target: str | None) -> Scope:
    fleet = resolve(last_good_settings())
    try:
        return Scope(fleet, cluster, target)
    except SyncError:  # they do not have it
        return Scope(fleet)


def show(found: Json, *, as_json: bool, in_full: bool = False) -> int:
    if as_json:
        print_json(found)
    else:
        _print(found, in_full=in_full)
    return 0 if found["healthy"] else 1


def watch_status(read: Callable[[], Json], *, as_json: bool, in_full: bool) -> None:
    if as_json or not sys.stdout.isatty():
        for found in _reports(read):
            if as_json:
                print_json({"time": iso_time(time.time()), **found}, one_line=True)
            else:
                say(iso_time(time.time()))
                _print(found, in_full=in_full)
                say("")
        return
    from rich.live import Live
    from rich.text import Text

    # A screen of its own keeps no remains of the last report when the window changes its size.
    with Live(auto_refresh=False, screen=not in_full) as screen:
        for found in _reports(read):
            lines = [(f"{iso_time(time.time())}  (Ctrl-C ends)", "dim"), *_lines(found, in_full=in_full)]
            text = Text("\n", no_wrap=not in_full).join(Text(printable(line), style) for line, style in lines)
            screen.update(text, refresh=True)


def _reports(read: Callable[[], Json]) -> Iterator[Json]:
    from bcs_sync.local.supervisor import stop_on_signal

    stop = stop_on_signal()
    while not stop.is_set():
        yield read()
        stop.wait(_WATCH_SECONDS)


def _print(found: Json, *, in_full: bool) -> None:
    for line, style in _lines(found, in_full=in_full):
        say(line, style)


def _lines(found: Json, *, in_full: bool) -> list[Line]:
    if in_full:
        return list(_in_full(found))
    width, height = shutil.get_terminal_size()
    # Two lines stay free, for the command or the clock, and for the next prompt.
    return overview(found, height=max(height - 2, 1), width=width if sys.stdout.isatty() else None)


def _in_full(found: Json) -> Iterator[Line]:
    clusters = found["clusters"]
    yield from _section(
        ("CLUSTER", "OBJECTS", "LEADING WATCHER", "NEWEST CHANGE"),
        [(each["cluster"], each["objects"], each["watcher"] or "none", _change(each)) for each in clusters],
    )
    yield from _section(
        ("ROLE", "PROCESS", "SERVES"),
        [(each["role"], each["name"], _queues(each["queues"])) for each in found["processes"]],
    )
    yield from _section(_TARGET_HEADINGS, [_row(cluster, each) for cluster in clusters for each in cluster["targets"]])
    yield from ((f"Note: {note}", "") for note in found["notes"])
    yield ("Healthy.", "bold green") if found["healthy"] else ("Not healthy:", "bold red")
    yield from ((f"  - {problem}", "") for problem in found["problems"])


def _section(headings: Sequence[str], rows: Sequence[Sequence[str | int]]) -> Iterator[Line]:
    if rows:
        first, *rest = table(headings, rows)
        yield first, "bold"
        yield from ((line, "") for line in (*rest, ""))


def _row(cluster: Json, target: Json) -> Sequence[str | int]:
    return (
        cluster["cluster"],
        *(target[field] for field in ("target", "records", "pending")),
        f"{target['lag_seconds']:.1f} s" if cluster["source_read"] else "unknown",
        target["failed"],
        sum(target["held"].values()),
        ago(target["seconds_since_write"]),
        ago(target["seconds_since_reconciliation"]),
        target["state"],
    )


def _change(cluster: Json) -> str:
    change = cluster["newest_change"]
    return f"{ago(change['seconds_ago'])}: {change['action']} {change['key']}" if change else "none"


def _queues(queues: list[str]) -> str:
    """As in "control, storage 0-3,6"."""
    pools = []
    for pool, names in groupby(queues, key=lambda queue: queue.partition(".")[0]):
        shards = sorted(int(shard) for name in names if (shard := name.partition(".")[2]).isdecimal())
        pools.append(f"{pool} {_ranges(shards)}".strip())
    return ", ".join(pools)


def _ranges(numbers: list[int]) -> str:
    runs: list[list[int]] = []
    for number in numbers:
        if runs and runs[-1][-1] == number - 1:
            runs[-1].append(number)
        else:
            runs.append([number])
    return ",".join(f"{run[0]}-{run[-1]}" if len(run) > 1 else str(run[0]) for run in runs)
