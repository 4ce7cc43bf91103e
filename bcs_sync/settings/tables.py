"""The tables of the settings file that belong to no outside system."""

from typing import Annotated, Self

from pydantic import Field, model_validator

from bcs_sync.api.table import Effect, MustAgree, Table
from bcs_sync.api.values import (
    Address,
    Listen,
    Login,
    Number,
    Whole,
)


class Guard(Table):
    """Deletions are held when they exceed `max_count` and their own percentage."""

    max_count: Annotated[Whole, Field(ge=0), Effect.LIVE, MustAgree] = 10
    max_percent: Annotated[Number, Field(ge=0, le=100), Effect.LIVE, MustAgree] = 30
    live_percent: Annotated[Annotated[Number, Field(ge=0, lt=100)] | None, Effect.LIVE, MustAgree] = None
    live_window: Annotated[Number, Field(ge=1, le=86_400), Effect.LIVE, MustAgree] = 300


class Flower(Table):
    secret_keys = ("basic_auth", "read_only_auth")

    listen: Annotated[Listen, Effect.RESTART] = Address("127.0.0.1", 5555)
    basic_auth: Annotated[Login | None, Effect.LIVE] = None
    read_only_auth: Annotated[Login | None, Effect.LIVE] = None

    @model_validator(mode="after")
    def _require_two_logins(self) -> Self:
        if self.read_only_auth and self.read_only_auth == self.basic_auth:
            raise ValueError("read_only_auth is the same as basic_auth; give it a login of its own")
        return self


class Metrics(Table):
    listen: Listen = Address("127.0.0.1", 9108)
    liveness_listen: Listen | None = None
