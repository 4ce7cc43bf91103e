"""What the manual offers to programs and operators. Run as a script, it prints that as JSON."""

import inspect
import json
import os
import re
import subprocess
import sys
from importlib import import_module
from pathlib import Path

import typer
from pydantic import BaseModel

MODULES = ("watcher", "workers.tasks", "bcs_sync.api", "bcs_sync.testing", "bcs_sync.errors")
SETTINGS_PAGE = Path(__file__).parents[2] / "docs/configuration.md"


def parameters(function):
    return [
        [each.name, each.kind.name, each.default is not each.empty]
        for each in inspect.signature(function).parameters.values()
    ]


def names():
    """Each public name, with its parameters if it can be called."""
    found = {}
    for module in map(import_module, MODULES):
        for name in getattr(module, "__all__", None) or [each for each in vars(module) if not each.startswith("_")]:
            value, path = getattr(module, name), f"{module.__name__}.{name}"
            found[path] = parameters(value) if inspect.isfunction(value) else None
            if inspect.isclass(value):
                found |= {f"{path}.{member}": signature for member, signature in _members(value)}
    return found


def _members(cls):
    inherited = {*dir(BaseModel), *dir(Exception), *dir(tuple), *dir(int)} - {"__init__"}
    for name in {*dir(cls), *getattr(cls, "model_fields", ()), *inspect.get_annotations(cls)} - inherited:
        member = getattr(cls, name, None)
        if name == "__init__" and (issubclass(cls, BaseModel) or not inspect.isfunction(member)):
            continue
        if not name.startswith(("_", "test_")) or name in ("__init__", "__enter__", "__exit__"):
            yield name, parameters(member) if inspect.isfunction(member) else None


def flags():
    """By command. An argument is named by its position."""
    [app] = {each for each in vars(import_module("bcs_sync.cli.main")).values() if _is_app(each)}
    root = typer.main.get_command(app)
    found = {}
    for name, command in {"": root, **root.commands}.items():
        options = [flag for each in command.params if each.param_type_name == "option" for flag in each.opts]
        arguments = [each for each in command.params if each.param_type_name == "argument"]
        found[name] = sorted([*options, *(f"argument {number}" for number, _ in enumerate(arguments, 1))])
    for name in ("mesos-watch", "cmdb-synchronizer"):
        text = subprocess.check_output([sys.executable, "-m", "bcs_sync.cli", name, "--help"], text=True)
        found[name] = sorted(set(re.findall(r"(?<![\w-])--?[a-z][\w-]*", text)))
    return found


def _is_app(value):
    return isinstance(value, typer.Typer)


def tasks():
    app = import_module("workers.celery").app
    found = {}
    for name, task in app.tasks.items():
        if name.startswith("bcs."):
            # A trigger checks its own keywords.
            work = inspect.getclosurevars(inspect.unwrap(task.run)).nonlocals.get("names")
            found[name] = work or list(inspect.signature(task.run).parameters)
    return found


def settings():
    """Each key of the manual, with its default if that is a plain value. Another test ties the page to the code."""
    found = {}
    for heading, text in re.findall(r"^#+ ([^\n]+)\n(.*?)(?=^#|\Z)", SETTINGS_PAGE.read_text(), re.M | re.S):
        rows = "".join(re.findall(r"^\| Key \| Default \| Meaning \|\n.+\n((?:\|.+\n)+)", text, re.M))
        for keys, default in re.findall(r"^\| (.+?) \| (.+?) \|", rows, re.M):
            value = default.strip("`") if re.fullmatch(r"`[^`]+`|required", default) else None
            found |= {f"{heading.strip('`[]')}: {key}": value for key in re.findall(r"`(\w+)`", keys)}
    return found


if __name__ == "__main__":
    os.environ["BCS_SYNC_REDIS"] = "redis://127.0.0.1"
    surface = {"names": names(), "flags": flags(), "tasks": tasks(), "settings": settings()}
    print(json.dumps(surface, indent=1, sort_keys=True))
