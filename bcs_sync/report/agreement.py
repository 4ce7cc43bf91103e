"""Whether the roles run with the settings as they are written, and with the same ones."""

from collections import defaultdict
from collections.abc import Iterator

from bcs_sync.fleet import presence
from bcs_sync.fleet.reloading import Notice
from bcs_sync.model.findings import Finding
from bcs_sync.report.observe import Observation

_NAMED_AT_MOST = 3


def problems(seen: Observation) -> Iterator[Finding]:
    refusing = defaultdict(list)
    for notice in seen.notices:
        if notice.error:
            refusing[notice.error].append(notice)
    for error, notices in refusing.items():
        yield Finding("settings-refused.by-roles", who=_who(notices), error=error)
    yield from dict.fromkeys(notice.problem for notice in seen.notices if notice.problem)
    yield from _disagreements(seen)


def notes(seen: Observation) -> Iterator[Finding]:
    waiting = defaultdict(list)
    for notice in seen.notices:
        for key in notice.needs_restart:
            waiting[key].append(notice)
    has_moved = seen.clusters and not seen.errors and all(each.source.leader for each in seen.clusters)
    if seen.scope.settings.former_ledger and has_moved and not seen.scope.cluster and "former_ledger" not in waiting:
        yield Finding("former-ledger-idle")
    for key, notices in waiting.items():
        yield Finding("needs-restart", key=key, who=_who(notices))
    if any(notice.error for notice in seen.notices):
        return
    explained = {key.partition(".")[0] for key in waiting}
    for key, digest in presence.fingerprint(seen.scope.settings).items():
        if len(theirs := _holders(seen, key)) == 1 and digest not in theirs and key not in explained:
            yield Finding("other-value-running", key=key)


def _who(notices: list[Notice]) -> list[str] | Finding:
    if len(notices) <= _NAMED_AT_MOST:
        return [f"{each.role} {each.name}" for each in notices]
    return Finding("processes", count=len(notices), roles=sorted({each.role for each in notices}))


def _holders(seen: Observation, key: str) -> dict[str, list[str]]:
    """The processes that have each value of a setting."""
    holders = defaultdict(list)
    for process in seen.processes:
        if key in process.settings:
            holders[process.settings[key]].append(f"{process.role} {process.name}")
    return holders


def _disagreements(seen: Observation) -> Iterator[Finding]:
    shards = seen.scope.redis_servers.shards
    for process in seen.processes:
        if process.role != "beat" and process.shards != shards:
            who = f"{process.role} {process.name}"
            yield Finding("settings-differ.shards", who=who, shards=process.shards, expected=shards)
    if any(notice.is_changing for notice in seen.notices):
        return  # roles take up an edit one after another
    for key, digest in presence.fingerprint(seen.scope.settings).items():
        if len(holders := _holders(seen, key)) > 1:
            usual = digest if digest in holders else max(holders, key=lambda each: len(holders[each]))
            odd = [name for value, names in holders.items() if value != usual for name in names]
            yield Finding("settings-differ.key", key=key, who=odd)
