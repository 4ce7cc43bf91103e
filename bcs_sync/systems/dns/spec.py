"""The target "dns"."""

from bcs_sync.api import TargetSpec
from bcs_sync.systems.dns.settings import DNS_NAME, Dns

_READS = ("service", "endpoint")

TARGET = TargetSpec(
    settings=Dns,
    open="bcs_sync.systems.dns.target:DnsTarget",
    accepts=lambda cluster: cluster.source == "zookeeper",
    kinds=lambda _: _READS,
    one_shard=True,
    replaces_records=False,
    derived_kinds={DNS_NAME: _READS},
    winning_kind="service",
)
