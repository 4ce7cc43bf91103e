"""The [cmdb] table, and the keys of a cluster that concern CMDB."""

import re
from collections.abc import Collection
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, Field, PrivateAttr, model_validator

from bcs_sync.api.rules import SettingsSpec
from bcs_sync.api.table import Effect, MustAgree, Table
from bcs_sync.api.tls import Tls
from bcs_sync.api.values import (
    ANY_CASE,
    LIST,
    BizId,
    Concurrency,
    HeaderText,
    HttpUrl,
    Interval,
    Rate,
    Timeout,
    Token,
    Whole,
    as_list,
)
from bcs_sync.model.words import plain_key, suggestion
from bcs_sync.systems.kubernetes.kinds import GAME_KINDS, KUBERNETES_KINDS
from bcs_sync.systems.kubernetes.settings import KubernetesCluster

INDEPENDENT, SHARED = "INDEPENDENT_CLUSTER", "SHARE_CLUSTER"
EDITABLE_CLUSTER_FIELDS = ("name", "version", "network_type", "region", "environment", "network")
_FIXED_CLUSTER_FIELDS = ("xid", "vpc", "scheduling_engine")
CLUSTER_FIELDS = [*EDITABLE_CLUSTER_FIELDS, *_FIXED_CLUSTER_FIELDS, "type"]


def checked_annotation(text: str) -> str:
    if not re.fullmatch(r"([A-Za-z0-9.-]{1,253}/)?[A-Za-z0-9._-]{1,63}", text):
        raise ValueError("expected the key of an annotation, such as io.tencent.bcs.projectcode")
    return text


def _cluster_fields(given: dict[str, Any]) -> dict[str, Any]:
    fields: dict[str, Any] = {}
    for key, value in given.items():
        if (name := plain_key(key)) not in CLUSTER_FIELDS:
            raise ValueError(f"unknown key {key[:100]!r}; {suggestion(name[:100], CLUSTER_FIELDS)}")
        if name in fields:
            raise ValueError(f"{name} is given twice, in two spellings")
        values = as_list(value) if name == "network" else [value]
        if not (isinstance(values, list) and all(isinstance(each, str) for each in values)):
            raise ValueError(f"{name}: expected {'a list of texts' if name == 'network' else 'text'} in quotes")
        fields[name] = [each.strip() for each in values] if name == "network" else value.strip()
    if "type" in fields:
        fields["type"] = fields["type"].upper()
        if fields["type"] not in (INDEPENDENT, SHARED):
            raise ValueError(f"type: expected {INDEPENDENT} or {SHARED}")
    return fields


def _custom_workload(text: str) -> str:
    if not re.fullmatch(r"[A-Za-z][A-Za-z0-9]{0,62}", text):
        raise ValueError("expected a kind without its group, such as BkApp; the group goes in extra_kinds")
    return text[0].upper() + text[1:]


_Annotation = Annotated[str, AfterValidator(checked_annotation)]
_CustomWorkload = Annotated[str, AfterValidator(_custom_workload)]


