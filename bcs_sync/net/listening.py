"""Says which setting is at fault when a port cannot be opened."""

import errno
from collections.abc import Iterator
from contextlib import contextmanager

from bcs_sync.api.values import Address
from bcs_sync.errors import SyncError


@contextmanager
def naming_port_errors(setting: str, address: Address) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        cause = "the port is in use" if error.errno == errno.EADDRINUSE else error.strerror
        raise SyncError(f"{setting}: cannot listen on {address}: {cause}") from None
