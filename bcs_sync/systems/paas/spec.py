"""The provider "paas"."""

from bcs_sync.api.specs import ProviderSpec
from bcs_sync.systems.paas.settings import Paas

PROVIDER = ProviderSpec(
    settings=Paas,
    open="bcs_sync.systems.paas.provider:PaasProvider",
    title="paas-cc",
    cluster_keys=lambda table, cluster_id: {"source": "storage"},
    completes=("biz_id",),
    targets=("cmdb",),
)
