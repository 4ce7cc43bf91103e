"""The [cluster_manager] table."""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, Any, Self

from pydantic import (
    AfterValidator,
    ModelWrapValidatorHandler,
    PrivateAttr,
    TypeAdapter,
    ValidationInfo,
    model_validator,
)

from bcs_sync.api.provider import ProviderTable
from bcs_sync.api.rules import ClusterUse, Idle, IdleRules, SettingsSpec, tls_without_https
from bcs_sync.api.table import Effect, LocalPath, MustAgree
from bcs_sync.api.tls import Tls
from bcs_sync.api.values import LIST, BizId, HeaderText, HttpUrl, Interval, Timeout, Token
from bcs_sync.systems.kubernetes.settings import Gateway


def _root(url: str) -> str:
    """People often know the gateway by the prefix of its services."""
    return re.sub(r"(?<!/)/bcsapi(/v4(/.*)?)?$", "", url)


class ClusterManager(ProviderTable):
    secret_keys = ("token",)

    url: Annotated[HttpUrl, AfterValidator(_root), Effect.REOPEN, MustAgree]
    token: Annotated[Token, Effect.REOPEN]
    tls: Annotated[Tls | None, Effect.REOPEN] = None
    timeout: Annotated[Timeout, Effect.REOPEN] = 20
    interval: Annotated[Interval, Effect.REOPEN] = 60
    biz_id: Annotated[BizId | None, Effect.LIVE, MustAgree] = None
    tenants: Annotated[list[HeaderText], LIST, Effect.LIVE, MustAgree] = []

    _token_file: Path | None = PrivateAttr(None)

    @model_validator(mode="wrap")
    @classmethod
    def _note_token_file(cls, given: Any, validate: ModelWrapValidatorHandler[Self], info: ValidationInfo) -> Self:
        table = validate(given)
        if isinstance(given, dict) and (name := given.get("token_file")) is not None:
            table._token_file = TypeAdapter(LocalPath).validate_python(str(name), context=info.context)
        return table

    @property
    def gateway(self) -> Gateway:
        return Gateway(self.url, self._token_file or self.token, self.tls)


class ClusterManagerRules(IdleRules):
    def of_tables(self, uses: Sequence[ClusterUse]) -> Idle:
        if manager := self.settings.table("cluster_manager"):
            yield from tls_without_https(manager, "cluster_manager", [manager.url])


SETTINGS = SettingsSpec(idle=ClusterManagerRules, rank=70)
