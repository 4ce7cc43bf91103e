"""Commands that put things right."""

from functools import partial
from typing import Annotated, Any

import typer
from typer.core import TyperCommand

from bcs_sync.cli.commands.common import Cluster, Config, Json, Objects, Target, any_fleet, examples, scope
from bcs_sync.errors import SettingsError, SyncError
from bcs_sync.fleet.task_names import RESYNC_TASK, RETRY_TASK


class _AuditedCommand(TyperCommand):
    def invoke(self, ctx: Any) -> Any:
        try:
            return super().invoke(ctx)
        except SettingsError:
            raise  # so there is no telling where the audit log is
        except SyncError:
            from workers.runtime.auditing import auditing_refusal

            with auditing_refusal(any_fleet(ctx.params["config"]).redis_servers, ctx.info_name, ctx.params):
                raise


app = typer.Typer()
_command = partial(app.command, rich_help_panel="Act", cls=_AuditedCommand)
_Reason = Annotated[str | None, typer.Option(metavar="TEXT", help="Why, for the audit log.")]
_NoWait = Annotated[bool, typer.Option("--no-wait", help="Return as soon as they are queued.")]


@_command("reconcile", epilog=examples("reconcile", "reconcile --allow-deletes --reviewed 5f0c1b7e92ad"))
def _reconcile(
    config: Config = None,
    cluster: Cluster = None,
    target: Target = None,
    allow_deletes: Annotated[
        bool, typer.Option("--allow-deletes", help="Approve the deletions that the guard holds.")
    ] = False,
    at_most: Annotated[
        int | None, typer.Option(metavar="N", min=0, help="Refuse the approval if a target holds more than N.")
    ] = None,
    reviewed: Annotated[
        str | None,
        typer.Option(metavar="FINGERPRINT", help="Approve only the records for which `status` or `diff` printed this."),
    ] = None,
    reason: _Reason = None,
    as_json: Json = False,
) -> None:
    """Compare every record with its source now, and repair what differs."""
    from bcs_sync.cli.triggers import reconcile

    chosen = scope(config, cluster, target)
    raise typer.Exit(
        reconcile(
            chosen, allow_deletes=allow_deletes, at_most=at_most, reviewed=reviewed, reason=reason, as_json=as_json
        )
    )


@_command("resync", epilog=examples("resync service/shop/web", "resync taskgroup", "resync --cluster BCS-MESOS-10001"))
def _resync(
    objects: Objects = None,
    config: Config = None,
    cluster: Cluster = None,
    target: Target = None,
    no_wait: _NoWait = False,
    reason: _Reason = None,
    as_json: Json = False,
) -> None:
    """Write an object, a kind or a cluster again, changed or not."""
    from bcs_sync.cli.triggers import queue_again

    chosen = scope(config, cluster, target)
    raise typer.Exit(queue_again(RESYNC_TASK, chosen, objects, wait=not no_wait, reason=reason, as_json=as_json))


@_command("retry", epilog=examples("retry", "retry taskgroup/shop --target cmdb"))
def _retry(
    objects: Objects = None,
    config: Config = None,
    cluster: Cluster = None,
    target: Target = None,
    no_wait: _NoWait = False,
    reason: _Reason = None,
    as_json: Json = False,
) -> None:
    """Try the failed objects again now. Exits 1 when any fails again."""
    from bcs_sync.cli.triggers import queue_again

    chosen = scope(config, cluster, target)
    raise typer.Exit(queue_again(RETRY_TASK, chosen, objects, wait=not no_wait, reason=reason, as_json=as_json))


@_command("pause", epilog=examples("pause --target cmdb", "pause --cluster BCS-MESOS-10001"))
def _pause(
    config: Config = None, cluster: Cluster = None, target: Target = None, reason: _Reason = None, as_json: Json = False
) -> None:
    """Stop writing. Changes wait, and none is lost."""
    from bcs_sync.cli.triggers import pause_or_resume

    raise typer.Exit(pause_or_resume(any_fleet(config), cluster, target, paused=True, reason=reason, as_json=as_json))


@_command("resume", epilog=examples("resume", "resume --target cmdb"))
def _resume(
    config: Config = None, cluster: Cluster = None, target: Target = None, reason: _Reason = None, as_json: Json = False
) -> None:
    """Write again after a pause."""
    from bcs_sync.cli.triggers import pause_or_resume

    raise typer.Exit(pause_or_resume(any_fleet(config), cluster, target, paused=False, reason=reason, as_json=as_json))


@_command("trust", epilog=examples("trust BCS-K8S-40001"))
def _trust(
    cluster: Annotated[str, typer.Argument(help="A cluster at whose address another one answers.")],
    config: Config = None,
    reason: _Reason = None,
    as_json: Json = False,
) -> None:
    """Accept that a cluster has a new identity, as after it was rebuilt."""
    from bcs_sync.cli.triggers import trust

    raise typer.Exit(trust(scope(config, cluster, None), reason=reason, as_json=as_json))


@_command("retire", epilog=examples("retire BCS-K8S-40002", "retire BCS-K8S-40001 --kind Secret --purge"))
def _retire(
    cluster: Annotated[str, typer.Argument(help="A cluster that has left the settings or its provider's list.")],
    config: Config = None,
    purge: Annotated[bool, typer.Option("--purge", help="Delete its records, and forget it.")] = False,
    keep: Annotated[bool, typer.Option("--keep", help="Leave its records, and forget it.")] = False,
    biz_id: Annotated[int | None, typer.Option(min=1, help="Its CMDB business, if the fleet no longer knows.")] = None,
    kind: Annotated[str | None, typer.Option(help="Only this kind, which has left the cluster's settings.")] = None,
    target: Annotated[str | None, typer.Option(metavar="NAME", help="Only what was left in this target.")] = None,
    unselected: Annotated[
        bool, typer.Option("--unselected", help="Only the records outside its namespaces, names and labels.")
    ] = False,
    reason: _Reason = None,
    as_json: Json = False,
) -> None:
    """Count or delete the records of a cluster, a target or a kind that is no longer synced."""
    from bcs_sync.cli.retire import retire, retire_unselected

    if unselected and (keep or kind or biz_id):
        raise typer.BadParameter("it goes only with --target and --purge", param_hint="--unselected")
    fleet = any_fleet(config)
    if unselected:
        retire_unselected(fleet, cluster, purge=purge, target=target, reason=reason, as_json=as_json)
        return
    retire(
        fleet, cluster, purge=purge, keep=keep, biz_id=biz_id, kind=kind, target=target, reason=reason, as_json=as_json
    )
