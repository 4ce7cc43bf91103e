"""The API server's address and our credentials, from a kubeconfig or the pod's service account."""

import re
import threading
import time
from concurrent.futures import Future
from pathlib import Path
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

# By cluster and file, and outlasting the clients: the latest load, and the context that was current at the first.
_loads: dict[tuple[str, Path | None], Future[Any]] = {}
_first_contexts: dict[tuple[str, Path | None], str] = {}


class Credentials:
    """Safe to share between threads."""

    def __init__(self, cluster: Cluster) -> None:
        self._cluster, self._key = cluster, (cluster.id, cluster.kubeconfig)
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
            found = self._begin_load().result(_LOAD_SECONDS)
            tls = Tls(
                ca_file=found.ssl_ca_cert, cert_file=found.cert_file, key_file=found.key_file, verify=found.verify_ssl
            )
        except Exception as error:
            raise TargetError(f"{origin} cannot be used: {_describe(error)}") from None
        token = (found.api_key.get("BearerToken") or found.api_key.get("authorization") or "").strip()
        if not token.isprintable():
            raise TargetError(f"{origin} cannot be used: its token is not one line of text")
        if found.host.startswith("https://") and not (token or found.cert_file):
            # The library only logs a plugin's failure, and would go on without a login.
            raise TargetError(f"{origin} cannot be used: it gives no token or certificate; try its exec plugin, if any")
        headers = {"Authorization": token} if token else {}
        return Servers(
            lambda: [found.host], timeout=_TIMEOUT, tls=tls, headers=headers, server_name=found.tls_server_name
        )

    def _begin_load(self) -> Future[Any]:
        """The library gives an exec plugin no time limit. One that hangs gets one thread, which exit abandons."""

        def load(future: Future[Any]) -> None:
            try:
                future.set_result(self._load())
            except Exception as error:
                future.set_exception(error)

        future = _loads.get(self._key)
        if not future or future.done():
            future = _loads[self._key] = Future()
            threading.Thread(target=load, args=[future], daemon=True).start()
        return future

    def _context_in(self, path: Path) -> str:
        """`kubectl config use-context` must not make us sync another cluster under this one's id."""
        if self._cluster.context:
            return self._cluster.context
        if self._key not in _first_contexts:
            _first_contexts[self._key] = config.list_kube_config_contexts(str(path))[1]["name"]
        return _first_contexts[self._key]

    def _load(self) -> Any:
        found = client.Configuration(host="")
        if path := self._cluster.kubeconfig:
            path.open().close()  # the library passes over a file that is missing
            config.load_kube_config(str(path), self._context_in(path), found, persist_config=False)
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
