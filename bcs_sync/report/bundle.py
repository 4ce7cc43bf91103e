"""The support bundle: what someone needs who helps from afar. It names objects, and never holds their content."""

import inspect
import platform
import re
import time
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import suppress
from importlib import metadata
from itertools import islice
from pathlib import Path
from typing import Any
from urllib.parse import unquote

from pydantic import BaseModel, SecretBytes, SecretStr

from bcs_sync.api import Cluster
from bcs_sync.api.values import Address
from bcs_sync.audit.entries import Query
from bcs_sync.audit.queries import alike_as_one, read_audit
from bcs_sync.errors import SyncError
from bcs_sync.ledger import redis_client
from bcs_sync.ledger.servers import RedisServers
from bcs_sync.logs import describe_fault, iso_time
from bcs_sync.model.words import HIDDEN
from bcs_sync.report.observe import naming_redis_errors
from bcs_sync.report.scope import Scope, Tell
from bcs_sync.report.status import Json, failures, reconciliations, report
from bcs_sync.settings import state_dir
from bcs_sync.settings.redis_urls import URL_FILE
from bcs_sync.settings.whole import Settings
from bcs_sync.systems.kubernetes.settings import Gateway

_ROWS = 1000  # of each list
_AUDIT_ENTRIES, _AUDIT_ENTRIES_READ = 200, 20_000
# A shorter one may be a common word, and hiding that everywhere would give it away.
_SHORTEST_SCRUBBED = 8
_REDIS_FACTS = (
    *("redis_version", "valkey_version", "redis_mode", "role", "uptime_in_seconds", "connected_clients"),
    *("used_memory", "maxmemory", "maxmemory_policy", "evicted_keys"),
)
_PLUGIN_GROUPS = ("bcs_sync.sources", "bcs_sync.targets", "bcs_sync.clusters", "bcs_sync.settings")


def bundle(scope: Scope, settings_error: str = "", tell: Tell = lambda _: None) -> Json:
    """It is wanted most when things are broken, so a part that cannot be read is only named, under `missing`."""
    settings, missing = scope.settings, {"some settings": settings_error} if settings_error else {}
    masked = MaskedSettings(settings)

    def audit() -> list[Json]:
        query = Query(cluster=scope.cluster, target=scope.target, last=_AUDIT_ENTRIES_READ)
        entries, errors = read_audit(scope.redis_servers, scope.installation.database, query)
        entries = alike_as_one(entries)[-_AUDIT_ENTRIES:]
        if errors:
            missing["some of audit"] = "; ".join(map(str, errors))
        # A reason is free text, and an approval names every record that it deleted.
        return [each | {"reason": each["reason"] and HIDDEN, "details": _counted(each["details"])} for each in entries]

    readers: dict[str, Callable[[], Any]] = {
        "versions": _versions,
        "settings": lambda: masked.json,
        "redis": lambda: _redis_facts(scope.redis_servers),
        "status": lambda: report(scope, settings_error),
        "failed": lambda: list(islice(failures(scope.live_routes(), sample=True), _ROWS)),
        "reconciliations": lambda: _worth_sending(reconciliations(scope.live_routes())),
        "audit": audit,
    }
    parts: Json = {"time": iso_time(time.time()), "missing": missing}
    for name, read in readers.items():
        tell(f"Reading {name}")
        try:
            with naming_redis_errors(scope.redis_servers):
                parts[name] = read()
        except SyncError as error:
            missing[name] = str(error)
        except Exception as error:
            missing[name] = f"reading it raised {describe_fault(error)}"
    return scrubbed(parts, [*masked.hidden, *_made_by_up(scope)])


def _versions() -> Json:
    names = [re.split(r"[^\w.-]", each)[0] for each in metadata.requires("bcs-sync") or () if "extra ==" not in each]
    plugins = (each for group in _PLUGIN_GROUPS for each in metadata.entry_points(group=group))
    names += sorted({each.dist.name for each in plugins if each.dist} - {"bcs-sync"})
    return {
        "bcs-sync": metadata.version("bcs-sync"),
        "python": platform.python_version(),
        "system": platform.platform(),
        "packages": {name: _version_of(name) for name in (*names, "kombu")},
    }


