"""The [paas] table."""

from bcs_sync.api.provider import ProviderTable
from bcs_sync.api.tls import Tls
from bcs_sync.api.values import HeaderText, HttpUrl, Timeout, Token


class Paas(ProviderTable):
    secret_keys = ("app_secret",)

    url: HttpUrl
    environment: str
    app_code: HeaderText | None = None
    app_secret: Token | None = None
    timeout: Timeout = 20
    tls: Tls | None = None
