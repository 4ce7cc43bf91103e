"""HTTP through `requests`, for the rare request whose speed does not count."""

import ssl
from typing import Any

import requests
from requests.adapters import HTTPAdapter
from urllib3.exceptions import ConnectTimeoutError, MaxRetryError

from bcs_sync.model.findings import Finding
from bcs_sync.net.http import broken_off, timed_out, tls_error, unreachable


def open_response(
    method: str, url: str, *, context: ssl.SSLContext, connect: float, silence: float, **request: Any
) -> requests.Response:
    """An answer of any status, whose body has yet to come. Raises TargetError."""
    try:
        with requests.Session() as session:
            session.trust_env = False
            session.mount("https://", _OwnContext(context))
            return session.request(
                method, url, timeout=(connect, silence), stream=True, allow_redirects=False, **request
            )
    except requests.ReadTimeout:
        raise timed_out(silence) from None
    except requests.RequestException as error:
        wrapped = error.args[0] if error.args else None
        # That is urllib3's base for every failure to connect.
        if isinstance(wrapped, MaxRetryError) and isinstance(wrapped.reason, ConnectTimeoutError):
            raise unreachable(getattr(wrapped.reason.__cause__, "strerror", None) or Finding("timed-out")) from None
        raise tls_error(error, url, lambda: context) or broken_off() from None


class _OwnContext(HTTPAdapter):
    """Uses our TLS context as it is: requests alone can neither open an encrypted key nor skip the name."""

    def __init__(self, context: ssl.SSLContext) -> None:
        super().__init__()
        self._context = context

    def build_connection_pool_key_attributes(self, request: Any, verify: Any, cert: Any = None) -> Any:
        host, _ = super().build_connection_pool_key_attributes(request, verify, cert)
        return host, {
            "ssl_context": self._context,
            "cert_reqs": self._context.verify_mode,
            "assert_hostname": None if self._context.check_hostname else False,
        }

    def cert_verify(self, *_: Any, **__: Any) -> None:
        pass
