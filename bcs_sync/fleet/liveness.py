"""Whether the roles in this container still turn their own loops. It depends on no server."""

import time
from contextlib import suppress

from bcs_sync import private_folder
from bcs_sync.settings import Settings

STALE_SECONDS = 60


def touch(settings: Settings, role: str) -> None:
    if folder := settings.liveness_dir:
        with suppress(OSError):  # `alive` then says that the role is silent
            private_folder.make_private(folder)  # it may lie within state_dir
            (folder / f"{role}.alive").touch()


def silences(settings: Settings) -> dict[str, float]:
    """Seconds since each role's last sign of life."""
    files = settings.liveness_dir.glob("*.alive") if settings.liveness_dir else ()
    return {file.stem: time.time() - file.stat().st_mtime for file in sorted(files)}
