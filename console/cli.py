"""The `bcs-sync` command. Each command imports what it needs, so that all of them start quickly."""

import io
import os
import sys
from importlib.metadata import version
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from bcs_sync._logs import printable
from bcs_sync.errors import SettingsError, SyncError
from bcs_sync.settings import Settings, load_settings
from bcs_sync.settings._loading import CONFIG_VARIABLE

if TYPE_CHECKING:
    from console._scope import Scope

__all__ = ["main"]

_app = typer.Typer(
    help="Keeps bcs-storage and CMDB equal to what your clusters really run.",
    no_args_is_help=True,
    add_completion=False,
    # Typer's own tracebacks can show local variables, and so secrets.
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"]},
)

_Config = Annotated[
    Path | None,
    typer.Option("--config", "-c", help="The settings file. By default BCS_SYNC_CONFIG, then ./bcs-sync.toml."),
]
_Cluster = Annotated[str | None, typer.Option(metavar="ID", help="Only this cluster.")]
_Target = Annotated[str | None, typer.Option(metavar="NAME", help="Only this target: storage or cmdb.")]
_Json = Annotated[bool, typer.Option("--json", help="Print JSON.")]


def main() -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # names need not fit the locale
    try:
        _app(prog_name="bcs-sync")
    except SyncError as error:
        lines = str(error).split("\n") if isinstance(error, SettingsError) else [str(error)]
        for line in lines:
            print(f"bcs-sync: {printable(line)}", file=sys.stderr)
        sys.exit(2)


def _use_config(config: Path | None) -> None:
    # Through the environment it also reaches Celery's app and the roles that `up` starts.
    if config:
        os.environ[CONFIG_VARIABLE] = str(config)


def _settings(config: Path | None) -> Settings:
    _use_config(config)
    settings = load_settings()
    if settings.paas:
        return settings
    if not settings.clusters:
        raise SettingsError(
            "clusters: there are none; add a [[clusters]] table to ./bcs-sync.toml, or name a file with --config"
        )
    if not settings.select():
        raise SettingsError("clusters: none has a target; add [storage], or [cmdb] and a biz_id")
    return settings


def _scope(config: Path | None, cluster: str | None, target: str | None = None) -> "Scope":
    from console._scope import Scope

    return Scope(_settings(config), cluster, target)


@_app.callback(invoke_without_command=True)
def _options(
    context: typer.Context,
    config: _Config = None,
    show_version: Annotated[bool, typer.Option("--version", help="Print the version.")] = False,
) -> None:
    if show_version:
        print(f"bcs-sync {version('bcs-sync')}")
        raise typer.Exit
    if context.invoked_subcommand is None:
        context.fail("Missing command.")
    _use_config(config)


@_app.command("up", rich_help_panel="Run")
def _up(config: _Config = None, cluster: _Cluster = None, target: _Target = None) -> None:
    """Run and supervise every role on this machine."""
    from console._up import up

    up(_scope(config, cluster, target))


@_app.command("demo", rich_help_panel="Run")
def _demo(once: Annotated[bool, typer.Option("--once", help="Check that all is in sync, and exit.")] = False) -> None:
    """Run the fleet on a made-up cluster, with its own ZooKeeper and stand-ins."""
    from console._demo import demo

    demo(once=once)


@_app.command("status", rich_help_panel="Operate")
def _status(config: _Config = None, cluster: _Cluster = None, target: _Target = None, as_json: _Json = False) -> None:
    """Show whether the fleet works. Exits 0 when healthy, else 1."""
    from console._status import status

    raise typer.Exit(status(_scope(config, cluster, target), as_json=as_json))


@_app.command("diff", rich_help_panel="Operate")
def _diff(config: _Config = None, cluster: _Cluster = None, target: _Target = None, as_json: _Json = False) -> None:
    """List what differs, and change nothing. Exits 0 when equal, 1 when different, 2 on an error."""
    from console._diff import diff

    raise typer.Exit(diff(_scope(config, cluster, target), as_json=as_json))


