"""Runs `bcs-sync` in a process that is forked with its imports done, which would else be half of the suite's time."""

import multiprocessing
import os
import signal
import subprocess
import sys

from bcs_sync.cli.main import main

_context = multiprocessing.get_context("forkserver")
_context.set_forkserver_preload(
    [
        __name__,
        *(f"bcs_sync.cli.{name}" for name in ("status", "check", "triggers", "explain")),
        *(f"bcs_sync.systems.{name}" for name in ("mesos.source", "storage.target", "cmdb.pods.target")),
        *("bcs_sync.local.up", "watcher.service", "workers.registration"),
        *("celery.app.amqp", "celery.apps.worker", "celery.backends.redis", "kombu.transport.redis"),
    ]
)


def _become_the_command(arguments, folder, variables, outputs):
    os.chdir(folder)
    os.environ.clear()
    os.environ.update(variables)
    for number, path in enumerate(outputs, 1):
        os.dup2(os.open(path, os.O_WRONLY | os.O_APPEND | os.O_CREAT), number)
    sys.argv = ["bcs-sync", *arguments]
    main()


class Forked:
    """As much of a Popen as the tests use."""

    def __init__(self, arguments, *, cwd, env, stdout, stderr):
        self._process = _context.Process(target=_become_the_command, args=(arguments, cwd, env, (stdout, stderr)))
        self._process.start()
        self.pid, self.terminate, self.kill = self._process.pid, self._process.terminate, self._process.kill
        self.args = ["bcs-sync", *arguments]

    def poll(self):
        return self._process.exitcode

    def wait(self, timeout=None):
        self._process.join(timeout)
        if self.poll() is None:
            self.send_signal(signal.SIGKILL)
            raise subprocess.TimeoutExpired(self.args, timeout)
        return self.poll()

    def send_signal(self, number):
        if self.poll() is None:
            os.kill(self.pid, number)
