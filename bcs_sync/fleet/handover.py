"""What an operator must know while one of upstream's daemons is still registered."""

from bcs_sync.ledger.reading import SourceState
from bcs_sync.settings import Settings


def is_swept_by_upstream(target: str, source: SourceState) -> bool:
    """Whether bcs-mesos-watch deletes those of the target's records that nobody rewrites."""
    return target == "storage" and bool(source.upstream_watchers)


def pause_warnings(settings: Settings, target: str, source: SourceState) -> list[str]:
    if not is_swept_by_upstream(target, source):
        return []
    return [
        f"bcs-mesos-watch is registered ({'; '.join(source.upstream_watchers)}), and deletes every record that is not "
        f"rewritten for 600 s; stop it, or resume within {600 - 2 * settings.election.rewrite_interval:g} s"
    ]
