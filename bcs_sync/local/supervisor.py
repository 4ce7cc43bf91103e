"""Runs child processes, restarts those that die, and leaves none behind. Use it from the main thread."""

import ctypes
import gc
import logging
import multiprocessing
import os
import runpy
import signal
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from importlib import import_module
from typing import Self, TypeAlias

from setproctitle import setproctitle

_log = logging.getLogger(__name__)

_COMMAND = "bcs_sync.cli"
_GRACE_SECONDS = 8
_STEADY_SECONDS = 10
_FIRST_RESTART_SECONDS = 0.2
_LONGEST_RESTART_SECONDS = 15
_STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)
_SHARED_MODULES = (
    "celery.app.amqp",
    "celery.apps.worker",
    "celery.backends.redis",
    "kombu.transport.redis",
    "workers.registration",
    "bcs_sync.systems.storage.target",
)
_PR_SET_PDEATHSIG = 1
_prctl = getattr(ctypes.CDLL(None), "prctl", None)


def stop_on_signal() -> threading.Event:
    stop = threading.Event()
    for number in _STOP_SIGNALS:
        if number != signal.SIGHUP or signal.getsignal(number) != signal.SIG_IGN:  # respect nohup
            # On another thread, since the interrupted one may be holding the event's lock.
            signal.signal(number, lambda *_: threading.Thread(target=stop.set).start())
    return stop


def role_command(*arguments: str) -> list[str]:
    # -P: a folder named `watcher` or `workers` where the operator stands must not be imported.
    return [sys.executable, "-P", "-m", _COMMAND, *arguments]


def _die_with_parent() -> None:
    # Linux only. It covers SIGKILL, and every role is built to survive being killed.
    if _prctl:
        _prctl(_PR_SET_PDEATHSIG, signal.SIGKILL)


class _Fork:
    """A role that inherits our imports, which take it longer than all else at its start. It acts as a Popen."""

    def __init__(self, arguments: Sequence[str]) -> None:
        self._process = multiprocessing.get_context("fork").Process(target=_run_role, args=(arguments,))
        gc.freeze()  # or each child's collector would copy the pages that it shares
        self._process.start()
        self.terminate, self.kill = self._process.terminate, self._process.kill

    def poll(self) -> int | None:
        return self._process.exitcode

    def wait(self, timeout: float | None = None) -> None:
        self._process.join(timeout)


def _run_role(arguments: Sequence[str]) -> None:
    os.setpgid(0, 0)
    _die_with_parent()
    for number in _STOP_SIGNALS:
        signal.signal(number, signal.SIG_DFL)
    os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    sys.argv = ["bcs-sync", *arguments]
    setproctitle(" ".join(sys.argv))
    runpy.run_module(_COMMAND, run_name="__main__")


def _spawn(command: Sequence[str], *, stderr: int | None = None) -> "subprocess.Popen[bytes]":
    # In a process group of its own, Ctrl-C reaches only the supervisor, which stops things in order.
    return subprocess.Popen(
        command,
        stdin=subprocess.DEVNULL,
        stdout=subprocess.DEVNULL,  # only Celery's banners; logs go to stderr
        stderr=stderr,
        process_group=0,
        preexec_fn=_die_with_parent,
    )


def _launch_role(arguments: Sequence[str]) -> "_Process":
    # A fork could inherit a lock that another thread holds.
    if sys.platform != "linux" or threading.active_count() > 1:
        return _spawn(role_command(*arguments))
    for module in _SHARED_MODULES:
        import_module(module)
    return _Fork(arguments)


_Process: TypeAlias = "subprocess.Popen[bytes] | _Fork"


@dataclass
class _Child:
    name: str
    launch: Callable[[], _Process]
    restart_at: float | None = None
    pause: float = _FIRST_RESTART_SECONDS

    def start(self) -> None:
        self.restart_at = None
        self.started_at = time.monotonic()
        self.process = self.launch()

    def revive(self) -> None:
        now = time.monotonic()
        if self.restart_at is not None:
            if now >= self.restart_at:
                self.start()
        elif (status := self.process.poll()) is not None:
            was_steady = now - self.started_at > _STEADY_SECONDS
            self.pause = _FIRST_RESTART_SECONDS if was_steady else min(self.pause * 2, _LONGEST_RESTART_SECONDS)
            self.restart_at = now + self.pause
            ending = f"was killed by signal {-status}" if status < 0 else f"exited with status {status}"
            _log.warning("%s %s; restarting it in %.1f s", self.name, ending, self.pause)


class Supervisor:
    def __init__(self) -> None:
        self._servers: list[_Child] = []
        self._roles: list[_Child] = []

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.stop_roles()
        _stop(self._servers)

    def start_server(self, name: str, command: Sequence[str]) -> None:
        self._servers.append(_started(_Child(name, partial(_spawn, command, stderr=subprocess.DEVNULL))))

    def start_role(self, name: str, *arguments: str) -> None:
        self._roles.append(_started(_Child(name, partial(_launch_role, arguments))))

    def stop_roles(self) -> None:
        _stop(self._roles)

    def revive(self) -> None:
        for child in self._servers + self._roles:
            child.revive()


def _started(child: _Child) -> _Child:
    child.start()
    return child


def _stop(children: list[_Child]) -> None:
    for child in children:
        child.process.terminate()
    deadline = time.monotonic() + _GRACE_SECONDS
    while children:
        process = children.pop().process
        with suppress(subprocess.TimeoutExpired):
            process.wait(max(deadline - time.monotonic(), 0))
        process.kill()
        process.wait()
