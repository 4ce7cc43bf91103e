"""`alive`: a liveness check that asks no server, so that an outage elsewhere restarts nothing."""

from bcs_sync.cli.output import say
from bcs_sync.errors import SyncError
from bcs_sync.fleet import liveness
from bcs_sync.model.words import duration
from bcs_sync.settings import Settings


def alive(settings: Settings) -> int:
    if not settings.liveness_dir:
        raise SyncError("liveness_dir is not set, so the roles leave no sign of life")
    if not (silences := liveness.silences(settings)):
        say(f"No role has left a sign of life in {settings.liveness_dir}.")
        return 1
    for role, seconds in silences.items():
        say(f"{role}: {'alive' if seconds < liveness.STALE_SECONDS else f'silent for {duration(seconds)}'}")
    return int(max(silences.values()) >= liveness.STALE_SECONDS)