class Cmdb(Table):
    secret_keys = ("app_secret",)

    url: Annotated[HttpUrl, Effect.RESTART, MustAgree]
    api: Annotated[Literal["pods", "kube"], ANY_CASE, Effect.RESTART, MustAgree] = "kube"
    user: Annotated[HeaderText, Effect.REOPEN] = "admin"
    supplier_id: Annotated[HeaderText, Effect.RESTART, MustAgree] = "0"
    tls: Annotated[Tls | None, Effect.REOPEN] = None
    timeout: Annotated[Timeout, Effect.REOPEN] = 5
    concurrency: Annotated[Concurrency, Effect.REOPEN] = 2
    max_writes_per_second: Annotated[Rate | None, Effect.REOPEN, MustAgree] = None
    topology_interval: Annotated[Interval, Effect.REOPEN] = 100
    app_code: Annotated[HeaderText | None, Effect.REOPEN] = None
    app_secret: Annotated[Token | None, Effect.REOPEN] = None
    tenant_id: Annotated[HeaderText | None, Effect.REOPEN, MustAgree] = None
    record_environment: Annotated[bool, Effect.RESTART, MustAgree] = False
    record_arguments: Annotated[bool, Effect.RESTART, MustAgree] = False
    replace_inherited_pods: Annotated[bool, Effect.REOPEN, MustAgree] = False
    operator_chain: Annotated[bool, Effect.REOPEN, MustAgree] = True
    tenant_users: Annotated[dict[HeaderText, HeaderText], Effect.REOPEN] = {}
    project_annotation: Annotated[_Annotation, Effect.REOPEN, MustAgree] = "io.tencent.bcs.projectcode"

    _is_api_remembered: bool = PrivateAttr(False)

    @model_validator(mode="after")
    def _check_gateway(self) -> Self:
        if (self.app_code is None) != (self.app_secret is None):
            raise ValueError("give both app_code and app_secret, or neither")
        if self.app_code and self.api != "kube":
            raise ValueError('app_code: the API gateway has only api = "kube"')
        return self

    def after_writing(self, apis: Collection[str]) -> Self:
        """Unless the settings name an API, a fleet that has written through the pod API keeps to it."""
        # 0.1.0 did not note the API, and the pod API was its default.
        if "api" in self.model_fields_set or self.app_code or not ("pods" in apis or set(apis) == {""}):
            return self
        table = self.model_copy(update={"api": "pods"})
        table._is_api_remembered = True
        return table

    def warnings(self) -> list[str]:
        advice = 'write api = "pods" under [cmdb], or it changes to the kube API if Redis and the database are lost'
        remembered = f"cmdb.api is not set, and this fleet keeps to the pod API since it has written there; {advice}"
        return [remembered] if self._is_api_remembered else []

    def unrecorded_fields(self) -> list[str]:
        """Those of a container."""
        choices = {"args": self.record_arguments, "environment": self.record_environment}
        return [name for name, is_recorded in choices.items() if not is_recorded]

    def as_seen_by(self, cluster: "CmdbCluster") -> Self:
        """With that cluster's tenant, and the user in it."""
        tenant = cluster.tenant_id or self.tenant_id
        # A key with capitals also serves the tenant of that name in lower case.
        users = {name.lower(): user for name, user in self.tenant_users.items()} | self.tenant_users
        return self.model_copy(update={"tenant_id": tenant, "user": users.get(tenant or "", self.user)})


class Business(Table):
    """Owns some namespaces of a shared cluster."""

    biz_id: BizId
    namespaces: Annotated[list[str], LIST] = []
    projects: Annotated[list[str], LIST] = []


class CmdbCluster(KubernetesCluster):
    cloud_id: Annotated[Annotated[Whole, Field(ge=0)] | None, Effect.RESNAPSHOT, MustAgree] = None
    businesses: Annotated[list[Business], Effect.RESNAPSHOT, MustAgree] = []
    # A plain table, because a provider's listing completes it as it is.
    cmdb_fields: Annotated[dict[str, Any], AfterValidator(_cluster_fields), Effect.REOPEN, MustAgree] = {}
    host_id: Annotated[Annotated[Whole, Field(gt=0)] | None, Effect.RESNAPSHOT, MustAgree] = None
    operator: Annotated[HeaderText | None, Effect.REOPEN, MustAgree] = None
    custom_workloads: Annotated[list[_CustomWorkload], LIST, Effect.RESNAPSHOT, MustAgree] = []

    def custom_kinds(self) -> list[str]:
        """Those of `custom_workloads` that are read, and are none of the kinds that Kubernetes or CMDB has anyway."""
        wanted = set(map(str.lower, self.custom_workloads))
        read = self.kubernetes_kinds() if wanted and not self.is_mesos else ()
        return [kind for kind in read if kind.lower() in wanted and kind not in (*KUBERNETES_KINDS, *GAME_KINDS)]


SETTINGS = SettingsSpec(
    cluster=CmdbCluster,
    idle="bcs_sync.systems.cmdb.idle:CmdbRules",
    # A cluster's `environment` is a word such as "prod".
    open_fields={"cluster": [*CLUSTER_FIELDS, "network", "network[]"]},
    rank=40,
)
