"""A kubeconfig's exec plugin: a program that prints credentials. Nothing that it prints is ever shown."""

import base64
import json
import os
import signal
import subprocess
from contextlib import suppress
from pathlib import Path
from typing import Any

from pydantic import AwareDatetime, Field

from bcs_sync.model.findings import Finding
from bcs_sync.systems.kubernetes.access.kubeconfig import KubeconfigEntry, Plugin, ServerEntry, Unusable, validated

_SECONDS = 30
_EXTENSION = "client.authentication.k8s.io/exec"


class Issued(KubeconfigEntry):
    token: str = ""
    certificate: str = Field("", alias="clientCertificateData")
    key: str = Field("", alias="clientKeyData")
    expires: AwareDatetime | None = Field(None, alias="expirationTimestamp")


def run_plugin(plugin: Plugin, cluster: ServerEntry, ca: bytes, folder: Path) -> Issued:
    if plugin.interactive_mode == "Always":
        raise Unusable(Finding("exec-needs-terminal"))
    spec: dict[str, Any] = {"interactive": False}
    if plugin.provide_cluster_info:
        spec["cluster"] = _cluster_info(cluster, ca)
    request = json.dumps({"apiVersion": plugin.api_version, "kind": "ExecCredential", "spec": spec}, default=str)
    variables = {each.name: each.value for each in plugin.env} | {"KUBERNETES_EXEC_INFO": request}
    try:
        status = json.loads(_output_of(plugin, variables, folder))["status"]
    except (KeyError, TypeError, ValueError, RecursionError):
        raise Unusable(Finding("exec-no-credential", command=plugin.command)) from None
    return validated(Issued, status, "the status that its exec plugin printed")


def _output_of(plugin: Plugin, variables: dict[str, str], folder: Path) -> bytes:
    name = Finding("exec-plugin", command=plugin.command)
    try:
        process = subprocess.Popen(
            [plugin.command, *plugin.args],
            cwd=folder,
            env=os.environ | variables,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            start_new_session=True,
        )
    except (OSError, ValueError) as error:
        raise Unusable(Finding("exec-not-started", plugin=name, error=getattr(error, "strerror", error))) from None
    with process:
        try:
            output, _ = process.communicate(timeout=_SECONDS)
        except subprocess.TimeoutExpired:
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)
            raise Unusable(Finding("exec-timed-out", plugin=name, seconds=_SECONDS)) from None
    if process.returncode:
        raise Unusable(Finding("exec-failed", plugin=name, status=process.returncode))
    return output


def _cluster_info(cluster: ServerEntry, ca: bytes) -> dict[str, Any]:
    info = {
        "server": cluster.server,
        "tls-server-name": cluster.tls_server_name,
        "insecure-skip-tls-verify": cluster.insecure_skip_tls_verify,
        "certificate-authority-data": base64.b64encode(ca).decode(),
        "proxy-url": cluster.proxy_url,
        "config": next((each.extension for each in cluster.extensions if each.name == _EXTENSION), None),
    }
    return {key: value for key, value in info.items() if value}
