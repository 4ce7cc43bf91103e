"""A cluster's identity tells it from any other that may come to answer at its address."""

from bcs_sync.errors import SyncError
from bcs_sync.model.findings import Finding


class OtherCluster(SyncError):
    def __init__(self, cluster: str, answering: str, trusted: str, *, is_pinned: bool) -> None:
        remedy = Finding("change-cluster-uid") if is_pinned else Finding("run-trust", cluster)
        super().__init__(Finding("other-identity", cluster, answering=answering, trusted=trusted, remedy=remedy))
