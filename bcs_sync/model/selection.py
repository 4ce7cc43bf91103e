"""What an operator means by KIND/NAMESPACE/NAME, and by `--cluster`."""

from collections.abc import Collection, Iterable
from dataclasses import dataclass, replace
from difflib import get_close_matches
from fnmatch import fnmatchcase
from heapq import nlargest
from typing import Self
from urllib.parse import unquote

from bcs_sync.errors import SyncError
from bcs_sync.model.findings import Finding
from bcs_sync.model.keys import Key, make_key, split_key
from bcs_sync.model.kind_names import KUBERNETES_OWN, kind_meant
from bcs_sync.model.words import suggestion

_COMPARED_CHARACTERS, _COMPARED_KEYS = 200, 50


@dataclass(frozen=True)
class Selection:
    """A part that is None matches anything."""

    kind: str | None = None
    namespace: str | None = None
    name: str | None = None

    @classmethod
    def parse(cls, text: str | None) -> Self:
        """Takes a key as the commands print it."""
        if text is None:
            return cls()
        parts = text.strip().strip("/").split("/")
        if not parts[0] or len(parts) > 3:
            raise SyncError(Finding("selection-malformed", text=repr(text)))
        return cls(*map(unquote, parts))

    def __str__(self) -> str:
        parts = ("*" if part is None else part for part in (self.kind, self.namespace, self.name))
        return make_key(*parts).removesuffix("/*").removesuffix("/*")

    @property
    def names_objects(self) -> bool:
        """True when it is an error that nothing matches."""
        return self.namespace is not None or self.name is not None

    def among(self, kinds: Collection[str]) -> Self:
        """With its kind spelled as in `kinds`."""
        if self.kind is None:
            return self
        if kind := kind_meant(self.kind, kinds):
            return replace(self, kind=kind)
        if kind := kind_meant(self.kind, KUBERNETES_OWN):
            advice = Finding("kinds-are-chosen")
            if kind in ("ConfigMap", "Secret"):
                advice = Finding("kind-only-by-name", kind=kind)
            elif kind == "Event":
                advice = Finding("events-are-no-objects")
            raise SyncError(Finding("kind-not-synced", kind=kind, kinds=sorted(kinds), advice=advice))
        known = sorted({kind.lower() for kind in kinds})
        raise SyncError(
            Finding("unknown-kind", kind=repr(self.kind), hint=suggestion(self.kind.strip().lower(), known))
        )

    def as_key(self) -> Key:
        if self.kind is None or self.namespace is None:
            raise SyncError(Finding("name-one-object", selection=str(self)))
        if self.name is None:
            return make_key(self.kind, "", self.namespace)
        return make_key(self.kind, self.namespace, self.name)

    def paths(self) -> list[str]:
        """The keys that match are these, or lie below them. Empty if all do. Only its last parts may be None."""
        if self.kind is None:
            return []
        parts = [part for part in (self.kind, self.namespace, self.name) if part is not None]
        path = make_key(*(*parts, "", "")[:3]).removesuffix("/" * (3 - len(parts)))
        return [path, self.as_key()] if len(parts) == 2 else [path]

    def matches(self, key: Key) -> bool:
        kind, namespace, name = split_key(key)
        if not namespace and self.name is None:
            namespace = name  # so that KIND/NAME finds an object of the cluster as a whole
        return self.kind in (None, kind) and self.namespace in (None, namespace) and self.name in (None, name)

    def not_found(self, keys: Iterable[Key], *, where: str) -> SyncError:
        keys = sorted(set(keys))
        # kubectl's KIND/NAME has no namespace.
        name = self.namespace if self.name is None else self.name
        if elsewhere := [key for key in keys if split_key(key)[::2] == (self.kind, name)]:
            return SyncError(Finding("no-such-object-but", name=str(self), where=where, near=elsewhere))
        depth = 2 if self.name is None else 3
        choices = sorted({key if "//" in key else "/".join(key.split("/")[:depth]) for key in keys})
        if nearest := _nearest(str(self), choices):
            return SyncError(Finding("no-such-object-but", name=str(self), where=where, near=[nearest]))
        return SyncError(Finding("no-such-object", name=str(self), where=where))


def _nearest(text: str, keys: Iterable[str]) -> str | None:
    """difflib needs a minute for a large cluster, so it gets only the keys that share the most letter triples."""
    text, spelled = text[:_COMPARED_CHARACTERS].lower(), {key.lower(): key for key in keys}
    triples = {text[start : start + 3] for start in range(len(text))}
    likely = nlargest(_COMPARED_KEYS, spelled, key=lambda key: (sum(map(key.__contains__, triples)), -len(key)))
    return next((spelled[key] for key in get_close_matches(text, likely, n=1, cutoff=0)), None)


def parts_of(pattern: str) -> list[str]:
    """Ids and patterns such as BCS-K8S-4*, joined by commas, in any case.

    An empty text is one part that matches nothing: an unset shell variable must not mean every cluster.
    """
    return [part.strip() for part in pattern.split(",") if part.strip()] or [""]


def is_one_id(pattern: str) -> bool:
    return not set("*?[,") & set(pattern)


def cluster_matches(pattern: str, cluster: str) -> bool:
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
