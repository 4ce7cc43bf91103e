"""Lets `diff` compare with the embedded store while `up` does not run, or before it ever has."""

import secrets
import shutil
import socket
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from urllib.parse import urlsplit

from pydantic import SecretStr

from bcs_sync.errors import SyncError
from bcs_sync.fleet.routes import Installation
from bcs_sync.local.store.routes import Store, behind_token
from bcs_sync.net.server import Server
from bcs_sync.settings import state_dir
from bcs_sync.systems.storage.settings import Storage

_CONNECT_SECONDS = 5


@contextmanager
def readable_store(installation: Installation) -> Iterator[Storage | None]:
    """Serves a copy, since opening the store writes to its file, and `up` may start meanwhile. None if not needed."""
    if not (stored_in := installation.embedded_store) or _is_served(stored_in):
        yield None
        return
    with TemporaryDirectory(prefix="bcs-sync-") as folder:
        try:
            for file in stored_in.glob(f"{state_dir.STORE_FILE}*"):  # with SQLite's journal
                shutil.copy(file, folder)
        except OSError as error:
            raise SyncError(f"state_dir: cannot copy the embedded store to {folder}: {error.strerror}") from None
        token = secrets.token_hex(24)
        with closing(Store(Path(folder, state_dir.STORE_FILE))) as store, Server(behind_token(store, token)) as server:
            yield Storage(urls=[server.url], token=SecretStr(token))


def _is_served(folder: Path) -> bool:
    try:
        url = urlsplit(state_dir.embedded_store(folder).urls[0])
        socket.create_connection((url.hostname, url.port or 0), _CONNECT_SECONDS).close()
    except (SyncError, OSError):
        return False
    return True
