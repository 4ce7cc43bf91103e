"""The embedded store as a process of its own, since `up` forks and so can have no threads. `up` starts it."""

import sys
from contextlib import closing
from pathlib import Path

from bcs_sync import heap
from bcs_sync.local.store.routes import Store, behind_token
from bcs_sync.local.supervisor import stop_on_signal
from bcs_sync.net.server import Server
from bcs_sync.settings import state_dir


def _serve(path: str, port: str) -> None:
    heap.keep_small()
    stop = stop_on_signal()
    # From its file, since every user can read a command line.
    token = Path(path).with_name(state_dir.STORE_TOKEN).read_text().strip()
    with closing(Store(path)) as store, Server(behind_token(store, token), int(port)):
        # With a timeout, since a signal that lands on another thread does not wake this one.
        while not stop.wait(0.2):
            pass


if __name__ == "__main__":
    _serve(*sys.argv[1:])
