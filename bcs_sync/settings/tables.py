"""The tables of the settings file, other than a cluster's."""

from typing import Annotated, Any, Literal, Self

from pydantic import Field, model_validator

from bcs_sync.api.table import Table
from bcs_sync.api.tls import Tls
from bcs_sync.api.values import (
    ANY_CASE,
    LIST,
    Address,
    EtcdPath,
    HeaderText,
    Hosts,
    HttpUrl,
    Interval,
    Listen,
    Login,
    Number,
    Token,
    Whole,
    Zone,
    as_list,
    with_scheme,
)

_Concurrency = Annotated[Whole, Field(ge=1, le=64)]
_Pause = Annotated[Number, Field(ge=0, le=86_400)]
_Rate = Annotated[Number, Field(ge=1)]
_Timeout = Annotated[Number, Field(gt=0, le=120)]


class Storage(Table):
    _secret_keys = ("token",)

    urls: Annotated[list[HttpUrl], Field(min_length=1), LIST] | None = None
    zookeeper: Hosts | None = None
    token: Token | None = None
    tls: Tls | None = None
    timeout: _Timeout = 5
    concurrency: _Concurrency = 32
    max_writes_per_second: _Rate | None = None
    list_interval: Annotated[Number, Field(ge=1, le=60)] = 50


class Cmdb(Table):
    _secret_keys = ("app_secret",)

    url: HttpUrl
    api: Annotated[Literal["pods", "kube"], ANY_CASE] = "pods"
    user: HeaderText = "admin"
    supplier_id: HeaderText = "0"
    tls: Tls | None = None
    timeout: _Timeout = 5
    concurrency: _Concurrency = 2
    max_writes_per_second: _Rate | None = None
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


class Dns(Table):
    _secret_keys = ("password",)

    etcd: Annotated[list[HttpUrl], Field(min_length=1), LIST]
    user: HeaderText | None = None
    password: Token | None = None
    zone: Zone = "bcs.com"
    path: EtcdPath = "/bluekingdns"
    ttl: Annotated[Whole, Field(ge=1, le=86_400)] = 5
    tls: Tls | None = None
    timeout: _Timeout = 5
    concurrency: _Concurrency = 8
    max_writes_per_second: _Rate | None = None

    @model_validator(mode="before")
    @classmethod
    def _add_schemes(cls, given: Any) -> Any:
        """etcdctl takes a bare host:port too."""
        if not isinstance(given, dict) or not isinstance(endpoints := as_list(given.get("etcd")), list):
            return given
        scheme = "http" if given.get("tls") is None else "https"
        return given | {"etcd": [with_scheme(each, scheme) for each in endpoints]}

    @model_validator(mode="after")
    def _check_login(self) -> Self:
        if (self.user is None) != (self.password is None):
            raise ValueError("give both user and password, or neither")
        return self


class Autoscaler(Table):
    cadvisor_port: Annotated[Whole, Field(ge=1, le=65535)] = 4194
    interval: Annotated[Number, Field(ge=0.1, le=3600)] = 10
    timeout: _Timeout = 3
    tolerance: Annotated[Number, Field(ge=0, lt=1)] = 0.2
    up_cooldown: _Pause = 180
    down_cooldown: _Pause = 300
    down_window: _Pause = 300
    tls: Tls | None = None


class Netservice(Table):
    interval: Interval = 60
    timeout: _Timeout = 20
    tls: Tls | None = None


class Paas(Table):
    _secret_keys = ("app_secret",)

    url: HttpUrl
    environment: str
    app_code: HeaderText | None = None
    app_secret: Token | None = None
    include: Annotated[list[str], LIST] = ["*"]
    exclude: Annotated[list[str], LIST] = []
    dry_run: bool = False
    interval: Interval = 600
    timeout: _Timeout = 20
    tls: Tls | None = None


class Election(Table):
    enabled: bool = True
    address: Annotated[str, Field(pattern=r"^[\w.:-]+$")] = "127.0.0.1"
    scheme: Annotated[Literal["http", "https"], ANY_CASE] = "http"
    rewrite_interval: Annotated[Number, Field(ge=1, le=200)] = 180


class Guard(Table):
    """Inferred deletions are held when they exceed both limits."""

    max_count: Annotated[Whole, Field(ge=0)] = 10
    max_percent: Annotated[Number, Field(ge=0, le=100)] = 30


class Sentinel(Table):
    _secret_keys = ("password",)

    master: HeaderText = "mymaster"
    user: HeaderText | None = None
    password: Token | None = None


class Flower(Table):
    _secret_keys = ("basic_auth",)

    listen: Listen = Address("127.0.0.1", 5555)
    basic_auth: Login | None = None


class Metrics(Table):
    listen: Listen = Address("127.0.0.1", 9108)
