"""What an operator means by `--cluster`: ids and patterns such as BCS-K8S-4*, joined by commas, in any case."""

from collections.abc import Collection
from fnmatch import fnmatchcase

from bcs_sync.errors import SyncError
from bcs_sync.model.findings import Finding
from bcs_sync.model.words import suggestion


def parts_of(pattern: str) -> list[str]:
    """An empty text is one part that matches nothing: an unset shell variable must not mean every cluster."""
    return [part.strip() for part in pattern.split(",") if part.strip()] or [""]


def is_one_id(pattern: str) -> bool:
    return not set("*?[,") & set(pattern)


def matches(pattern: str, cluster: str) -> bool:
    return any(fnmatchcase(cluster.lower(), part.lower()) for part in parts_of(pattern))


def matching(pattern: str, known: Collection[str]) -> set[str]:
    """Raises SyncError for a part that matches none, so that a slip leaves no cluster out unnoticed."""
    found: set[str] = set()
    for part in parts_of(pattern):
        if not (chosen := {each for each in known if fnmatchcase(each.lower(), part.lower())}):
            if is_one_id(part):
                raise unknown_cluster(part, known)
            raise SyncError(Finding("no-cluster-matches", pattern=repr(part), known=list(known) or Finding("none")))
        found |= chosen
    return found


def unknown_cluster(name: str, known: Collection[str]) -> SyncError:
    hint = suggestion(name.upper(), list(known), at_most=10) if known else Finding("no-clusters")
    return SyncError(Finding("unknown-cluster", name=repr(name), hint=hint))
