"""TLS beyond the `Tls` table: contexts from PEM in memory, and words for a failure that point at the setting."""

import os
import socket
import ssl
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from bcs_sync.api.tls import client_context

_ALERTS_ABOUT_OUR_CERTIFICATE = ("CERTIFICATE", "UNKNOWN_CA", "ALERT_HANDSHAKE_FAILURE")


def describe_tls_failure(
    error: BaseException | None, address: tuple[str, int], make_context: Callable[[], ssl.SSLContext] | None
) -> str | None:
    """A phrase that follows the server's name, or None when TLS is not at fault.

    Some libraries hide the cause, and a server that refuses our certificate may hang up before we have read why.
    So if `error` does not tell and there is `make_context`, this tries a handshake of its own.
    """
    trouble = _describe(error) if error else None
    if not trouble and make_context:
        trouble = _try_handshake(address, make_context())
    return trouble


def _describe(error: BaseException) -> str | None:
    for cause in _causes(error):
        if isinstance(cause, ssl.SSLCertVerificationError):
            return f"has a certificate that we refuse ({cause.verify_message}); check ca_file and check_hostname"
        if isinstance(cause, ssl.SSLError) and (reason := getattr(cause, "reason", None)) and "EOF" not in reason:
            if any(words in reason for words in _ALERTS_ABOUT_OUR_CERTIFICATE):
                return f"refused our certificate ({reason}); check cert_file and key_file"
            return f"failed at TLS ({reason})"
    return None


def _try_handshake(address: tuple[str, int], context: ssl.SSLContext) -> str | None:
    try:
        with socket.create_connection(address, 0.5) as raw, context.wrap_socket(raw, server_hostname=address[0]) as tls:
            tls.recv(1)  # under TLS 1.3, a refusal of our certificate comes only after the handshake
    except OSError as error:
        return _describe(error)
    return None


def _causes(error: BaseException) -> Iterator[BaseException]:
    waiting, seen = [error], set()
    while waiting:
        if id(cause := waiting.pop()) not in seen:
            seen.add(id(cause))
            yield cause
            inner = (cause.__cause__, cause.__context__, *cause.args)
            waiting += [each for each in inner if isinstance(each, BaseException)]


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