def _version_of(package: str) -> str | None:
    with suppress(metadata.PackageNotFoundError):
        return metadata.version(package)
    return None


def _redis_facts(servers: RedisServers) -> Json:
    info: Any = redis_client.connect(servers).info()
    return {name: info[name] for name in _REDIS_FACTS if name in info}


def _worth_sending(outcomes: list[Json]) -> list[Json]:
    """One `reconcile` of a large fleet must not push out those that found something."""
    news = ("error", "create", "update", "delete", "held", "unreadable")
    return [each for each in outcomes if any(map(each.get, news))][:_ROWS]


def _counted(details: Json) -> Json:
    return {name: len(value) if isinstance(value, list) else value for name, value in details.items()}


def _made_by_up(scope: Scope) -> Iterator[str]:
    for name in (URL_FILE, state_dir.STORE_TOKEN, state_dir.FLOWER_LOGIN):
        with suppress(SyncError):
            yield state_dir.read(scope.settings.state_dir, name) or ""


def scrubbed(parts: Json, secrets: Iterable[str]) -> Json:
    """No part should hold a secret. But errors quote servers, and a server may quote anything."""
    forms = {form for secret in secrets for form in _forms_of(secret) if len(form) >= _SHORTEST_SCRUBBED}
    if not forms:
        return parts
    pattern = re.compile("|".join(map(re.escape, sorted(forms, key=len, reverse=True))))

    def scrub(value: Any) -> Any:
        if isinstance(value, dict):
            return {name: scrub(each) for name, each in value.items()}
        if isinstance(value, list | tuple):
            return [scrub(each) for each in value]
        return pattern.sub(HIDDEN, value) if isinstance(value, str) else value

    return {name: scrub(part) for name, part in parts.items()}


def _forms_of(secret: str) -> set[str]:
    """It may be a token, user:password, or a URL with a login."""
    _, is_url, rest = secret.partition("://")
    login = rest.rpartition("@")[0] if is_url else secret
    passwords = {login.partition(":")[2], *re.findall(r"password=([^&]+)", rest)}
    return {secret, login, *passwords, *map(unquote, passwords)}


class MaskedSettings:
    """The given settings, without secrets. Any text of a plugin's keys may be one, so those are hidden too."""

    def __init__(self, settings: Settings) -> None:
        self.hidden: set[str] = set()  # the texts that `json` leaves out
        self.json: dict[str, Any] = self._table(settings)

    def _table(self, table: BaseModel) -> dict[str, Any]:
        secret_keys = getattr(table, "secret_keys", ())
        given = {key: value for key, value in table if key in table.model_fields_set and value is not None}
        return {key: self._entry(type(table), key, value, is_secret=key in secret_keys) for key, value in given.items()}

    def _entry(self, model: type[BaseModel], key: str, value: Any, *, is_secret: bool) -> Any:
        if is_secret:
            return self._hide(value)
        if model is Settings and key == "defaults":
            return {name: self._entry(Cluster, name, each, is_secret=False) for name, each in value.items()}
        return self._value(value, is_ours=_is_ours(model, key))

    def _value(self, value: Any, *, is_ours: bool) -> Any:
        match value:
            case BaseModel():
                return self._table(value)
            case None | bool() | int() | float():
                return value
            case Gateway():
                self._hide(value.token)
                return value.url
            case str() | Path() | Address() if is_ours:
                return str(value)
            case list() | tuple() | set():
                return [self._value(each, is_ours=is_ours) for each in value]
            case Mapping() if is_ours:
                return {str(name): self._value(each, is_ours=is_ours) for name, each in value.items()}
        return self._hide(value) if isinstance(value, SecretStr | SecretBytes) else HIDDEN

    def _hide(self, value: Any) -> str:
        for each in value if isinstance(value, list) else ():
            self._hide(each)
        if isinstance(value, SecretStr | str):
            self.hidden.add(value if isinstance(value, str) else value.get_secret_value())
        return HIDDEN


def _is_ours(model: type[BaseModel], key: str) -> bool:
    """Whether bcs-sync itself declares the key, and no plugin's subclass does."""
    declaring = next((each for each in model.__mro__ if key in inspect.get_annotations(each)), None)
    return declaring is not None and declaring.__module__.startswith("bcs_sync.")
