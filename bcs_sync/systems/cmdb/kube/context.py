"""What conversion must know of CMDB and of the projects. Each plan reads it."""

from collections.abc import Collection, Mapping
from dataclasses import asdict, dataclass, field, fields
from functools import lru_cache

import orjson


@dataclass(frozen=True)
class Context:
    # The namespaces that lie in another business than the cluster's.
    businesses: Mapping[str, int] = field(default_factory=dict)
    # Those of their businesses, and of the projects', that do not exist.
    missing: Collection[int] = ()
    # Each project's business. None if projects place none of this cluster's namespaces.
    projects: Mapping[str, int | None] | None = None
    # The projects that could not be looked up, and why.
    doubts: Mapping[str, str] = field(default_factory=dict)
    lacks_custom_workloads: bool = False
    # The nodes whose addresses have changed, and lead to no other host than before.
    same_host: Collection[str] = ()

    def encoded(self) -> bytes:
        return orjson.dumps(asdict(self), option=orjson.OPT_SORT_KEYS)


@lru_cache(maxsize=64)
def context_in(content: bytes) -> Context:
    """Another release may have written it."""
    given = orjson.loads(content or b"{}")
    return Context(**{each.name: given[each.name] for each in fields(Context) if each.name in given})
