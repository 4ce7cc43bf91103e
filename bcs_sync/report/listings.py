"""What the providers say of single clusters, short of a problem."""

from collections import defaultdict
from collections.abc import Iterator

from bcs_sync.fleet.providers import completed, is_wanted, title_of
from bcs_sync.fleet.roster import Roster
from bcs_sync.model.words import some_of
from bcs_sync.report.scope import Scope

_NAMED_AT_MOST = 5
_SKIPS_CMDB = "skips CMDB, since {}; give it a biz_id, or take cmdb out of its targets"


def listing_notes(scope: Scope, roster: Roster, provider: str) -> Iterator[str]:
    """Clusters that are alike share a sentence."""
    own, table = {each.id for each in scope.settings.clusters}, scope.settings.providers[provider]
    answer, title, alike = roster.answer_of(provider), title_of(provider), defaultdict(list)
    synced = {each.id for each, _ in roster.apply(scope.settings).select()} if answer.notes else set()
    for name, note in answer.notes.items():
        if scope.covers(name) and is_wanted(table, name):
            alike[f"{note}, says {title}; {'synced all the same' if name in synced else 'not synced'}"].append(name)
    for name in filter(scope.covers, sorted(own.intersection(answer.deleted or ()) - answer.notes.keys())):
        alike[f"deleted, says {title}; remove its [[clusters]] table, and see `bcs-sync retire`"].append(name)
    for name in _without_business(scope, roster):
        if not is_wanted(table, name):
            alike[_SKIPS_CMDB.format(f"{provider}.include and exclude leave it out")].append(name)
        elif name not in answer.notes and name not in (answer.deleted or ()) and name not in (answer.clusters or ()):
            alike[_SKIPS_CMDB.format(f"{title} lacks it")].append(name)
    for text, names in alike.items():
        yield f"{some_of(names, _NAMED_AT_MOST)}: {text}"


def _without_business(scope: Scope, roster: Roster) -> Iterator[str]:
    """The tables that name CMDB, and were accepted only because a provider might give their business."""
    for cluster in () if scope.awaited(roster) else scope.settings.clusters:
        names_cmdb = scope.covers(cluster.id) and "cmdb" in (cluster.targets or ())
        if names_cmdb and completed(cluster, scope.settings, roster.answers).biz_id is None:
            yield cluster.id
