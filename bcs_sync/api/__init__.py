"""All that a plugin imports. docs/plugins.md explains it."""

from bcs_sync.api.cluster import Cluster
from bcs_sync.api.errors import (
    Altered,
    Blocked,
    FoundKinds,
    NoAnswer,
    Refused,
    SourceLost,
    TargetError,
    Throttled,
    Unconvertible,
    WouldReplace,
)
from bcs_sync.api.gate import WriteGate
from bcs_sync.api.provider import ClusterProvider, Listing, ProviderTable
from bcs_sync.api.source import Delivery, KeepsLog, LogDelivery, LogEntry, Source
from bcs_sync.api.specs import ProviderSpec, Setup, Site, SourceSpec, TargetSpec
from bcs_sync.api.table import LocalPath, Table
from bcs_sync.api.target import (
    AppendsLog,
    Applied,
    ChecksAccess,
    HasStandingRecords,
    KeepsDerivedEntries,
    Limits,
    Outcomes,
    ReadsContext,
    ReadsContextForObjects,
    ReadsOneRecord,
    Record,
    RegistersCluster,
    ShowsBodies,
    SimpleTarget,
    Target,
    Write,
    digest_of,
    no_record,
)
from bcs_sync.api.tls import Tls
from bcs_sync.model.keys import Key, kind_of, make_key, split_key
from bcs_sync.model.kinds import KindTraits
from bcs_sync.model.objects import Change, Coverage, Replacing, unreadable
from bcs_sync.model.placement import Placement

__all__ = [
    "Altered",
    "AppendsLog",
    "Applied",
    "Blocked",
    "Change",
    "ChecksAccess",
    "Cluster",
    "ClusterProvider",
    "Coverage",
    "Delivery",
    "FoundKinds",
    "HasStandingRecords",
    "KeepsDerivedEntries",
    "KeepsLog",
    "Key",
    "KindTraits",
    "Limits",
    "Listing",
    "LocalPath",
    "LogDelivery",
    "LogEntry",
    "NoAnswer",
    "Outcomes",
    "Placement",
    "ProviderSpec",
    "ProviderTable",
    "ReadsContext",
    "ReadsContextForObjects",
    "ReadsOneRecord",
    "Record",
    "Refused",
    "RegistersCluster",
    "Replacing",
    "Setup",
    "ShowsBodies",
    "SimpleTarget",
    "Site",
    "Source",
    "SourceLost",
    "SourceSpec",
    "Table",
    "Target",
    "TargetError",
    "TargetSpec",
    "Throttled",
    "Tls",
    "Unconvertible",
    "WouldReplace",
    "Write",
    "WriteGate",
    "digest_of",
    "kind_of",
    "make_key",
    "no_record",
    "split_key",
    "unreadable",
]
