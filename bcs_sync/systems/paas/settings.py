"""The [paas] table."""

from collections.abc import Sequence
from typing import Annotated

from bcs_sync.api.provider import ProviderTable
from bcs_sync.api.rules import ClusterUse, Idle, IdleRules, SettingsSpec, Tables, tls_without_https
from bcs_sync.api.table import Effect, MustAgree
from bcs_sync.api.tls import Tls
from bcs_sync.api.values import HeaderText, HttpUrl, Timeout, Token
from bcs_sync.systems.storage.settings import can_be_found


class Paas(ProviderTable):
    secret_keys = ("app_secret",)

    url: Annotated[HttpUrl, Effect.LIVE, MustAgree]
    environment: Annotated[str, Effect.LIVE, MustAgree]
    app_code: Annotated[HeaderText | None, Effect.LIVE] = None
    app_secret: Annotated[Token | None, Effect.LIVE] = None
    timeout: Annotated[Timeout, Effect.LIVE] = 20
    tls: Annotated[Tls | None, Effect.LIVE] = None


def _check(settings: Tables, uses: Sequence[ClusterUse]) -> None:
    if settings.table("paas") and not settings.table("cmdb"):
        raise ValueError("paas: its clusters go to CMDB, but there is no [cmdb] table")
    if settings.table("paas") and not can_be_found(settings):
        raise ValueError("paas: its clusters are read from storage; give storage.urls or bcs_zookeeper")


class PaasRules(IdleRules):
    def of_tables(self, uses: Sequence[ClusterUse]) -> Idle:
        if paas := self.settings.table("paas"):
            yield from tls_without_https(paas, "paas", [paas.url])


SETTINGS = SettingsSpec(check=_check, idle=PaasRules, rank=60)
