"""The [election] table."""

from typing import Annotated, Literal

from pydantic import Field

from bcs_sync.api.table import Effect, MustAgree, Table
from bcs_sync.api.values import ANY_CASE, Number


class ElectionTable(Table):
    enabled: Annotated[bool, Effect.RESNAPSHOT, MustAgree] = True
    address: Annotated[str, Field(pattern=r"^[\w.:-]+$"), Effect.RESNAPSHOT] = "127.0.0.1"
    scheme: Annotated[Literal["http", "https"], ANY_CASE, Effect.RESNAPSHOT] = "http"
    rewrite_interval: Annotated[Number, Field(ge=1, le=200), Effect.RESNAPSHOT] = 180
