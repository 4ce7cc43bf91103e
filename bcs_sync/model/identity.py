"""A cluster's identity tells it from any other that may come to answer at its address."""

from bcs_sync.errors import SyncError


def describe_foreign_records(cluster: str, target: str) -> str:
    return (
        f"{target} has the records of another cluster under this id, so nothing is written: they do not match the "
        f"identity of the cluster that answers. Put its address right, or if the cluster was rebuilt, "
        f"review `bcs-sync diff --cluster {cluster}` and run `bcs-sync trust {cluster}` while the fleet runs"
    )


class OtherCluster(SyncError):
    def __init__(self, cluster: str, answering: str, trusted: str, *, is_pinned: bool) -> None:
        remedy = "change its cluster_uid" if is_pinned else f"run `bcs-sync trust {cluster}`"
        super().__init__(
            f"another cluster answers at its address, so nothing is written: the identity is {answering}, "
            f"and should be {trusted}. Put the address right, or if the cluster was rebuilt, "
            f"review `bcs-sync diff --cluster {cluster}` and {remedy}"
        )
