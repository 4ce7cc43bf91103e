"""`retire`: deals with the records of a cluster that is no longer synced."""

from contextlib import suppress

from pydantic import ValidationError
from redis import RedisError

from bcs_sync import _redis, _roster
from bcs_sync._clients.lanes import Lanes
from bcs_sync._keys import Key, kind_of
from bcs_sync._kinds import GAME_KINDS, IP_POOL_KINDS
from bcs_sync._ledger.reading import LedgerView
from bcs_sync._roster import Roster
from bcs_sync.errors import SyncError
from bcs_sync.settings import Cluster, Settings
from bcs_sync.settings._table import suggestion
from console._output import say
from console._scope import fresh_roster
from workers._targets import open_target
from workers._targets.base import Target, Write


def retire(settings: Settings, name: str, *, purge: bool, keep: bool, biz_id: int | None) -> None:
    if purge and keep:
        raise SyncError("give --purge or --keep, not both")
    roster = fresh_roster(settings)
    name = next((known for known in roster.targets if known.lower() == name.strip().lower()), name.strip())
    _require_departed(settings, roster, name)
    targets = _targets_of(settings, roster, name, biz_id)
    for target, views in () if keep else targets.items():
        if purge:
            say(f"{name} {target}: deleted {sum(map(_purge, views)):,} records")
        else:
            say(f"{name} {target}: {sum(len(_addresses(view)) for view in views):,} records")
    if not (purge or keep):
        say("Nothing was changed. Add --purge to delete them, or --keep to leave them and forget the cluster.")
        return
    _roster.forget(settings, name)
    with suppress(RedisError, SyncError):  # a private Redis that is not running holds nothing
        LedgerView(settings, name).erase()
    say(f"{name} is retired{', and its records stay' * keep}.")


def _require_departed(settings: Settings, roster: Roster, name: str) -> None:
    if roster.error:
        raise SyncError(f"it is unknown whether {name} is still in use, since paas-cc cannot be read: {roster.error}")
    if any(each.id.lower() == name.lower() for each in roster.apply(settings).clusters):
        raise SyncError(f"{name} is still synced; remove it from the settings, or add it to paas.exclude")
    try:
        watcher = LedgerView(settings, name).source().leader
    except (RedisError, SyncError) as error:
        if settings.redis:
            raise SyncError(
                str(error) if isinstance(error, SyncError) else _redis.describe_error(settings, error)
            ) from None
    else:
        if watcher:
            raise SyncError(
                f"the watcher {watcher} still reads {name}; wait for its next look at paas-cc, or restart it"
            )


def _targets_of(settings: Settings, roster: Roster, name: str, biz_id: int | None) -> dict[str, list[Target]]:
    businesses = [*roster.businesses.get(name, ()), *([biz_id] if biz_id else [])]
    names = sorted({*roster.targets.get(name, ()), *(["cmdb"] if biz_id else [])})
    if not names:
        departed = roster.departed(settings)
        hint = suggestion(name.upper(), departed) if departed else "to purge its pods from CMDB anyway, give --biz-id"
        raise SyncError(f"this fleet knows of no records of {name!r}; {hint}")
    if absent := [each for each in names if not getattr(settings, each)]:
        raise SyncError(f"{name} has records in {absent[0]}, but there is no [{absent[0]}] table")
    try:
        mesos = Cluster(id=name, zookeeper="unused", biz_id=(businesses or [None])[-1], former_biz_ids=businesses)
    except ValidationError:
        raise SyncError(f"{name!r} is not a cluster id") from None
    # Its type is no longer known. In CMDB, either type's kinds reach all its pods; in storage it takes both.
    mesos = mesos.model_copy(update={"zookeeper": None})
    kubernetes = mesos.model_copy(update={"source": "kubernetes", "extra_kinds": ["Secret", *GAME_KINDS]})
    types = {"storage": [mesos, kubernetes], "cmdb": [kubernetes]}
    return {each: [open_target(settings, cluster, each) for cluster in types.get(each, [mesos])] for each in names}


def _addresses(target: Target) -> set[Key]:
    return {address for address, _ in target.listing() if kind_of(address) not in IP_POOL_KINDS}


def _purge(target: Target) -> int:
    count = len(remaining := _addresses(target))
    while remaining:
        outcomes = target.write([Write(each, None) for each in remaining], Lanes(target.concurrency))
        if all(outcomes.values()):
            raise next(filter(None, outcomes.values()))
        remaining -= {address for address, error in outcomes.items() if not error}
    if left := _addresses(target):
        raise SyncError(
            f"{target.name} still has {len(left):,} records of {target.cluster.id}; is something writing them?"
        )
    target.forget_cluster()
    return count