@_app.command("reconcile", rich_help_panel="Operate")
def _reconcile(
    config: _Config = None,
    cluster: _Cluster = None,
    target: _Target = None,
    allow_deletes: Annotated[
        bool, typer.Option("--allow-deletes", help="Approve the deletions that the guard holds.")
    ] = False,
    at_most: Annotated[
        int | None, typer.Option(metavar="N", min=0, help="Refuse the approval if a target now holds more than N.")
    ] = None,
    as_json: _Json = False,
) -> None:
    """Compare every record with its source now, and queue the repairs."""
    from console._reconcile import reconcile

    scope = _scope(config, cluster, target)
    raise typer.Exit(reconcile(scope, allow_deletes=allow_deletes, at_most=at_most, as_json=as_json))


@_app.command("wait", rich_help_panel="Operate")
def _wait(
    config: _Config = None,
    cluster: _Cluster = None,
    target: _Target = None,
    timeout: Annotated[float, typer.Option(metavar="SECONDS", min=0, help="Exit 1 after this long.")] = 300,
) -> None:
    """Wait until every source is read, every target planned, and nothing is pending."""
    from console._wait import wait

    raise typer.Exit(wait(_scope(config, cluster, target), timeout=timeout))


@_app.command("retire", rich_help_panel="Operate")
def _retire(
    cluster: Annotated[str, typer.Argument(help="A cluster that has left the settings or paas-cc's list.")],
    config: _Config = None,
    purge: Annotated[bool, typer.Option("--purge", help="Delete its records, and forget it.")] = False,
    keep: Annotated[bool, typer.Option("--keep", help="Leave its records, and forget it.")] = False,
    biz_id: Annotated[int | None, typer.Option(min=1, help="Its CMDB business, if the fleet no longer knows.")] = None,
) -> None:
    """Count or delete the records of a cluster that is no longer synced."""
    from console._retire import retire

    _use_config(config)
    retire(load_settings(), cluster, purge=purge, keep=keep, biz_id=biz_id)


@_app.command("watch", rich_help_panel="One role")
def _watch(config: _Config = None, cluster: _Cluster = None) -> None:
    """Copy the clusters' changes into Redis. Further watchers stand by."""
    from console._roles import watch

    watch(_scope(config, cluster))


@_app.command("worker", rich_help_panel="One role")
def _worker(
    config: _Config = None,
    target: Annotated[str | None, typer.Option(metavar="POOL", help="Only storage, cmdb or control.")] = None,
    shards: Annotated[str | None, typer.Option(metavar="LIST", help="Only these shards, as in 0-3,6.")] = None,
) -> None:
    """Write to the targets and reconcile them. Runs every pool unless narrowed."""
    from console._roles import worker

    worker(_settings(config), target, shards)


@_app.command("beat", rich_help_panel="One role")
def _beat(config: _Config = None) -> None:
    """Schedule the periodic reconciliations."""
    from console._roles import beat

    beat(_settings(config))


@_app.command("flower", rich_help_panel="One role")
def _flower(config: _Config = None) -> None:
    """Serve Flower, Celery's web console, behind a login."""
    from console._roles import flower

    flower(_settings(config))


@_app.command("metrics", rich_help_panel="One role")
def _metrics(config: _Config = None, cluster: _Cluster = None) -> None:
    """Serve /metrics and /healthz for the whole fleet."""
    from console._metrics import serve

    serve(_scope(config, cluster))


# These parse upstream's flags themselves.
_OWN_PARSER = {"ignore_unknown_options": True, "allow_extra_args": True, "help_option_names": []}


@_app.command("mesos-watch", rich_help_panel="Replace upstream", context_settings=_OWN_PARSER)
def _mesos_watch(context: typer.Context) -> None:
    """Run the fleet with bcs-mesos-watch's flags and JSON file."""
    from console._upstream.commands import drop_in

    drop_in("mesos-watch", context.args)


@_app.command("cmdb-synchronizer", rich_help_panel="Replace upstream", context_settings=_OWN_PARSER)
def _cmdb_synchronizer(context: typer.Context) -> None:
    """Run the fleet with bcs-bkcmdb-synchronizer's flags and JSON file."""
    from console._upstream.commands import drop_in

    drop_in("cmdb-synchronizer", context.args)


@_app.command("import", rich_help_panel="Replace upstream")
def _import(files: Annotated[list[Path], typer.Argument(help="JSON files of the two daemons.")]) -> None:
    """Print the settings that equal upstream's JSON files."""
    from console._upstream.commands import import_files

    import_files(files)
