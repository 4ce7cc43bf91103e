"""The [election] table."""

from collections.abc import Sequence
from typing import Annotated, Literal

from pydantic import Field

from bcs_sync.api.rules import ClusterUse, Idle, IdleRules, SettingsSpec, given
from bcs_sync.api.table import Effect, MustAgree, Table
from bcs_sync.api.values import ANY_CASE, Number
from bcs_sync.model.findings import Finding
from bcs_sync.systems.mesos.idle import has_pools, zookeeper_use


class ElectionTable(Table):
    enabled: Annotated[bool, Effect.RESNAPSHOT, MustAgree] = True
    address: Annotated[str, Field(pattern=r"^[\w.:-]+$"), Effect.RESNAPSHOT] = "127.0.0.1"
    scheme: Annotated[Literal["http", "https"], ANY_CASE, Effect.RESNAPSHOT] = "http"
    rewrite_interval: Annotated[Number, Field(ge=1, le=200), Effect.RESNAPSHOT] = 180


class ElectionRules(IdleRules):
    def of_tables(self, uses: Sequence[ClusterUse]) -> Idle:
        election = self.settings.table("election")
        if not (taking_part := [use for use in uses if zookeeper_use(self.settings, use).has_election]):
            keys = [key for key in ElectionTable.model_fields if key != "enabled" or election.enabled]
            yield from given(election, "election", keys, Finding("idle-no-election"))
        elif not any(map(has_pools, taking_part)):
            yield from given(election, "election", ["rewrite_interval"], Finding("idle-no-mesos-to-storage"))


SETTINGS = SettingsSpec(tables={"election": ElectionTable}, idle=ElectionRules, rank=80)
