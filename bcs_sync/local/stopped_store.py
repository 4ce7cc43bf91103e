"""Lets `diff` compare with the embedded store while `up` does not run, or before it ever has."""

import secrets
import shutil
import socket
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory
from urllib.parse import urlsplit

from pydantic import SecretStr

from bcs_sync.errors import SyncError
from bcs_sync.local.store.routes import Store, behind_token
from bcs_sync.net.server import Server
from bcs_sync.report.scope import Scope
from bcs_sync.settings import Settings, state_dir
from bcs_sync.systems.storage.settings import Storage

_CONNECT_SECONDS = 5


@contextmanager
def with_readable_store(scope: Scope) -> Iterator[Scope]:
    """It serves a copy, because opening the store writes to its file, and `up` may start meanwhile."""
    settings = scope.settings
    if not settings.uses_embedded_store or _is_served(settings):
        yield scope
        return
    with TemporaryDirectory(prefix="bcs-sync-") as folder:
        try:
            for file in settings.state_dir.glob(f"{state_dir.STORE_FILE}*"):  # with SQLite's journal
                shutil.copy(file, folder)
        except OSError as error:
            raise SyncError(f"state_dir: cannot copy the embedded store to {folder}: {error.strerror}") from None
        token = secrets.token_hex(24)
        with closing(Store(Path(folder, state_dir.STORE_FILE))) as store, Server(behind_token(store, token)) as server:
            storage = Storage(urls=[server.url], token=SecretStr(token))
            yield replace(scope, settings=settings.model_copy(update={"storage": storage}))


def _is_served(settings: Settings) -> bool:
    if not (url := urlsplit(state_dir.read(settings, state_dir.STORE_URL) or "")).port:
        return False
    try:
        socket.create_connection((url.hostname, url.port), _CONNECT_SECONDS).close()
    except OSError:
        return False
    return True
