"""`bundle`: writes the support bundle, as one file of JSON that can be read before it is sent."""

import json
import time
from collections.abc import Callable
from pathlib import Path

from bcs_sync.cli.output import create_private_file, print_json, progress, say, warn
from bcs_sync.cli.status import last_good_scope
from bcs_sync.errors import SettingsError
from bcs_sync.report.bundle import bundle
from bcs_sync.report.scope import Scope


def write_bundle(
    read: Callable[[], Scope], cluster: str | None, target: str | None, path: Path | None, *, as_json: bool
) -> None:
    try:
        scope, settings_error = read(), ""
    except SettingsError as error:
        scope, settings_error = last_good_scope(cluster, target), str(error)
    with progress("Reading") as tell:
        found = bundle(scope, settings_error, tell)
    if path == Path("-"):
        print_json(found)
        return
    path = path or Path(time.strftime("bcs-sync-bundle-%Y%m%dT%H%M%SZ.json", time.gmtime()))
    text = json.dumps(found, indent=2) + "\n"
    create_private_file(path, text.encode(), if_it_exists="exists already; name another file")
    if as_json:
        print_json({"path": str(path), "missing": found["missing"]})
        return
    say(f"Wrote {path}. It holds no secret, but it names hosts, clusters, objects and operators.")
    for part, why in found["missing"].items():
        warn(f"Note: it lacks {part}: {why}")
