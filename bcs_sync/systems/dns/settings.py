"""The [dns] table."""

import re
from collections.abc import Sequence
from typing import Annotated, Any, Self

from pydantic import AfterValidator, Field, model_validator

from bcs_sync.api.rules import ClusterUse, Idle, IdleRules, SettingsSpec, Tables, tls_without_https
from bcs_sync.api.table import Effect, MustAgree, Table
from bcs_sync.api.tls import Tls
from bcs_sync.api.values import (
    LIST,
    Concurrency,
    HeaderText,
    HttpUrl,
    Password,
    Rate,
    Timeout,
    Whole,
    as_list,
    with_scheme,
)
from bcs_sync.model.findings import Finding

DNS_NAME = "dns"  # the kind of its records


def _zone(text: str) -> str:
    if not re.fullmatch(r"[a-z0-9_-]{1,63}(\.[a-z0-9_-]{1,63}){0,9}", zone := text.lower().strip(".")):
        raise ValueError("expected a DNS name, such as bcs.com")
    return zone


def _etcd_path(text: str) -> str:
    if not re.fullmatch(r"[^\s/]+(/[^\s/]+)*", path := text.strip("/")) or not path.isprintable():
        raise ValueError("expected a path, such as /bluekingdns")
    return f"/{path}"


Zone = Annotated[str, AfterValidator(_zone)]
EtcdPath = Annotated[str, AfterValidator(_etcd_path)]


class Dns(Table):
    secret_keys = ("password",)

    etcd: Annotated[list[HttpUrl], Field(min_length=1), LIST, Effect.RESTART, MustAgree]
    user: Annotated[HeaderText | None, Effect.REOPEN] = None
    password: Annotated[Password | None, Effect.REOPEN] = None
    zone: Annotated[Zone, Effect.RESTART, MustAgree] = "bcs.com"
    path: Annotated[EtcdPath, Effect.RESTART, MustAgree] = "/bluekingdns"
    ttl: Annotated[Whole, Field(ge=1, le=86_400), Effect.RESTART, MustAgree] = 5
    tls: Annotated[Tls | None, Effect.REOPEN] = None
    timeout: Annotated[Timeout, Effect.REOPEN] = 5
    concurrency: Annotated[Concurrency, Effect.REOPEN] = 8
    max_writes_per_second: Annotated[Rate | None, Effect.REOPEN, MustAgree] = None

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


def number_in(cluster_id: str) -> str:
    """The part of an id that goes into DNS names."""
    return re.split("[-.]", cluster_id)[-1].lower()


def _check(settings: Tables, uses: Sequence[ClusterUse]) -> None:
    places: dict[str, str] = {}
    for use in uses:
        if "dns" in use.targets and (other := places.setdefault(number_in(use.cluster.id), use.place)) != use.place:
            raise ValueError(f"{use.place}.id: its DNS names would be those of {other}, whose id ends alike")


class DnsRules(IdleRules):
    def of_tables(self, uses: Sequence[ClusterUse]) -> Idle:
        if dns := self.settings.table("dns"):
            if not any("dns" in use.targets for use in uses):
                yield "dns", Finding("idle-dns")
            yield from tls_without_https(dns, "dns", dns.etcd)


SETTINGS = SettingsSpec(check=_check, idle=DnsRules, known_kinds=[DNS_NAME], rank=50)
