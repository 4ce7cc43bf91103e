"""Whether the roles in this container still turn their own loops. It depends on no server."""

import time
from contextlib import suppress
from pathlib import Path

from bcs_sync import private_folder

STALE_SECONDS = 60


def touch(folder: Path | None, role: str) -> None:
    if folder:
        with suppress(OSError):  # `alive` then says that the role is silent
            private_folder.make_private(folder)  # it may lie within state_dir
            (folder / f"{role}.alive").touch()


def silences(folder: Path) -> dict[str, float]:
    """Seconds since each role's last sign of life."""
    return {file.stem: time.time() - file.stat().st_mtime for file in sorted(folder.glob("*.alive"))}
