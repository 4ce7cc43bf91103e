"""The [cmdb] table, and the keys of a cluster that concern CMDB."""

from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from bcs_sync.api.table import Table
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
)
from bcs_sync.systems.kubernetes.settings import KubernetesCluster


class Cmdb(Table):
    secret_keys = ("app_secret",)

    url: HttpUrl
    api: Annotated[Literal["pods", "kube"], ANY_CASE] = "pods"
    user: HeaderText = "admin"
    supplier_id: HeaderText = "0"
    tls: Tls | None = None
    timeout: Timeout = 5
    concurrency: Concurrency = 2
    max_writes_per_second: Rate | None = None
    topology_interval: Interval = 100
    app_code: HeaderText | None = None
    app_secret: Token | None = None
    tenant_id: HeaderText | None = None
    record_environment: bool = False
    record_arguments: bool = False

    @model_validator(mode="after")
    def _check_gateway(self) -> Self:
        if (self.app_code is None) != (self.app_secret is None):
            raise ValueError("give both app_code and app_secret, or neither")
        if self.app_code and self.api != "kube":
            raise ValueError('app_code: the API gateway has only api = "kube"')
        return self


class Business(Table):
    """Owns some namespaces of a shared cluster."""

    biz_id: BizId
    namespaces: Annotated[list[str], LIST] = []
    projects: Annotated[list[str], LIST] = []


class CmdbCluster(KubernetesCluster):
    former_biz_ids: Annotated[list[BizId], LIST] = []
    cloud_id: Annotated[Whole, Field(ge=0)] | None = None
    businesses: list[Business] = []
