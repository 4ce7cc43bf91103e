"""`alive`: a liveness check that asks no server, so that an outage elsewhere restarts nothing."""

from bcs_sync.cli.output import print_json, say
from bcs_sync.errors import SyncError
from bcs_sync.fleet import liveness
from bcs_sync.model.findings import duration
from bcs_sync.settings.whole import Settings


def alive(settings: Settings, *, as_json: bool = False) -> int:
    if not settings.liveness_dir:
        raise SyncError("liveness_dir is not set, so the roles leave no sign of life")
    silences = liveness.silences(settings.liveness_dir)
    living = {role for role, seconds in silences.items() if seconds < liveness.STALE_SECONDS}
    is_alive = bool(silences) and living == silences.keys()
    if as_json:
        roles = [{"role": role, "alive": role in living, "silent_seconds": each} for role, each in silences.items()]
        print_json({"alive": is_alive, "roles": roles})
    elif not silences:
        say(f"No role has left a sign of life in {settings.liveness_dir}.")
    else:
        for role, seconds in silences.items():
            say(f"{role}: {'alive' if role in living else f'silent for {duration(seconds)}'}")
    return 0 if is_alive else 1
