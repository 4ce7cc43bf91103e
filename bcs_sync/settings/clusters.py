"""A cluster's table."""

import re
from typing import Annotated, Literal, Self

from pydantic import AfterValidator, BeforeValidator, Field, model_validator

from bcs_sync.api.table import LocalPath, Table, suggestion
from bcs_sync.api.tls import Tls
from bcs_sync.api.values import ANY_CASE, LIST, BizId, ClusterId, Ensemble, Hosts, Login, Whole, one_of
from bcs_sync.model.kinds import GAME_KINDS, KUBERNETES_KINDS
from bcs_sync.settings.plugins import AUTOSCALER, SOURCES, TARGET_NAMES

_USUAL_KINDS = {kind.lower(): kind for kind in (*KUBERNETES_KINDS, *GAME_KINDS, "Secret", "Ingress")}


def _kind(text: str) -> str:
    if not re.fullmatch(r"[A-Za-z][A-Za-z0-9]{0,62}(\.[A-Za-z0-9.-]{1,253})?", text):
        raise ValueError("expected Kind or Kind.group, such as Ingress.networking.k8s.io")
    kind, dot, group = text.partition(".")
    return _USUAL_KINDS.get(kind.lower(), kind[0].upper() + kind[1:]) + dot + group.lower()


_Kind = Annotated[str, AfterValidator(_kind)]


class Mask(Table):
    kind: _Kind
    namespace: str = ""
    path: Annotated[
        list[Annotated[str, Field(min_length=1)]],
        Field(min_length=1, max_length=64),
        BeforeValidator(lambda value: value.split(".") if isinstance(value, str) else value),
    ]


class Business(Table):
    """Owns some namespaces of a shared cluster."""

    biz_id: BizId
    namespaces: Annotated[list[str], LIST] = []
    projects: Annotated[list[str], LIST] = []


def number_in(cluster_id: str) -> str:
    """The part of an id that goes into DNS names."""
    return re.split("[-.]", cluster_id)[-1].lower()


class Cluster(Table):
    _secret_keys = ("zookeeper_auth",)

    id: ClusterId
    source: Annotated[str, ANY_CASE, one_of(list(SOURCES))] = "zookeeper"
    type: Annotated[Literal["mesos", "k8s"], ANY_CASE] | None = None
    zookeeper: Ensemble | None = None
    zookeeper_auth: Login | None = None
    zookeeper_tls: Tls | None = None
    bcs_zookeeper: Hosts | None = None
    netservice_zookeeper: Hosts | None = None
    biz_id: BizId | None = None
    former_biz_ids: Annotated[list[BizId], LIST] = []
    targets: Annotated[list[Annotated[str, ANY_CASE, one_of([*TARGET_NAMES, AUTOSCALER])]], LIST] | None = None
    dry_run: bool = False
    kubeconfig: LocalPath | None = None
    context: str | None = None
    extra_kinds: Annotated[list[_Kind], LIST] = []
    masks: list[Mask] = []
    watch_timeout: Annotated[Whole, Field(ge=1, le=3600)] = 20
    cloud_id: Annotated[Whole, Field(ge=0)] | None = None
    businesses: list[Business] = []

    @model_validator(mode="after")
    def _check_source(self) -> Self:
        if self.source == "zookeeper":
            if self.zookeeper is None:
                raise ValueError("zookeeper: this key is required, unless there is another `source`")
            if self.type == "k8s":
                raise ValueError('type: only a Mesos cluster can have source = "zookeeper"')
        elif needy := {"dns", AUTOSCALER}.intersection(self.targets or ()):
            raise ValueError(f'targets: {min(needy)} needs source = "zookeeper"')
        elif self.source == "kubernetes":
            if self.type == "mesos":
                raise ValueError('type: a Mesos cluster cannot have source = "kubernetes"')
        elif self.source in (self.targets or ()):
            raise ValueError("targets: a cluster that is read from storage never writes to it")
        elif not self.type and "mesos" not in self.id.lower() and "k8s" not in self.id.lower():
            raise ValueError('type: the id does not tell, so give "mesos" or "k8s"')
        return self

    @model_validator(mode="after")
    def _check_kubernetes(self) -> Self:
        for key in ("kubeconfig", "context", "masks"):
            if getattr(self, key) and self.source != "kubernetes":
                raise ValueError(f'{key}: this needs source = "kubernetes"')
        groups = self._kubernetes_kinds()
        for kind, _, group in (each.partition(".") for each in self.extra_kinds):
            if group and group != groups[kind]:
                other = f"{kind}.{groups[kind]}" if groups[kind] else f"Kubernetes's own {kind}"
                raise ValueError(
                    f"extra_kinds: {kind}.{group} cannot be synced beside {other}, "
                    "because storage knows a kind by its name alone; leave it out"
                )
        names = [*groups, *(f"{kind}.{group}" for kind, group in groups.items() if group)]
        for index, mask in enumerate(self.masks):
            if mask.kind.lower() not in map(str.lower, names):
                raise ValueError(f"masks[{index}].kind: {mask.kind} is not synced; {suggestion(mask.kind, names)}")
        return self

    @property
    def is_mesos(self) -> bool:
        if self.type or self.source == "kubernetes":
            return self.type == "mesos"
        return self.source == "zookeeper" or "mesos" in self.id.lower()

    @property
    def _number(self) -> str:
        return number_in(self.id)

    def _kubernetes_kinds(self) -> dict[str, str | None]:
        """Each with its API group, if that is known."""
        extra: dict[str, str | None] = {}
        for kind, _, group in (each.partition(".") for each in self.extra_kinds):
            extra[kind] = extra.get(kind) or group or None
        return extra | KUBERNETES_KINDS
