"""The API server's address and our credentials, from a kubeconfig or the pod's service account."""

import re
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from typing import Any

from kubernetes import client, config
from pydantic import ValidationError

from bcs_sync._clients.http import Servers, TargetError
from bcs_sync.settings import Cluster
from bcs_sync.settings._loading import cause_of
from bcs_sync.settings._tls import Tls

_TIMEOUT = 10
_LOAD_SECONDS = 30
# A refused token is read again at once.
_RELOAD_SECONDS = 300

_loaders = ThreadPoolExecutor(thread_name_prefix="kubeconfig")


class Credentials:
    """Safe to share between threads."""

    def __init__(self, cluster: Cluster) -> None:
        self._cluster = cluster
        self._lock = threading.Lock()
        self._servers: Servers | None = None
        self._loaded_at = 0.0

    def servers(self, *, refused: Servers | None = None) -> Servers:
        with self._lock:
            if not self._servers or self._servers is refused or time.monotonic() - self._loaded_at > _RELOAD_SECONDS:
                self._servers, self._loaded_at = self._connect(), time.monotonic()
            return self._servers

    def _connect(self) -> Servers:
        origin = self._cluster.kubeconfig or "there is no `kubeconfig`, and the pod's service account"
        try:
            # On a thread, since the library gives an exec plugin no time limit.
            found = _loaders.submit(self._load).result(_LOAD_SECONDS)
            tls = Tls(
                ca_file=found.ssl_ca_cert, cert_file=found.cert_file, key_file=found.key_file, verify=found.verify_ssl
            )
        except Exception as error:
            raise TargetError(f"{origin} cannot be used: {_describe(error)}") from None
        token = (found.api_key.get("BearerToken") or found.api_key.get("authorization") or "").strip()
        if not token.isprintable():
            raise TargetError(f"{origin} cannot be used: its token is not one line of text")
        headers = {"Authorization": token} if token else {}
        return Servers(
            lambda: [found.host], timeout=_TIMEOUT, tls=tls, headers=headers, server_name=found.tls_server_name
        )

    def _load(self) -> Any:
        found = client.Configuration(host="")
        if path := self._cluster.kubeconfig:
            path.open().close()  # the library passes over a file that is missing
            config.load_kube_config(str(path), self._cluster.context, found, persist_config=False)
        else:
            config.load_incluster_config(found, try_refresh_token=False)
        if not found.host.startswith(("http://", "https://")):
            raise config.ConfigException("its cluster has no server such as https://host:6443")
        return found


def _describe(error: Exception) -> str:
    """Never in a parser's own words, which quote the file."""
    if isinstance(error, TimeoutError):
        return f"its exec plugin did not end within {_LOAD_SECONDS} s"
    if isinstance(error, OSError):
        return str(error.strerror)
    if isinstance(error, ValidationError):
        return cause_of(error.errors()[0])
    if isinstance(error, config.ConfigException):
        # It names a broken entry by printing all of it.
        return re.split(r"/?[{\[]", str(error))[0][:200]
    if mark := getattr(error, "problem_mark", None):
        return f"line {mark.line + 1} is not valid YAML"
    return "it is not UTF-8 text" if isinstance(error, UnicodeError) else "it is not a kubeconfig"
