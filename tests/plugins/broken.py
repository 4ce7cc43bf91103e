"""Plugins with one fault each. A test declares them as entry points."""

import threading
from types import SimpleNamespace

from pydantic import SecretStr, field_validator

from bcs_sync.api import Cluster, Delivery, Limits, Listing, ProviderSpec, ProviderTable, SourceSpec, Table, TargetSpec
from bcs_sync.testing import MemoryCluster, MemorySource, MemoryStore, MemoryTarget

SECRET = "hunter2"


class Vault(Table):
    secret_keys = ("token",)

    url: str = ""
    token: SecretStr | None = None


class Touchy(Table):
    size: int = 0

    @field_validator("size")
    @classmethod
    def _look_up(cls, size):
        raise KeyError(SECRET)


class TouchyCluster(Touchy, Cluster):
    pass


def blow_up(*_, **__):
    raise RuntimeError(SECRET)


def hang(*_, **__):
    threading.Event().wait()


def target_with(**members):
    plugin = type("Broken", (MemoryTarget,), members)
    return TargetSpec(settings=Vault, open=lambda setup: plugin(setup, MemoryStore()))


def source_with(**members):
    plugin = type("Broken", (MemorySource,), members)
    return SourceSpec(open=lambda setup: plugin(setup, MemoryCluster()), kinds=lambda _: ["Note"])


SOUND = target_with()
NO_SPEC = Vault
NO_TABLE = TargetSpec(settings=dict, open=SOUND.open)
TOUCHY = TargetSpec(settings=Touchy, open=SOUND.open)
BAD_KINDS = TargetSpec(settings=Vault, open=SOUND.open, kinds=lambda _: "Pod")
BAD_ACCEPTS = TargetSpec(settings=Vault, open=SOUND.open, accepts=blow_up)
BAD_AGREED = TargetSpec(settings=Vault, open=SOUND.open, agreed_keys=["uri"])
RAISING = target_with(records=blow_up, probe=blow_up)
HANGING = target_with(records=hang, probe=hang, limits=Limits(hang_seconds=0.5))

TOUCHY_SOURCE = SourceSpec(open=blow_up, kinds=lambda _: ["Note"], cluster=TouchyCluster)
BAD_KINDS_SOURCE = SourceSpec(open=blow_up, kinds=blow_up)
RAISING_SOURCE = source_with(poll=blow_up)
HANGING_SOURCE = source_with(poll=hang)
GARBLING_SOURCE = source_with(poll=lambda *_, **__: Delivery([("monday", b"{}")]))

# It raises for one written cluster and for one listed one, and takes no other.
PICKY = TargetSpec(settings=Vault, open=SOUND.open, accepts=lambda cluster: "ODD" in cluster.id and blow_up())
ODD_LISTING = Listing({"ODD-LISTED": {"zookeeper": "127.0.0.1:1"}})
LISTING = ProviderSpec(
    settings=ProviderTable, open=lambda _: SimpleNamespace(list_clusters=lambda: ODD_LISTING), targets=["storage"]
)
