"""What the providers say of single clusters, short of a problem."""

from collections import defaultdict
from collections.abc import Iterator

from bcs_sync.fleet.resolving import is_wanted, title_of
from bcs_sync.fleet.roster import Roster
from bcs_sync.model.findings import Finding
from bcs_sync.report.scope import Scope


def listing_notes(scope: Scope, roster: Roster, provider: str) -> Iterator[Finding]:
    """Clusters that are alike share a sentence."""
    own, table = {each.id for each in scope.settings.clusters}, scope.settings.providers[provider]
    answer, title, alike = roster.answer_of(provider), title_of(provider), defaultdict(list)
    synced = {name for name, _ in scope.fleet.routes}
    for name, note in answer.notes.items():
        if scope.covers(name) and is_wanted(table, name):
            so = Finding("synced-anyway") if name in synced else Finding("not-synced")
            alike[Finding("provider-says", provider=title, note=note, so=so)].append(name)
    for name in filter(scope.covers, sorted(own.intersection(answer.deleted or ()) - answer.notes.keys())):
        alike[Finding("provider-deleted", provider=title)].append(name)
    for name in _without_business(scope):
        if not is_wanted(table, name):
            alike[Finding("skips-cmdb-left-out", table=provider)].append(name)
        elif name not in answer.notes and name not in (answer.deleted or ()) and name not in (answer.clusters or ()):
            alike[Finding("skips-cmdb-unlisted", provider=title)].append(name)
    yield from (Finding("in-listed-clusters", clusters=names, finding=each) for each, names in alike.items())


def _without_business(scope: Scope) -> Iterator[str]:
    """The tables that name CMDB, and were accepted only because a provider might give their business."""
    for cluster in () if scope.awaited() else scope.settings.clusters:
        names_cmdb = scope.covers(cluster.id) and "cmdb" in (cluster.targets or ())
        if names_cmdb and (reader := scope.fleet.readers.get(cluster.id)) and reader.cluster.biz_id is None:
            yield cluster.id
