"""`mesos-watch`, `cmdb-synchronizer` and `import`."""

import logging
import os
import re
import time
from collections import defaultdict
from collections.abc import Mapping
from copy import deepcopy
from pathlib import Path
from typing import Any

import tomli_w

from bcs_sync import logs
from bcs_sync.cli.output import warn
from bcs_sync.cli.upstream.daemons import DAEMONS, NO_ETCD, Tables
from bcs_sync.cli.upstream.reading import daemon_of, interpret, parse_flags, read_keys
from bcs_sync.errors import SettingsError
from bcs_sync.local.servers import free_port
from bcs_sync.settings import load_settings, state_dir
from bcs_sync.settings.loading import CONFIG_VARIABLE, validate

_log = logging.getLogger(__name__)

_PER_CLUSTER = ("storage", "dns", "autoscaler")
_SETTINGS_FILE = "bcs-sync.toml"
# Two files that differ in one of these belong to two fleets. For any other key, the first file's value serves.
_MUST_AGREE = ("storage.urls", "cmdb.url", "paas.url", "paas.environment", "dns.etcd", "dns.zone")


def drop_in(command: str, arguments: list[str]) -> None:
    from bcs_sync.local.up import up
    from bcs_sync.report.scope import Scope

    flags = parse_flags(command, arguments)
    daemon, notes = interpret(DAEMONS[command], flags.file, read_keys(flags.file) if flags.file else {}, flags.values)
    tables = daemon.tables()
    tables["state_dir"] = str(Path(".bcs-sync", f"{command}-{daemon.instance_name()}").absolute())
    tables["flower"] = {"listen": f"127.0.0.1:{free_port(5555)}"}
    if flags.redis:
        tables["redis"] = os.environ["BCS_SYNC_REDIS"] = flags.redis  # the flag beats the environment too
    settings = validate(deepcopy(tables), flags.file or Path(), os.environ, origin=command)
    # The roles, and the operator's other commands, read the same settings from this file.
    state_dir.write(settings, _SETTINGS_FILE, tomli_w.dumps(tables))
    file = os.environ[CONFIG_VARIABLE] = str(settings.state_dir / _SETTINGS_FILE)
    logs.configure("up", settings.log_format)
    for note in notes + (_zone_notes() if settings.timezone == "UTC" else []):
        _log.info("%s", note)
    _log.info("to see how it is doing, run `bcs-sync status --config %s` with the same environment", file)
    up(Scope(load_settings()))


def import_files(files: list[Path]) -> None:
    merged: Tables = {}
    notes: list[str] = []
    served: defaultdict[str, set[str]] = defaultdict(set)
    for file in files:
        values = read_keys(file)
        daemon, its_notes = interpret(daemon_of(file, values), file, values, {})
        tables = daemon.tables()
        for cluster in tables.get("clusters", ()):
            served[cluster["id"].lower()] |= tables.keys() & set(_PER_CLUSTER)
        notes += [*its_notes, *_merge(merged, tables, file)]
    if merged.get("paas", {}).pop("app_secret", None):
        notes.append("paas_app_secret is left out; give it as paas.app_secret_file, or in BCS_SYNC_PAAS__APP_SECRET")
    notes.append("upstream compiles in its ZooKeeper login; give it as zookeeper_auth, or in BCS_SYNC_ZOOKEEPER_AUTH")
    for name, table in merged.items():
        if isinstance(table, dict) and "key_file" in table.get("tls", {}):
            notes.append(
                f"if the key is encrypted, give {name}.tls.key_password, or BCS_SYNC_{name.upper()}__TLS__KEY_PASSWORD"
            )
    if merged.get("dns", {}).get("etcd") == [NO_ETCD]:
        notes.append(f"check dns.etcd: {NO_ETCD} also stands there when the Corefile has no `storage`")
    _keep_to_own_targets(merged, served)
    print(_as_toml(merged), end="")
    for note in dict.fromkeys(notes + _zone_notes()):
        warn(f"Note: {note}")


def _keep_to_own_targets(merged: Tables, served: Mapping[str, set[str]]) -> None:
    """One cluster's daemon must not switch its part on for the others."""
    for cluster in merged.get("clusters", ()):
        if (own := served[cluster["id"].lower()]) != merged.keys() & set(_PER_CLUSTER):
            cluster["targets"] = sorted(own | (merged.keys() & {"cmdb"}))


def _as_toml(tables: Tables) -> str:
    # tomli-w would put a short cluster on one line, where a key is hard to add.
    scalars = {key: value for key, value in tables.items() if not isinstance(value, dict | list)}
    parts = [tomli_w.dumps(scalars)]
    parts += [f"[[clusters]]\n{tomli_w.dumps(cluster)}" for cluster in tables.get("clusters", ())]
    parts += [tomli_w.dumps({key: value}) for key, value in tables.items() if isinstance(value, dict)]
    return "\n".join(filter(None, parts))


def _merge(merged: Tables, tables: Tables, file: Path, prefix: str = "") -> list[str]:
    notes = []
    for key, value in tables.items():
        place = prefix + key
        earlier: Any = merged.setdefault(key, value)
        if earlier == value:
            continue
        if key == "clusters":
            _add_cluster(earlier, value[0], file)
        elif isinstance(value, dict) and key != "tls":
            notes += _merge(earlier, value, file, f"{place}.")
        elif place not in _MUST_AGREE:
            notes.append(f"{file} differs from an earlier file in {place}; the earlier value is used")
        elif not isinstance(value, list) or set(earlier) != set(value):
            raise SettingsError(f"{file}: its {place} is not that of an earlier file; import them one at a time")
    return notes


def _add_cluster(clusters: list[Tables], cluster: Tables, file: Path) -> None:
    twins = [each for each in clusters if each["id"].lower() == cluster["id"].lower()]
    if not twins:
        clusters.append(cluster)
        return
    for key, value in cluster.items():
        # The same servers may stand in another order.
        if key != "id" and set(re.split("[,/]", str(twins[0].setdefault(key, value)))) != set(re.split("[,/]", value)):
            raise SettingsError(f"{file}: an earlier file gives {cluster['id']} other ZooKeeper addresses")


def _zone_notes() -> list[str]:
    now = time.localtime()
    if not now.tm_gmtoff:
        return []
    return [
        f"times are written in UTC, but upstream writes them in this machine's zone ({now.tm_zone}); "
        "to keep them as they are, set BCS_SYNC_TIMEZONE to its name, such as Asia/Shanghai"
    ]
