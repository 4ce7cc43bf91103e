"""The limit on open files, which counts sockets too."""

import errno
import os
import resource
from contextlib import ExitStack, suppress

# Where there is no hard limit, the kernel still has one.
_WITHOUT_HARD_LIMIT = 1 << 16
_SPARE = 16


def raise_limit() -> None:
    """As far as a process may by itself."""
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    with suppress(OSError, ValueError):
        wanted = max(soft, _WITHOUT_HARD_LIMIT) if hard == resource.RLIM_INFINITY else hard
        resource.setrlimit(resource.RLIMIT_NOFILE, (wanted, hard))


def exhausted_limit() -> int | None:
    """The limit, if the process has all but reached it."""
    try:
        with ExitStack() as opened:
            for _ in range(_SPARE):
                opened.callback(os.close, os.open(os.devnull, os.O_RDONLY))
    except OSError as error:
        if error.errno == errno.EMFILE:
            return resource.getrlimit(resource.RLIMIT_NOFILE)[0]
    return None
