"""The keys of today's bcs-k8s-watch, and the settings that they amount to."""

import os
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, Any, Self

from pydantic import AfterValidator, BeforeValidator, Field, SecretStr, model_validator

from bcs_sync.api.table import with_home
from bcs_sync.api.values import ClusterId, Host, HttpUrl, Whole
from bcs_sync.cli.upstream.daemons import COMMON_WITHOUT_EFFECT, File, Site, Tables, given, split, tls_table
from bcs_sync.cli.upstream.filters import Filter, FilterSelection, Kind, Narrowing
from bcs_sync.cli.upstream.sections import Section, is_blank
from bcs_sync.errors import SettingsError
from bcs_sync.systems.kubernetes.labels import checked_selector

IMAGES_FILTER = "/data/bcs/bcs-k8s-watch/filter.json"
# The key that upstream's start script fills from each variable. The other variables are for keys without effect.
VARIABLES = {
    "clusterId": "default.clusterID",
    "watchNamespace": "watch_resource.namespace",
    "watchDisableNetService": "watch_resource.disable_netservice",
    "watchDisableCrd": "watch_resource.disable_crd",
    "watchLabelSelectors": "watch_resource.label_selectors",
    "customStorage": "bcs.custom-storage-endpoints",
    "caFile": "bcs.tls.ca-file",
    "clientCertFile": "bcs.tls.cert-file",
    "clientKeyFile": "bcs.tls.key-file",
    "clientKeyPassword": "bcs.tls.password",
    "kubeconfig": "k8s.kubeconfig",
    "kubeMaster": "k8s.master",
    "localIp": "address",
    "bcsK8sWatchPort": "port",
    "bcsK8sWatchMetricPort": "metric_port",
    "serverCertFile": "server_cert_file",
    "serverKeyFile": "server_key_file",
}


def _namespace(text: str) -> str:
    if not re.fullmatch(r"[a-z0-9-]{1,63}", name := text.lower().strip("/")):
        raise ValueError("expected the name of one namespace")
    return name


def _filled(value: Any) -> Any:
    return {key: each for key, each in value.items() if not is_blank(each)} if isinstance(value, dict) else value


_Port = Annotated[Whole, Field(ge=0, le=65535)]
_Path = Annotated[Path, AfterValidator(with_home)]
_Selectors = Annotated[dict[Kind, Annotated[str, AfterValidator(checked_selector)]], BeforeValidator(_filled)]


class _Default(Section):
    without_effect = ("environment", "hostIP")

    cluster: ClusterId = Field(alias="clusterID")


class _WatchResource(Section):
    namespace: Annotated[str, AfterValidator(_namespace)] | None = None
    disable_crd: bool = False
    disable_netservice: bool = False
    label_selectors: _Selectors = {}


class _Tls(Section):
    ca_file: File | None = Field(None, alias="ca-file")
    cert_file: File | None = Field(None, alias="cert-file")
    key_file: File | None = Field(None, alias="key-file")
    password: SecretStr | None = None

    @model_validator(mode="after")
    def _check_pair(self) -> Self:
        if (self.cert_file is None) != (self.key_file is None):
            raise ValueError("give both cert-file and key-file, or neither")
        return self


class _Bcs(Section):
    without_effect = (
        *("zk", "netservice-zookeepers", "custom-netservice-endpoints", "is-external"),
        *("writerQueueLen", "podQueueNum"),
    )

    storage: Annotated[list[HttpUrl], Field(min_length=1), BeforeValidator(split)] = Field(
        alias="custom-storage-endpoints"
    )
    tls: _Tls = _Tls.model_validate({})


class _Kubernetes(Section):
    kubeconfig: _Path | None = None
    master: Site | None = None
    tls: _Tls = _Tls.model_validate({})


class K8sWatch(Section):
    without_effect = (
        *(key for key in COMMON_WITHOUT_EFFECT if key != "port"),
        *("ca_file", "server_cert_file", "server_key_file", "debug_mode"),
    )

    default: _Default
    watch_resource: _WatchResource = _WatchResource()
    bcs: _Bcs
    k8s: _Kubernetes = _Kubernetes()
    filter_path: _Path = Field(Path(IMAGES_FILTER), alias="filterConfigPath")
    address: Host = "127.0.0.1"
    port: _Port = 8080
    metric_port: _Port = 8081

    def find_filter(self, file: Path | None, *, is_collected: bool) -> Path | None:
        """Upstream's path starts at its working folder. Files that were collected from pods lie beside each other."""
        path = self.filter_path
        beside = [file.parent / path, file.parent / path.name] if file else []
        first = beside[:1] if is_collected else []
        return next(filter(os.path.exists, [*first, path, *beside]), None)

    def cluster(self, filters: Filter, filter_file: Path) -> tuple[Tables, list[str]]:
        """Its table, but for how it is reached; and notes on the filter file."""
        own = self.watch_resource
        selection = FilterSelection(filters, Narrowing(own.namespace, not own.disable_crd, own.label_selectors))
        try:
            keys = selection.cluster_keys()
        except ValueError as error:
            raise SettingsError(f"{filter_file}: {error}") from None
        return {"id": self.default.cluster} | keys, list(selection.notes())

    @property
    def uses_tls(self) -> bool:
        return any(url.startswith("https:") for url in self.bcs.storage)

    def storage(self) -> Tables:
        """Without the key's password."""
        if not self.uses_tls:
            return {"urls": self.bcs.storage}
        tls = self.bcs.tls
        files = tls_table(tls.ca_file, tls.cert_file, tls.key_file)
        return {"urls": self.bcs.storage, "tls": files or {"check_hostname": False}}

    def masters_kubeconfig(self) -> Tables:
        tls = self.k8s.tls if str(self.k8s.master).startswith("https:") else _Tls.model_validate({})
        cluster = given(**{"server": self.k8s.master, "certificate-authority": tls.ca_file and str(tls.ca_file)})
        user = {"client-certificate": str(tls.cert_file), "client-key": str(tls.key_file)} if tls.key_file else {}
        return {
            "current-context": "master",
            "contexts": [{"name": "master", "context": {"cluster": "master", "user": "master"}}],
            "clusters": [{"name": "master", "cluster": cluster}],
            "users": [{"name": "master", "user": user}],
        }

    def overruled_keys(self) -> list[str]:
        """Those that another key leaves without effect, in upstream too."""
        k8s = self.k8s
        is_overruled = {
            "bcs.tls": self.bcs.tls.model_fields_set and not self.uses_tls,
            "k8s.master": k8s.master and k8s.kubeconfig,
            "k8s.tls": k8s.tls.model_fields_set and (k8s.kubeconfig or not str(k8s.master).startswith("https:")),
            "k8s.tls.password": k8s.tls.password,
        }
        return [key for key, is_so in is_overruled.items() if is_so]

    def differences(self) -> Iterator[str]:
        if not self.watch_resource.disable_netservice:
            yield "netservice's IP pools are not copied for a Kubernetes cluster, though disable_netservice is false"
        if self.uses_tls:
            yield (
                "storage's certificate is verified, but not its name; to verify nothing, as upstream does, "
                "set BCS_SYNC_STORAGE__TLS__VERIFY=false"
            )
