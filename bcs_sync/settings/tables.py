"""The tables of the settings file that belong to no outside system."""

from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from bcs_sync.api.table import Effect, MustAgree, Table
from bcs_sync.api.tls import Tls
from bcs_sync.api.values import (
    ANY_CASE,
    Address,
    HeaderText,
    Listen,
    Login,
    Number,
    Password,
    Timeout,
    Whole,
)

_Pause = Annotated[Number, Field(ge=0, le=86_400)]


class Autoscaler(Table):
    cadvisor_port: Annotated[Whole, Field(ge=1, le=65535), Effect.LIVE] = 4194
    interval: Annotated[Number, Field(ge=0.1, le=3600), Effect.LIVE, MustAgree] = 10
    timeout: Annotated[Timeout, Effect.LIVE] = 3
    tolerance: Annotated[Number, Field(ge=0, lt=1), Effect.LIVE, MustAgree] = 0.2
    up_cooldown: Annotated[_Pause, Effect.LIVE, MustAgree] = 180
    down_cooldown: Annotated[_Pause, Effect.LIVE, MustAgree] = 300
    down_window: Annotated[_Pause, Effect.LIVE, MustAgree] = 300
    tls: Annotated[Tls | None, Effect.LIVE] = None


class Election(Table):
    enabled: Annotated[bool, Effect.RESNAPSHOT, MustAgree] = True
    address: Annotated[str, Field(pattern=r"^[\w.:-]+$"), Effect.RESNAPSHOT] = "127.0.0.1"
    scheme: Annotated[Literal["http", "https"], ANY_CASE, Effect.RESNAPSHOT] = "http"
    rewrite_interval: Annotated[Number, Field(ge=1, le=200), Effect.RESNAPSHOT] = 180


class Guard(Table):
    """Deletions are held when they exceed `max_count` and their own percentage."""

    max_count: Annotated[Whole, Field(ge=0), Effect.LIVE, MustAgree] = 10
    max_percent: Annotated[Number, Field(ge=0, le=100), Effect.LIVE, MustAgree] = 30
    live_percent: Annotated[Annotated[Number, Field(ge=0, lt=100)] | None, Effect.LIVE, MustAgree] = None
    live_window: Annotated[Number, Field(ge=1, le=86_400), Effect.LIVE, MustAgree] = 300


class Sentinel(Table):
    secret_keys = ("password",)

    master: HeaderText = "mymaster"
    user: HeaderText | None = None
    password: Password | None = None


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
