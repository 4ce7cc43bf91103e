"""The [history] table: where the fleet's database is, and how long it remembers."""

import re
from pathlib import Path
from typing import Annotated

from pydantic import AfterValidator, Field, SecretStr, ValidationInfo

from bcs_sync.api.table import Effect, Table, with_home
from bcs_sync.api.values import Number
from bcs_sync.database.spec import POSTGRESQL, SQLITE

_EXPECTED = "expected sqlite:///file, sqlite:////absolute/file or postgresql://user:password@host:port/database"


def _database_url(secret: SecretStr, info: ValidationInfo) -> SecretStr:
    scheme, _, rest = secret.get_secret_value().strip().partition("://")
    scheme = scheme.lower().partition("+")[0]  # other programs name their driver there
    if scheme == "sqlite":
        return SecretStr(f"{SQLITE}{_file(rest, Path((info.context or {}).get('folder', '')))}")
    # A password may hold any character, so the login is all that comes before the last "@".
    login, at, place = rest.rpartition("@")
    match = re.fullmatch(r"([^/?\s]*/[^/?\s]+)/?(\?\S+)?", place)
    if scheme not in ("postgresql", "postgres") or not match:
        raise ValueError(_EXPECTED)
    servers = match[1].partition("/")[0]
    if servers and not all(re.fullmatch(r"([\w.%-]+|\[[\w:.]+\])(:\d{1,5})?", each) for each in servers.split(",")):
        raise ValueError(_EXPECTED)
    return SecretStr(f"{POSTGRESQL}{login}{at}{match[1]}{match[2] or ''}")


def _file(path: str, folder: Path) -> Path:
    if not path.startswith("/") or not path.strip("/") or not path.isprintable():
        raise ValueError(_EXPECTED)
    if ":memory:" in path or "?" in path:
        raise ValueError("SQLite needs a file that all roles can open, and takes no options")
    return (folder / with_home(path[1:])).absolute()


class History(Table):
    secret_keys = ("url",)

    url: Annotated[Annotated[SecretStr, AfterValidator(_database_url)] | None, Effect.LIVE] = None
    keep_days: Annotated[Number, Field(gt=0, le=36_500), Effect.LIVE] = 30
    record_objects: Annotated[bool, Effect.LIVE] = True
