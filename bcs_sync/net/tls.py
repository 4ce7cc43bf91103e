"""TLS contexts from PEM in memory."""

import os
import ssl
from collections.abc import Iterator
from contextlib import contextmanager

from bcs_sync.api.tls import client_context


def context_from(*, ca: bytes, certificate: bytes = b"", key: bytes = b"", verify: bool = True) -> ssl.SSLContext:
    """Without `ca`, the system's authorities are trusted. Raises ValueError."""
    context = client_context(verify=verify, check_hostname=verify)
    try:
        if ca:
            context.load_verify_locations(cadata=ca.decode("ascii", errors="ignore"))
        elif verify:
            context.load_default_certs()
    except (ssl.SSLError, ValueError):
        raise ValueError("its certificate authority is not a PEM certificate") from None
    if certificate or key:
        _load_identity(context, certificate, key)
    return context


def _load_identity(context: ssl.SSLContext, certificate: bytes, key: bytes) -> None:
    # Without this callback, OpenSSL would prompt at the terminal.
    def password() -> str:
        raise ValueError("its client key is encrypted")

    try:
        with _as_path(certificate) as certificate_path, _as_path(key) as key_path:
            context.load_cert_chain(certificate_path, key_path, password)
    except OSError as error:
        if getattr(error, "reason", "") == "KEY_VALUES_MISMATCH":
            raise ValueError("its client key is not the key of its client certificate") from None
        raise ValueError("it needs both a client certificate and a client key, in PEM") from None


@contextmanager
def _as_path(content: bytes) -> Iterator[str]:
    """`ssl` reads a key only from a path. Through a pipe, the key never touches a disk."""
    reading, writing = os.pipe()
    try:
        os.set_blocking(writing, False)  # what does not fit is far too long for a key
        with os.fdopen(writing, "wb", buffering=0) as pipe:
            pipe.write(content)
        yield f"/dev/fd/{reading}"
    finally:
        os.close(reading)
