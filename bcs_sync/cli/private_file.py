"""Writes a new file that only its owner may read."""

import os
from functools import partial
from pathlib import Path

from bcs_sync.errors import SyncError


def create_private_file(path: Path, content: bytes, *, if_it_exists: str) -> None:
    """It never overwrites one, and then the error is the path followed by `if_it_exists`."""
    try:
        with open(path, "xb", opener=partial(os.open, mode=0o600)) as file:
            file.write(content)
    except FileExistsError:
        raise SyncError(f"{path} {if_it_exists}") from None
    except OSError as error:
        raise SyncError(f"cannot write {path}: {error.strerror}") from None
