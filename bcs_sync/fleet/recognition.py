"""Before a first write, the targets' records say whether the cluster that answers is the one that they are of."""

from collections.abc import Iterable
from contextlib import closing, suppress

from bcs_sync.api.target import ObjectsOfKind, RecognizesCluster
from bcs_sync.errors import SyncError
from bcs_sync.fleet.routes import Route
from bcs_sync.fleet.targets import OpenTarget, open_target
from bcs_sync.model.objects import Coverage


def targets_with_records(routes: Iterable[Route]) -> list[OpenTarget]:
    """Those that could tell. One that cannot be read is left out, and has its say before its own first write."""
    found = []
    for route in routes:
        with suppress(SyncError):
            if can_recognize(target := open_target(route)):
                with closing(target.records()) as records:
                    found += [target] if any(records) else []
    return found


def can_recognize(target: OpenTarget) -> bool:
    return isinstance(target.plugin, RecognizesCluster)


def objecting_target(targets: Iterable[OpenTarget], objects_of: ObjectsOfKind, coverage: Coverage) -> str:
    """The name of the one whose records are another cluster's, if any. The first that can tell decides."""
    for target in targets:
        if (is_recognized := target.recognizes(objects_of, coverage)) is not None:
            return "" if is_recognized else target.name
    return ""
