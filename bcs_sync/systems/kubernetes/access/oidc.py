"""A kubeconfig's `oidc` provider: an id token, renewed at its issuer once it has expired."""

import json
import math
import ssl
import threading
import time
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any
from urllib.parse import quote_plus

import urllib3

from bcs_sync.api.errors import TargetError
from bcs_sync.model.findings import Finding
from bcs_sync.net.expiry import end_of_token
from bcs_sync.net.http import broken_off
from bcs_sync.net.plain import open_response
from bcs_sync.net.tls import context_from
from bcs_sync.systems.kubernetes.access.kubeconfig import Oidc, Unusable

_TIMEOUT = 10
_MARGIN_SECONDS = 10
_MAX_ANSWER_BYTES = 1 << 20

# An issuer may take each refresh token only once, and several clusters may share one user.
_locks: dict[str, threading.Lock] = {}
# By a refresh token that the file has held: the newest tokens that came of it.
_renewed: dict[str, Oidc] = {}


def id_token(config: Oidc, ca: bytes, kubeconfig: Path) -> str:
    with _locks.setdefault(config.idp_issuer_url, threading.Lock()):
        known = _renewed.get(config.refresh_token, config)
        for token in (config.id_token, known.id_token):
            if expiry_of(token) > time.time():
                return token
        if not (known.refresh_token and known.idp_issuer_url):
            raise Unusable(Finding("oidc-expired"))
        _renewed[config.refresh_token] = renewed = _renew(known, ca)
        if renewed.refresh_token != known.refresh_token:
            _save(kubeconfig, config, renewed)
        return renewed.id_token


def expiry_of(token: str) -> float:
    """In Unix time, and a little early."""
    end = end_of_token(token)
    return end - _MARGIN_SECONDS if end < math.inf else 0


def _renew(config: Oidc, ca: bytes) -> Oidc:
    form = {"grant_type": "refresh_token", "refresh_token": config.refresh_token}
    client = {"client_id": config.client_id, "client_secret": config.client_secret}
    context, login = context_from(ca=ca), None
    metadata = _ask("GET", f"{config.idp_issuer_url.rstrip('/')}/.well-known/openid-configuration", context)
    methods = metadata.get("token_endpoint_auth_methods_supported") or ["client_secret_basic"]
    if config.client_secret and "client_secret_basic" in methods:
        login = tuple(map(quote_plus, client.values()))
    else:
        form |= {key: value for key, value in client.items() if value}
    answer = _ask("POST", str(metadata.get("token_endpoint")), context, data=form, auth=login)
    if not isinstance(token := answer.get("id_token"), str):
        raise Unusable(Finding("oidc-no-token"))
    return config.model_copy(
        update={"id_token": token, "refresh_token": str(answer.get("refresh_token") or config.refresh_token)}
    )


def _ask(method: str, url: str, context: ssl.SSLContext, **request: Any) -> dict[str, Any]:
    try:
        with open_response(method, url, context=context, connect=_TIMEOUT, silence=_TIMEOUT, **request) as response:
            content = response.raw.read(_MAX_ANSWER_BYTES, decode_content=True)
    except (TargetError, urllib3.exceptions.HTTPError) as error:
        cause = error if isinstance(error, TargetError) else broken_off()
        raise Unusable(Finding("oidc-unreachable", error=cause)) from None
    if (status := response.status_code) != 200:
        raise Unusable(Finding("oidc-refused", status=status))
    with suppress(ValueError, RecursionError):
        if isinstance(answer := json.loads(content), dict):
            return answer
    raise Unusable(Finding("oidc-not-json"))


def _save(kubeconfig: Path, old: Oidc, new: Oidc) -> None:
    """As kubectl does, since the old refresh token no longer works. For a read-only file, memory must do."""
    path = kubeconfig.resolve()
    with suppress(OSError), path.open("r+b") as file, TemporaryDirectory(dir=path.parent) as folder:
        content = file.read()
        if content.count(old.refresh_token.encode()) == 1:
            draft = Path(folder, path.name)
            draft.write_bytes(content.replace(old.refresh_token.encode(), new.refresh_token.encode()))
            draft.chmod(path.stat().st_mode)
            draft.replace(path)
            _renewed[new.refresh_token] = new
