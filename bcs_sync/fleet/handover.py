"""What an operator must know while one of upstream's daemons is still registered."""

from bcs_sync.ledger.reading import SourceState
from bcs_sync.settings import Settings


def pause_warnings(settings: Settings, target: str, source: SourceState) -> list[str]:
    if target != "storage" or not source.upstream_watchers:
        return []
    return [
        f"bcs-mesos-watch is registered ({'; '.join(source.upstream_watchers)}), and deletes every record that is not "
        f"rewritten for 600 s; stop it, or resume within {600 - 2 * settings.election.rewrite_interval:g} s"
    ]
