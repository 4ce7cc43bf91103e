"""A plugin that adds a table, a key of every cluster and rules, as a built-in system does."""

from typing import Annotated

from bcs_sync.api import Cluster, Effect, IdleRules, MustAgree, SettingsSpec, Table


class Mirror(Table):
    region: Annotated[str, Effect.RESTART, MustAgree] = "north"
    pace: Annotated[int, Effect.LIVE] = 1


class MirroredCluster(Cluster):
    shelf: Annotated[str | None, Effect.REOPEN, MustAgree] = None


class RestartingCluster(Cluster):
    rack: Annotated[int, Effect.RESTART] = 0


class MirrorRules(IdleRules):
    def of_cluster(self, use):
        if not self.settings.table("mirror"):
            yield "shelf", "there is no [mirror] table"


class FailingRules(IdleRules):
    def of_tables(self, uses):
        raise KeyError("hunter2")


def check(settings, uses):
    for use in uses:
        if settings.table("mirror") and not use.cluster.shelf:
            raise ValueError(f"{use.place}.shelf: the mirror needs it")


SETTINGS = SettingsSpec(optional_tables={"mirror": Mirror}, cluster=MirroredCluster, check=check, idle=MirrorRules)
FAILING = SettingsSpec(idle=FailingRules)
RESTARTING = SettingsSpec(cluster=RestartingCluster)
