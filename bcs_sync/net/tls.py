"""Says what went wrong with a TLS connection, in words that point at the setting to check."""

import socket
import ssl
from collections.abc import Iterator

_ALERTS_ABOUT_OUR_CERTIFICATE = ("CERTIFICATE", "UNKNOWN_CA", "ALERT_HANDSHAKE_FAILURE")


def describe_tls_failure(error: BaseException) -> str | None:
    """A phrase that follows the server's name, or None when TLS is not at fault."""
    for cause in _causes(error):
        if isinstance(cause, ssl.SSLCertVerificationError):
            return f"has a certificate that we refuse ({cause.verify_message}); check ca_file and check_hostname"
        if isinstance(cause, ssl.SSLError) and (reason := getattr(cause, "reason", None)) and "EOF" not in reason:
            if any(words in reason for words in _ALERTS_ABOUT_OUR_CERTIFICATE):
                return f"refused our certificate ({reason}); check cert_file and key_file"
            return f"failed at TLS ({reason})"
    return None


def try_handshake(address: tuple[str, int], context: ssl.SSLContext) -> str | None:
    """For libraries that hide the cause. Returns what `describe_tls_failure` does."""
    try:
        with socket.create_connection(address, 0.5) as raw, context.wrap_socket(raw, server_hostname=address[0]) as tls:
            tls.recv(1)  # under TLS 1.3, a refusal of our certificate comes only after the handshake
    except OSError as error:
        return describe_tls_failure(error)
    return None


def _causes(error: BaseException) -> Iterator[BaseException]:
    waiting, seen = [error], set()
    while waiting:
        if id(cause := waiting.pop()) not in seen:
            seen.add(id(cause))
            yield cause
            inner = (cause.__cause__, cause.__context__, *cause.args)
            waiting += [each for each in inner if isinstance(each, BaseException)]
