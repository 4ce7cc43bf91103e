"""The [cluster_manager] table."""

import re
from collections.abc import Sequence
from typing import Annotated

from pydantic import AfterValidator

from bcs_sync.api.provider import ProviderTable
from bcs_sync.api.rules import ClusterUse, Idle, IdleRules, SettingsSpec, tls_without_https
from bcs_sync.api.table import Effect, MustAgree, TokenTable
from bcs_sync.api.tls import Tls
from bcs_sync.api.values import LIST, BizId, HeaderText, HttpUrl, Interval, Timeout, Token
from bcs_sync.systems.kubernetes.settings import Gateway


def _root(url: str) -> str:
    """People often know the gateway by the prefix of its services."""
    return re.sub(r"(?<!/)/bcsapi(/v4(/.*)?)?$", "", url)


class ClusterManager(TokenTable, ProviderTable):
    url: Annotated[HttpUrl, AfterValidator(_root), Effect.REOPEN, MustAgree]
    token: Annotated[Token, Effect.REOPEN]
    tls: Annotated[Tls | None, Effect.REOPEN] = None
    timeout: Annotated[Timeout, Effect.REOPEN] = 20
    interval: Annotated[Interval, Effect.REOPEN] = 60
    biz_id: Annotated[BizId | None, Effect.LIVE, MustAgree] = None
    tenants: Annotated[list[HeaderText], LIST, Effect.LIVE, MustAgree] = []

    @property
    def gateway(self) -> Gateway:
        return Gateway(self.url, self.token_file or self.token, self.tls)


class ClusterManagerRules(IdleRules):
    def of_tables(self, uses: Sequence[ClusterUse]) -> Idle:
        if manager := self.settings.table("cluster_manager"):
            yield from tls_without_https(manager, "cluster_manager", [manager.url])


SETTINGS = SettingsSpec(idle=ClusterManagerRules, rank=70)
