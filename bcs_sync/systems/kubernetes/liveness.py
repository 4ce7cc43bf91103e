"""Notices that the API server is gone. Watches cannot tell, since a quiet one and a lost one both send nothing."""

import time

from bcs_sync.api.errors import TargetError
from bcs_sync.systems.kubernetes.client import KubernetesClient
from bcs_sync.systems.kubernetes.tasks import Task, sleep

_PROBE_AFTER_SECONDS = 15
# A probe that fails sooner than this is repeated, since it may have met a dead connection or a restarting gateway.
_PATIENCE_SECONDS = 6
_RETRY_SECONDS = 1


def keep_in_touch(client: KubernetesClient) -> Task[None]:
    """It ends only by a TargetError."""
    while True:
        while time.monotonic() < (due := client.heard_at + _PROBE_AFTER_SECONDS):
            yield due
        yield from client.login.access()  # a slow exec plugin has its own time limit
        asked_at = time.monotonic()
        while client.heard_at < asked_at:
            try:
                yield from client.probe()
            except TargetError:
                if client.heard_at < asked_at <= time.monotonic() - _PATIENCE_SECONDS:
                    raise
                yield from sleep(_RETRY_SECONDS)
