"""Asks the providers which clusters there are."""

from dataclasses import dataclass, field
from typing import Any

import orjson
from pydantic import TypeAdapter

from bcs_sync.api import ProviderTable, TargetError
from bcs_sync.errors import SyncError
from bcs_sync.logs import describe_fault
from bcs_sync.model.findings import Finding, Text, text_of
from bcs_sync.settings.plugins import PROVIDERS, import_named

_Keys = dict[str, Any]


@dataclass(frozen=True)
class Answer:
    clusters: dict[str, _Keys] | None = None  # None until the provider has listed any
    error: Text | None = None
    asked_at: int = 0  # Redis's milliseconds when the request for `clusters` began
    # From a provider that reports deletions: the only clusters that have left. None from any other.
    deleted: list[str] | None = None
    notes: dict[str, Text] = field(default_factory=dict)  # by id


def _as_text(given: object) -> Text:
    return given if isinstance(given, Finding) else str(given)


def ask(provider: str, table: ProviderTable, last: Answer) -> Answer:
    try:
        spec = PROVIDERS.load(provider)
        known = [last.clusters or {}] if spec.reports_deletions else []
        listing = import_named(spec.open)(table).list_clusters(*known)
        clusters = TypeAdapter(dict[str, _Keys]).validate_json(orjson.dumps(listing.clusters, default=dict))
        return Answer(
            clusters,
            next(map(_as_text, listing.errors), None),
            deleted=sorted(map(str, listing.deleted)) if spec.reports_deletions else None,
            notes={str(name): _as_text(note) for name, note in sorted(listing.notes.items())},
        )
    except (SyncError, TargetError) as error:
        return Answer(error=text_of(error))
    except Exception as error:
        return Answer(error=Finding("provider-raised", error=describe_fault(error)))
