"""When certificates and tokens end, so that an operator is told in advance."""

import base64
import json
import math
import time
from collections.abc import Iterable
from datetime import UTC, datetime
from functools import lru_cache
from pathlib import Path
from typing import Any, NamedTuple

from bcs_sync.model.findings import Finding

_DAY = 86_400
_NOTICE_SECONDS = 14 * _DAY


class Expiry(NamedTuple):
    key: str  # of the settings or the kubeconfig
    file: str
    time: float  # in Unix time; infinite if it has no end, or does not tell it


def expiring(expiries: Iterable[Expiry], cluster: str | None = None) -> list[Finding]:
    """Each stays the same from day to day, so that it is told once."""
    now, found = time.time(), []
    for key, file, end in expiries:
        if end < now + _NOTICE_SECONDS:
            credential = f"{key} ({file})" if file else key
            named = Finding("in-cluster", cluster, finding=credential) if cluster else credential
            at = f"{datetime.fromtimestamp(max(end, 0), UTC):%Y-%m-%d %H:%M} UTC"
            if end > now:
                found.append(Finding("expiring.soon", cluster, credential=named, time=at))
            else:
                found.append(Finding("expiring.ended", cluster, credential=named, time=at))
    return found


def end_of_chain(pem: bytes) -> float:
    """A chain needs every one of its certificates."""
    return min(_ends(pem), default=math.inf)


def end_of_authorities(pem: bytes) -> float:
    """While an authority is being replaced, the file has the old one beside the new."""
    return max(_ends(pem), default=math.inf)


@lru_cache(maxsize=4096)
def _ends(pem: bytes) -> list[float]:
    if not pem:
        return []
    from cryptography import x509  # noqa: PLC0415  (a fleet without certificates never loads it)

    try:
        return [each.not_valid_after_utc.timestamp() for each in x509.load_pem_x509_certificates(pem)]
    except (ValueError, x509.InvalidVersion):  # OpenSSL takes more than this does
        return []


def _claims_of(token: str) -> dict[str, Any]:
    """Empty unless it is a JSON Web Token."""
    try:
        return dict(json.loads(base64.urlsafe_b64decode(token.split(".")[1] + "==")))
    except (LookupError, TypeError, ValueError, RecursionError):
        return {}


def end_of_token(token: str, file: Path | None = None) -> float:
    """One in a `file` has none if something renews it: the kubelet, or whatever wrote it with only a day left."""
    claims = _claims_of(token)
    try:
        end = float(claims["exp"])  # some issuers quote it
    except (KeyError, TypeError, ValueError, OverflowError):
        return math.inf
    if not file:
        return end
    is_pods = isinstance(binding := claims.get("kubernetes.io"), dict) and "pod" in binding
    try:
        return math.inf if is_pods or end <= file.stat().st_mtime + _DAY else end
    except OSError:  # it is being replaced just now
        return math.inf
