"""The tables of the settings file that belong to no outside system."""

from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from bcs_sync.api.table import Table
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
    cadvisor_port: Annotated[Whole, Field(ge=1, le=65535)] = 4194
    interval: Annotated[Number, Field(ge=0.1, le=3600)] = 10
    timeout: Timeout = 3
    tolerance: Annotated[Number, Field(ge=0, lt=1)] = 0.2
    up_cooldown: _Pause = 180
    down_cooldown: _Pause = 300
    down_window: _Pause = 300
    tls: Tls | None = None


class Election(Table):
    enabled: bool = True
    address: Annotated[str, Field(pattern=r"^[\w.:-]+$")] = "127.0.0.1"
    scheme: Annotated[Literal["http", "https"], ANY_CASE] = "http"
    rewrite_interval: Annotated[Number, Field(ge=1, le=200)] = 180


class Guard(Table):
    """Deletions are held when they exceed `max_count` and their own percentage."""

    max_count: Annotated[Whole, Field(ge=0)] = 10
    max_percent: Annotated[Number, Field(ge=0, le=100)] = 30
    live_percent: Annotated[Number, Field(ge=0, lt=100)] | None = None
    live_window: Annotated[Number, Field(ge=1, le=86_400)] = 300


class Sentinel(Table):
    secret_keys = ("password",)

    master: HeaderText = "mymaster"
    user: HeaderText | None = None
    password: Password | None = None


class Flower(Table):
    secret_keys = ("basic_auth", "read_only_auth")

    listen: Listen = Address("127.0.0.1", 5555)
    basic_auth: Login | None = None
    read_only_auth: Login | None = None

    @model_validator(mode="after")
    def _require_two_logins(self) -> Self:
        if self.read_only_auth and self.read_only_auth == self.basic_auth:
            raise ValueError("read_only_auth is the same as basic_auth; give it a login of its own")
        return self


class Metrics(Table):
    listen: Listen = Address("127.0.0.1", 9108)
    liveness_listen: Listen | None = None
