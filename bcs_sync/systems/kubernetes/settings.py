"""The keys of a Kubernetes cluster."""

import re
from typing import Annotated, Self

from pydantic import AfterValidator, BeforeValidator, Field, model_validator

from bcs_sync.api.cluster import Cluster
from bcs_sync.api.table import LocalPath, Table
from bcs_sync.api.values import LIST, Whole
from bcs_sync.model.words import suggestion
from bcs_sync.systems.kubernetes.gateway import GatewayKey
from bcs_sync.systems.kubernetes.kinds import GAME_KINDS, KUBERNETES_KINDS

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


class KubernetesCluster(Cluster):
    kubeconfig: LocalPath | None = None
    context: str | None = None
    gateway: GatewayKey = None
    extra_kinds: Annotated[list[_Kind], LIST] = []
    masks: list[Mask] = []
    watch_timeout: Annotated[Whole, Field(ge=1, le=3600)] = 20  # it counts only when it is given

    @model_validator(mode="after")
    def _check_kubernetes(self) -> Self:
        if self.source == "kubernetes" and self.type == "mesos":
            raise ValueError('type: a Mesos cluster cannot have source = "kubernetes"')
        for key in ("kubeconfig", "context", "masks"):
            if getattr(self, key) and self.source != "kubernetes":
                raise ValueError(f'{key}: this needs source = "kubernetes"')
        groups = self.kubernetes_kinds()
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

    def watch_seconds(self) -> int | None:
        """None leaves it to the watcher."""
        return self.watch_timeout if "watch_timeout" in self.model_fields_set else None

    def kubernetes_kinds(self) -> dict[str, str | None]:
        """Each with its API group, if that is known."""
        extra: dict[str, str | None] = {}
        for kind, _, group in (each.partition(".") for each in self.extra_kinds):
            extra[kind] = extra.get(kind) or group or None
        return extra | KUBERNETES_KINDS
