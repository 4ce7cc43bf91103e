"""A kubeconfig's access in libcurl's terms, and libcurl's failures in the kubeconfig's."""

import os
import re
import ssl
from collections.abc import Callable, Iterable
from contextlib import suppress
from functools import cache
from ipaddress import ip_address
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

import pycurl

from bcs_sync.api.errors import TargetError
from bcs_sync.net.http import broken_off, unreachable
from bcs_sync.net.multiplex import Failure
from bcs_sync.systems.kubernetes.access.resolving import Access
from bcs_sync.systems.kubernetes.names import addresses_of
from bcs_sync.systems.kubernetes.tasks import Task

_CONNECT_SECONDS = 8
_ALERT_ABOUT_OUR_CERTIFICATE = re.compile(r"alert [a-z ]*(certificate|unknown ca|handshake failure)[a-z ]*")


def route_to(access: Access, notify: Callable[[], None]) -> Task[dict[int, Any]]:
    """Options that say where the connection goes. Raises TargetError."""
    url = urlsplit(access.proxy or access.server)
    host, port = url.hostname or "", url.port or (443 if url.scheme == "https" else 80)
    options: dict[int, Any] = {pycurl.PROXY: access.proxy, pycurl.NOPROXY: ""}
    if access.proxy:
        options |= {pycurl.PROXYPORT: port, **_system_authorities(pycurl.PROXY_CAINFO, pycurl.PROXY_CAPATH)}
    with suppress(ValueError):
        ip_address(host)
        return options
    if not (addresses := (yield from addresses_of(host, notify))):
        raise _unreachable(access, "no address was found for its name")
    return options | {pycurl.RESOLVE: [f"{host}:{port}:{','.join(map(_bracketed, addresses))}"]}


def options_for(access: Access, path: str, headers: Iterable[tuple[str, str]]) -> dict[int, Any]:
    server, lines = urlsplit(access.server), [f"{name}: {text}" for name, text in (*access.headers, *headers)]
    options: dict[int, Any] = {
        pycurl.CONNECTTIMEOUT: _CONNECT_SECONDS,
        pycurl.USERAGENT: "bcs-sync",
        pycurl.PATH_AS_IS: True,
    }
    if server.scheme == "https":
        options |= _tls_options(access)
        if access.server_name:  # libcurl checks the name in the URL, so only the connection goes to the server
            options[pycurl.CONNECT_TO] = [f"::{_bracketed(server.hostname or '')}:{server.port or 443}"]
            lines.append(f"Host: {server.netloc}")
            server = server._replace(netloc=_bracketed(access.server_name))
    return options | {pycurl.URL: server.geturl() + path, pycurl.HTTPHEADER: [each.encode() for each in lines]}


def error_of(failure: Failure, access: Access) -> TargetError:
    """Its text follows the server's name."""
    reason = {
        pycurl.E_COULDNT_CONNECT: os.strerror(failure.errno) if failure.errno else "no connection",
        pycurl.E_OPERATION_TIMEDOUT: "timed out",
        pycurl.E_URL_MALFORMAT: "its address is malformed",
        pycurl.E_FAILED_INIT: failure.text,
    }.get(failure.code)
    if failure.proxy_status >= 300:
        reason = f"it answered HTTP {failure.proxy_status}"
    if reason:
        return _unreachable(access, reason)
    if failure.code == pycurl.E_PEER_FAILED_VERIFICATION:
        cause = failure.text.rpartition(": ")[2]
        keys = access.tls_table or "certificate-authority and tls-server-name"
        return TargetError(f"has a certificate that we refuse ({cause}); check {keys}")
    if alert := _ALERT_ABOUT_OUR_CERTIFICATE.search(failure.text):
        keys = access.tls_table or "client-certificate and client-key"
        return TargetError(f"refused our certificate ({alert[0]}); check {keys}")
    if failure.code in (pycurl.E_SSL_CONNECT_ERROR, pycurl.E_SSL_CERTPROBLEM, pycurl.E_SSL_CACERT_BADFILE):
        return TargetError(f"failed at TLS ({failure.text})")
    return broken_off()


def _unreachable(access: Access, reason: str) -> TargetError:
    return TargetError(f"cannot be reached through the proxy ({reason})") if access.proxy else unreachable(reason)


def _tls_options(access: Access) -> dict[int, Any]:
    options: dict[int, Any] = {
        # Requests wait for the first connection, and then share it if the server speaks HTTP/2.
        pycurl.PIPEWAIT: True,
        pycurl.SSLVERSION: pycurl.SSLVERSION_TLSv1_2,
        pycurl.SSL_VERIFYPEER: access.verify,
        pycurl.SSL_VERIFYHOST: 2 if access.verify and access.check_hostname else 0,
        # Or those that libcurl was built with would be trusted too.
        pycurl.CAINFO: None,
        pycurl.CAPATH: None,
    }
    if access.ca:
        options[pycurl.CAINFO_BLOB] = access.ca
    elif access.verify:
        options |= _system_authorities(pycurl.CAINFO, pycurl.CAPATH)
    if access.key:
        options |= {pycurl.SSLCERT_BLOB: access.certificate_chain, pycurl.SSLKEY_BLOB: access.key}
    if access.key_password:
        options[pycurl.KEYPASSWD] = access.key_password.encode()
    return options


@cache
def _system_authorities(file_option: int, folder_option: int) -> dict[int, str | None]:
    """From an indexed folder, a connection reads the one certificate that it needs. A bundle is parsed whole."""
    system = ssl.get_default_verify_paths()
    is_indexed = system.capath and any(Path(system.capath).glob("*.0"))
    needs_bundle = not is_indexed or system.openssl_cafile_env in os.environ
    return {file_option: system.cafile if needs_bundle else None, folder_option: system.capath if is_indexed else None}


def _bracketed(host: str) -> str:
    return f"[{host}]" if ":" in host else host
