"""The [paas] table."""

from typing import Annotated

from bcs_sync.api.table import Table
from bcs_sync.api.tls import Tls
from bcs_sync.api.values import (
    LIST,
    HeaderText,
    HttpUrl,
    Interval,
    Timeout,
    Token,
)


class Paas(Table):
    secret_keys = ("app_secret",)

    url: HttpUrl
    environment: str
    app_code: HeaderText | None = None
    app_secret: Token | None = None
    include: Annotated[list[str], LIST] = ["*"]
    exclude: Annotated[list[str], LIST] = []
    dry_run: bool = False
    interval: Interval = 600
    timeout: Timeout = 20
    tls: Tls | None = None
