"""What the settings say of every cluster. A system can add keys in a subclass."""

from collections.abc import Mapping
from typing import Annotated, Literal, Self

from pydantic import PrivateAttr

from bcs_sync.api.table import Effect, MustAgree, Table
from bcs_sync.api.tls import Tls
from bcs_sync.api.values import ANY_CASE, LIST, BizId, ClusterId, Ensemble, HeaderText, Hosts, Login
from bcs_sync.model.keys import Key


class Cluster(Table):
    secret_keys = ("zookeeper_auth",)
    default_effect = Effect.RESNAPSHOT

    id: Annotated[ClusterId, Effect.RESNAPSHOT, MustAgree]
    source: Annotated[str, ANY_CASE, Effect.RESNAPSHOT, MustAgree] = "zookeeper"
    type: Annotated[Annotated[Literal["mesos", "k8s"], ANY_CASE] | None, Effect.RESNAPSHOT, MustAgree] = None
    zookeeper: Annotated[Ensemble | None, Effect.RESNAPSHOT, MustAgree] = None
    zookeeper_auth: Annotated[Login | None, Effect.RESNAPSHOT] = None
    zookeeper_tls: Annotated[Tls | None, Effect.RESNAPSHOT] = None
    bcs_zookeeper: Annotated[Hosts | None, Effect.RESNAPSHOT, MustAgree] = None
    biz_id: Annotated[BizId | None, Effect.RESNAPSHOT, MustAgree] = None
    former_biz_ids: Annotated[list[BizId], LIST, Effect.REOPEN, MustAgree] = []
    tenant_id: Annotated[HeaderText | None, Effect.RESNAPSHOT, MustAgree] = None
    targets: Annotated[Annotated[list[Annotated[str, ANY_CASE]], LIST] | None, Effect.RESNAPSHOT, MustAgree] = None
    dry_run: Annotated[bool, Effect.RESNAPSHOT, MustAgree] = False

    _found_kinds: Mapping[str, str] = PrivateAttr({})
    _awaits_listing: bool = PrivateAttr(False)

    @property
    def is_mesos(self) -> bool:
        if self.type or self.source == "kubernetes":
            return self.type == "mesos"
        return self.source == "zookeeper" or "mesos" in self.id.lower()

    @property
    def found_kinds(self) -> Mapping[str, str]:
        """All that its source has ever raised with FoundKinds."""
        return self._found_kinds

    def with_found_kinds(self, kinds: Mapping[str, str]) -> Self:
        cluster = self.model_copy()
        cluster._found_kinds = {**self._found_kinds, **kinds}
        return cluster

    @property
    def awaits_listing(self) -> bool:
        """A provider that may complete its keys has never answered."""
        return self._awaits_listing

    def awaiting_listing(self) -> Self:
        cluster = self.model_copy()
        cluster._awaits_listing = True
        return cluster

    def as_read_for(self, *, takes_all_kinds: bool, takes_log: bool) -> Self:
        """What its source is opened with, given what its targets take. A subclass can spare the source some work."""
        return self

    def pinned_identity(self) -> str | None:
        """The identity that its source must give. With None, the first one that it gives is remembered."""
        return None

    # A subclass whose keys choose some of a kind's objects overrides the rest. Other records are not ours to delete.

    def selects(self, key: Key) -> bool:
        return True

    def selects_labels(self, kind: str, labels: Mapping[str, object] | None) -> bool:
        """Given the labels of a record, or None if its target cannot tell."""
        return True

    def selects_content(self, kind: str, content: bytes) -> bool:
        """The same for an object, which may have been delivered under other settings."""
        return True

    def selection(self) -> str:
        """A text that changes whenever those three answer differently. Empty if they select everything."""
        return ""

    def without_selection(self) -> Self:
        """The same cluster, if it selected everything."""
        return self

    def listed_namespaces(self) -> list[str]:
        """Those that are read one by one. Empty if the whole cluster is read."""
        return []
