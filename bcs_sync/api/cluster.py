"""What the settings say of every cluster. A source or a target can add keys in a subclass."""

from typing import Annotated, Literal

from bcs_sync.api.table import Table
from bcs_sync.api.tls import Tls
from bcs_sync.api.values import ANY_CASE, LIST, BizId, ClusterId, Ensemble, Hosts, Login


class Cluster(Table):
    secret_keys = ("zookeeper_auth",)

    id: ClusterId
    source: Annotated[str, ANY_CASE] = "zookeeper"
    type: Annotated[Literal["mesos", "k8s"], ANY_CASE] | None = None
    zookeeper: Ensemble | None = None
    zookeeper_auth: Login | None = None
    zookeeper_tls: Tls | None = None
    bcs_zookeeper: Hosts | None = None
    biz_id: BizId | None = None
    targets: Annotated[list[Annotated[str, ANY_CASE]], LIST] | None = None
    dry_run: bool = False

    @property
    def is_mesos(self) -> bool:
        if self.type or self.source == "kubernetes":
            return self.type == "mesos"
        return self.source == "zookeeper" or "mesos" in self.id.lower()
