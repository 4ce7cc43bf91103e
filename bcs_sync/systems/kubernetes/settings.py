"""The keys of a Kubernetes cluster."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, Self
from uuid import UUID

from pydantic import AfterValidator, BeforeValidator, Field, PlainSerializer, PlainValidator, SecretStr, model_validator

from bcs_sync.api.rules import SettingsSpec
from bcs_sync.api.table import Effect, LocalPath, MustAgree, Table
from bcs_sync.api.tls import Tls
from bcs_sync.api.values import Whole
from bcs_sync.model.words import suggestion
from bcs_sync.systems.kubernetes.kinds import (
    EVENT,
    GAME_KINDS,
    KUBERNETES_KINDS,
    USUAL_KINDS,
    checked_kind,
    entry_of,
    may_be_usual,
)
from bcs_sync.systems.kubernetes.selection import SelectingCluster
from bcs_sync.systems.kubernetes.templates import may_copy, may_have_template

# The gateway has a route for no other ids.
CLUSTER_ID = re.compile(r"BCS-K8S-[0-9]{1,20}")


@dataclass(frozen=True)
class Gateway:
    """BCS's API gateway, which passes <url>/clusters/<id> on to that cluster."""

    url: str
    # A file is read as it changes, so a rotated token leaves the clusters' settings, and their readers, as they are.
    token: SecretStr | Path
    tls: Tls | None


def _given_gateway(value: Any) -> Gateway | None:
    """[cluster_manager] gives a cluster its gateway. A table can only decline it."""
    if value is None or isinstance(value, Gateway):
        return value
    if str(value).strip().lower() != "false":
        raise ValueError("expected false; with a [cluster_manager] table, leave it out to read through the gateway")
    return None


_GatewayKey = Annotated[Gateway | None, PlainValidator(_given_gateway), PlainSerializer(lambda each: each and each.url)]


class Mask(Table):
    kind: Annotated[str, AfterValidator(checked_kind)]
    namespace: str = ""
    path: Annotated[
        list[Annotated[str, Field(min_length=1)]],
        Field(min_length=1, max_length=64),
        BeforeValidator(lambda value: value.split(".") if isinstance(value, str) else value),
    ]
    exact: bool = False

    def is_for(self, kind: str) -> bool:
        return self.kind.partition(".")[0].lower() == kind.lower()

    def covers(self, kind: str) -> bool:
        """Its own kind, and those that may hold a template or a copy of it."""
        if self.exact or self.is_for(kind):
            return self.is_for(kind)
        return may_have_template(kind) if self.is_for("Pod") else may_copy(kind, entry_of(self.kind).kind)

    def describe(self, kind: str) -> str:
        """To someone who looks at an object of `kind`."""
        where = "any pod template" if self.is_for("Pod") else f"what it has copied from a {self.kind}"
        return ".".join(self.path) + ("" if self.is_for(kind) else f" (of {where})")


def _checked_uid(text: str) -> str:
    try:
        return str(UUID(text.strip()))
    except ValueError:
        raise ValueError("expected the uid that `kubectl get namespace kube-system -o yaml` shows") from None


class KubernetesCluster(SelectingCluster):
    kubeconfig: Annotated[LocalPath | None, Effect.RESNAPSHOT] = None
    context: Annotated[str | None, Effect.RESNAPSHOT] = None
    cluster_uid: Annotated[Annotated[str, AfterValidator(_checked_uid)] | None, Effect.RESNAPSHOT, MustAgree] = None
    gateway: Annotated[_GatewayKey, Effect.RESNAPSHOT] = None
    masks: Annotated[list[Mask], Effect.RESNAPSHOT, MustAgree] = []
    managed_fields: Annotated[bool, Effect.RESNAPSHOT, MustAgree] = False
    watch_timeout: Annotated[Annotated[Whole, Field(ge=1, le=3600)] | None, Effect.RESNAPSHOT] = None

    @model_validator(mode="after")
    def _check_kubernetes(self) -> Self:
        if self.source == "kubernetes" and self.type == "mesos":
            raise ValueError('type: a Mesos cluster cannot have source = "kubernetes"')
        for key in ("kubeconfig", "context", "masks"):
            if getattr(self, key) and self.source != "kubernetes":
                raise ValueError(f'{key}: this needs source = "kubernetes"')
        # A mask that [defaults] gives must not keep one cluster from leaving out a usual kind.
        groups = {**KUBERNETES_KINDS, **USUAL_KINDS, EVENT: "", **self.kubernetes_kinds()}
        names = [*groups, *(f"{kind}.{group}" for kind, group in groups.items() if group)]
        for index, mask in enumerate(self.masks):
            may_be_found = self.kind_patterns() or may_be_usual(mask.kind)
            if mask.kind.lower() not in map(str.lower, names) and not (mask.exact or may_be_found):
                raise ValueError(f"masks[{index}].kind: {mask.kind} is not synced; {suggestion(mask.kind, names)}")
        return self

    def pinned_identity(self) -> str | None:
        return self.cluster_uid if self.source == "kubernetes" else None

    def masked_paths(self, kind: str, namespace: str) -> list[str]:
        return [mask.describe(kind) for mask in self.masks if mask.covers(kind) and mask.namespace in ("", namespace)]

    def custom_kinds(self) -> list[str]:
        """Those that a target takes for workloads. The watcher tells each pod which of them is above it."""
        return []


def _leads_to_kubernetes(own: Mapping[str, Any], keys: Mapping[str, Any]) -> bool:
    """A key such as `namespaces` is not enough: a table that forgot its kubeconfig would get the pod's own cluster."""
    if own.get("kubeconfig") or own.get("context"):
        return True
    is_mesos = keys.get("zookeeper") or "mesos" in str(keys.get("type") or keys.get("id")).lower()
    return any(map(keys.get, ("kubeconfig", "context", "cluster_uid"))) and not is_mesos


SETTINGS = SettingsSpec(
    cluster=KubernetesCluster,
    unique_keys={"cluster_uid": "no two clusters have the same one"},
    implies_source=_leads_to_kubernetes,
    sample_cluster={},
    idle="bcs_sync.systems.kubernetes.idle:KubernetesRules",
    known_kinds={*KUBERNETES_KINDS, *GAME_KINDS},
    rank=20,
)
