"""Finds, counts and deletes the records that `retire` deals with."""

from collections.abc import Collection
from dataclasses import dataclass
from functools import partial

from pydantic import ValidationError

from bcs_sync.cli.retire_pacing import PacedTarget
from bcs_sync.errors import SyncError
from bcs_sync.fleet.routes import Installation, Route
from bcs_sync.fleet.targets import OpenTarget, open_target
from bcs_sync.model.keys import Key, kind_of
from bcs_sync.report.progress import Tell
from bcs_sync.settings.clusters import ConfiguredCluster
from bcs_sync.systems.kubernetes.kinds import EVENT, GAME_KINDS
from bcs_sync.systems.mesos.settings import IP_POOL_KINDS
from workers.reconcile.plan import Listing


def open_records(
    installation: Installation,
    name: str,
    variant: str,
    kinds: list[str],
    businesses: list[int],
    *,
    tenant: str | None,
    is_narrowed: bool,
) -> "RetiredRecords":
    target, _, api = variant.partition(".")
    if target not in installation.targets:
        raise SyncError(
            f"{name} has records in {target}, but there is no [{target}] table; add it again, or give --keep"
        )
    if variant != installation.variant_of(target):
        installation = installation.with_table(target, installation.site.table(target).model_copy(update={"api": api}))
    try:
        mesos = ConfiguredCluster(
            id=name, zookeeper="unused", biz_id=businesses[-1] if businesses else None, former_biz_ids=businesses
        )
    except ValidationError:
        raise SyncError(f"{name!r} is not a cluster id") from None
    # Its type is no longer known. In CMDB, either type's kinds reach all its pods; in storage it takes both.
    mesos = mesos.model_copy(update={"zookeeper": None, "tenant_id": tenant})
    others = installation.target_spec(target).other_kinds(mesos.model_copy(update={"source": "kubernetes"}))
    extra_kinds = sorted({*others, *GAME_KINDS, *kinds} - {EVENT} - Route(installation, mesos, target).kinds)
    # Any further kind that went to CMDB did so as a custom workload.
    keys = {"source": "kubernetes", "extra_kinds": extra_kinds, "custom_workloads": kinds}
    kubernetes = mesos.model_copy(update=keys)
    clusters = {"cmdb": [kubernetes], "dns": [mesos]}.get(target, [mesos, kubernetes])
    views = [open_target(Route(installation, cluster, target)) for cluster in clusters]
    return RetiredRecords(variant, views, only=kinds if is_narrowed else None)


@dataclass(frozen=True)
class RetiredRecords:
    """One cluster's records in one target: all of them, or only those of some kinds and what hangs on them."""

    variant: str
    views: list[OpenTarget]
    only: Collection[str] | None

    def count(self) -> int:
        return len({address for view in self.views for address in self._addresses(view)})

    def never_deleted(self) -> list[str]:
        if self.only is not None:
            return []
        pools = (view for view in self.views if IP_POOL_KINDS.intersection(view.kinds))
        return sorted({kind_of(address) for view in pools for address, *_ in view.records()} & IP_POOL_KINDS)

    def purge(self, tell: Tell) -> int:
        return sum(self._purge(view, tell) for view in self.views)

    def _addresses(self, target: OpenTarget) -> set[Key]:
        listing = Listing()
        for record in target.records():
            listing.add(record)
        if self.only is None:
            return {address for address in listing.digests if kind_of(address) not in IP_POOL_KINDS}
        chosen = {address for address in listing.digests if kind_of(address) in self.only}
        return chosen.union(*listing.dependants(chosen).values())

    def _purge(self, target: OpenTarget, tell: Tell) -> int:
        paced, listing = PacedTarget(target, tell), partial(self._addresses, target)
        paced.delete(addresses := paced.call(listing))
        if left := paced.call(listing):
            raise SyncError(
                f"{target.name} still has {len(left):,} records of {target.cluster.id}; is something writing them?"
            )
        if self.only is None:
            paced.call(target.forget_cluster, writes=1)
        return len(addresses)
