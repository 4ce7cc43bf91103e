"""Completion for bash. Typer's own would start Python at every Tab, so the script carries the commands and options."""

import re
from collections.abc import Iterable
from importlib.resources import files
from typing import Any

from redis import RedisError

from bcs_sync.audit.entries import ACTIONS
from bcs_sync.errors import SyncError
from bcs_sync.fleet import task_names
from bcs_sync.fleet.resolving import resolve
from bcs_sync.fleet.roster import current_fleet
from bcs_sync.fleet.routes import kinds_in
from bcs_sync.fleet.watchdog import Hung, Watchdog
from bcs_sync.settings.plugins import TARGETS
from bcs_sync.settings.whole import Settings

_REDIS_PATIENCE_SECONDS = 1
# What a parameter takes, by its name.
_TAKES = {
    **dict.fromkeys(("config", "path", "files"), "file"),
    **dict.fromkeys(("objects", "key"), "objects"),
    **{name: name for name in ("cluster", "kind", "target")},
    "action": f"one-of:{','.join(ACTIONS)}",
    "shell": "one-of:bash",
}
# bash expands the words that it is given, and names come from outside.
_PLAIN = re.compile(r"[A-Za-z0-9._-]+")


def script(root: Any) -> str:
    """`root` is the parser's top command."""
    cases = [_case("''", root, f"one-of:{','.join(sorted(root.commands))}")]
    cases += [_case(name, command) for name, command in sorted(root.commands.items())]
    cases.append("        *) options= argument= ;;")
    return files(__package__).joinpath("completion.bash").read_text().replace("@SYNTAX@", "\n".join(cases))


def _case(name: str, command: Any, argument: str = "") -> str:
    options = ["--help"]
    for each in command.params:
        takes = _TAKES.get(each.name, "text")
        if each.metavar == "POOL":
            takes = f"one-of:{','.join([*TARGETS.names, task_names.AUTOSCALE, task_names.CONTROL])}"
        if each.param_type_name == "argument":
            argument = takes
        elif not each.hidden:
            options += [flag if each.is_flag else f"{flag}={takes}" for flag in each.opts]
    if command.context_settings.get("allow_extra_args"):  # it has upstream's flags, most of which name files
        argument = "file"
    return f"        {name}) options='{' '.join(options)}' argument='{argument}' ;;"


def names(settings: Settings) -> list[str]:
    """Three lines: the clusters, the kinds and the targets. Discovered ones are among them if Redis answers."""
    try:
        fleet = Watchdog(_REDIS_PATIENCE_SECONDS).call(lambda: current_fleet(settings))
    except (Hung, RedisError, SyncError):
        fleet = resolve(settings)
    return [_line(fleet.readers), _line(kinds_in(fleet.select())), _line(fleet.installation.pausable)]


def _line(words: Iterable[str]) -> str:
    return " ".join(sorted(filter(_PLAIN.fullmatch, words)))
