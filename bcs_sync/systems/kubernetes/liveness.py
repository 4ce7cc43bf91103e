"""Notices that the API server is gone. Watches cannot tell, since a quiet one and a lost one both send nothing.

One thread asks, and the caller's thread judges by the clock, so the verdict waits for no timeout of the network.
"""

import threading
import time

from bcs_sync.api.errors import SourceLost, TargetError
from bcs_sync.systems.kubernetes.client import KubernetesClient

_PROBE_AFTER_SECONDS = 5
# Time for a second probe, since the first may have met a dead connection.
_PATIENCE_SECONDS = 8
_RETRY_SECONDS = 0.5


class Liveness:
    def __init__(self, client: KubernetesClient) -> None:
        self._client = client
        self._closed = threading.Event()
        # Counted from our own question, so that a process that was frozen does not blame the server.
        self._asked_at: float | None = None
        self._cause = ""
        threading.Thread(target=self._run, daemon=True).start()

    def check(self) -> None:
        asked_at = self._asked_at
        if asked_at and self._client.heard_at < asked_at < time.monotonic() - _PATIENCE_SECONDS:
            cause = self._cause or f"its API server did not answer within {_PATIENCE_SECONDS} s"
            raise SourceLost(f"Kubernetes cannot be read: {cause}")

    def close(self) -> None:
        self._closed.set()

    def _run(self) -> None:
        while not self._closed.wait(max(self._seconds_to_probe(), _RETRY_SECONDS)):
            if self._seconds_to_probe() > 0:
                continue
            try:
                self._client.log_in()  # a slow exec plugin has its own time limit
                self._start_clock()
                self._client.probe()
            except TargetError as error:
                self._start_clock()
                self._cause = str(error)

    def _start_clock(self) -> None:
        if not self._asked_at or self._asked_at <= self._client.heard_at:
            self._asked_at, self._cause = time.monotonic(), ""

    def _seconds_to_probe(self) -> float:
        return self._client.heard_at + _PROBE_AFTER_SECONDS - time.monotonic()
