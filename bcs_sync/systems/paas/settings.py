"""The [paas] table."""

from typing import Annotated

from bcs_sync.api.provider import ProviderTable
from bcs_sync.api.table import Effect, MustAgree
from bcs_sync.api.tls import Tls
from bcs_sync.api.values import HeaderText, HttpUrl, Timeout, Token


class Paas(ProviderTable):
    secret_keys = ("app_secret",)

    url: Annotated[HttpUrl, Effect.LIVE, MustAgree]
    environment: Annotated[str, Effect.LIVE, MustAgree]
    app_code: Annotated[HeaderText | None, Effect.LIVE] = None
    app_secret: Annotated[Token | None, Effect.LIVE] = None
    timeout: Annotated[Timeout, Effect.LIVE] = 20
    tls: Annotated[Tls | None, Effect.LIVE] = None
