"""A kubeconfig's access in libcurl's terms, and libcurl's failures in the kubeconfig's."""

import os
import ssl
from collections.abc import Callable, Iterable
from contextlib import suppress
from functools import cache
from ipaddress import ip_address
from pathlib import Path
from urllib.parse import urlsplit

import pycurl

from bcs_sync.api.errors import TargetError
from bcs_sync.model.findings import Finding
from bcs_sync.net.curl import CurlFailure, Options, tls_options
from bcs_sync.net.http import broken_off, connection_error, unreachable
from bcs_sync.systems.kubernetes.access.resolving import Access
from bcs_sync.systems.kubernetes.names import addresses_of
from bcs_sync.systems.kubernetes.tasks import Task

_CONNECT_SECONDS = 8


def route_to(access: Access, notify: Callable[[], None]) -> Task[Options]:
    """Options that say where the connection goes. Raises TargetError."""
    url = urlsplit(access.proxy or access.server)
    host, port = url.hostname or "", url.port or (443 if url.scheme == "https" else 80)
    options: Options = {pycurl.PROXY: access.proxy, pycurl.NOPROXY: ""}
    if access.proxy:
        options |= {pycurl.PROXYPORT: port, **_system_authorities(pycurl.PROXY_CAINFO, pycurl.PROXY_CAPATH)}
    with suppress(ValueError):
        ip_address(host)
        return options
    if not (addresses := (yield from addresses_of(host, notify))):
        raise unreachable(Finding("name-unresolved"), is_proxied=bool(access.proxy))
    return options | {pycurl.RESOLVE: [f"{host}:{port}:{','.join(map(_bracketed, addresses))}"]}


def options_for(access: Access, path: str, headers: Iterable[tuple[str, str]]) -> Options:
    server, lines = urlsplit(access.server), [f"{name}: {text}" for name, text in (*access.headers, *headers)]
    options: Options = {pycurl.CONNECTTIMEOUT: _CONNECT_SECONDS}
    if server.scheme == "https":
        options |= _tls_options(access)
        if access.server_name:  # libcurl checks the name in the URL, so only the connection goes to the server
            options[pycurl.CONNECT_TO] = [f"::{_bracketed(server.hostname or '')}:{server.port or 443}"]
            lines.append(f"Host: {server.netloc}")
            server = server._replace(netloc=_bracketed(access.server_name))
    return options | {pycurl.URL: server.geturl() + path, pycurl.HTTPHEADER: [each.encode() for each in lines]}


def error_of(failure: CurlFailure, access: Access) -> TargetError:
    """Its text follows the server's name."""
    error = connection_error(
        failure,
        is_proxied=bool(access.proxy),
        trust_keys=access.tls_table or "certificate-authority and tls-server-name",
        identity_keys=access.tls_table or "client-certificate and client-key",
    )
    return error or broken_off()


def _tls_options(access: Access) -> Options:
    options = tls_options(
        verify=access.verify,
        check_hostname=access.check_hostname,
        ca=access.ca,
        certificate=access.certificate_chain if access.key else None,
        key=access.key,
        key_password=access.key_password,
    )
    if access.verify and not access.ca:
        options |= _system_authorities(pycurl.CAINFO, pycurl.CAPATH)
    # Requests wait for the first connection, and then share it if the server speaks HTTP/2.
    return options | {pycurl.PIPEWAIT: True}


@cache
def _system_authorities(file_option: int, folder_option: int) -> dict[int, str | None]:
    """From an indexed folder, a connection reads the one certificate that it needs. A bundle is parsed whole."""
    system = ssl.get_default_verify_paths()
    is_indexed = system.capath and any(Path(system.capath).glob("*.0"))
    needs_bundle = not is_indexed or system.openssl_cafile_env in os.environ
    return {file_option: system.cafile if needs_bundle else None, folder_option: system.capath if is_indexed else None}


def _bracketed(host: str) -> str:
    return f"[{host}]" if ":" in host else host
