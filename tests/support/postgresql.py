"""A real PostgreSQL on loopback."""

import os
import shutil
import signal
import subprocess
import tempfile
from itertools import count
from pathlib import Path

from bcs_sync.local.servers import free_port
from tests.support.waiting import eventually

PASSWORD = "pg-marker@:/?#"


def _programs():
    found = shutil.which("initdb") or max(Path("/usr/lib/postgresql").glob("*/bin/initdb"), default=None)
    assert found, "PostgreSQL is not installed; ./scripts/test installs it"
    return Path(found).resolve().parent


class PostgreSql:
    def __init__(self):
        # It refuses to run as root, and no other user can enter pytest's folders.
        self._user = "nobody" if os.getuid() == 0 else None
        self._folder = Path(tempfile.mkdtemp(prefix="bcs-sync-postgresql-"))
        self._numbers = count()
        self.port = free_port()
        (self._folder / "password").write_text(PASSWORD)
        if self._user:
            shutil.chown(self._folder, self._user)
            shutil.chown(self._folder / "password", self._user)
        options = ["--no-sync", "--auth=password", "--pwfile=password", "--encoding=UTF8", "--locale=C"]
        assert self._run("initdb", "--username=sync", *options, "data").wait() == 0

    def _run(self, program, *arguments):
        command = [_programs() / program, *arguments]
        return subprocess.Popen(
            command, cwd=self._folder, user=self._user, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL
        )

    def start(self, durable=False):
        options = ["-h", "127.0.0.1", "-p", str(self.port), "-k", "", *([] if durable else ["-F"])]
        self._process = self._run("postgres", "-D", "data", *options)
        eventually(lambda: self._run("pg_isready", "-h", "127.0.0.1", "-p", str(self.port)).wait() == 0)
        return self

    @property
    def pid(self):
        return self._process.pid

    def stop(self):
        self._process.send_signal(signal.SIGQUIT)  # its children end too
        self._process.wait()
        shutil.rmtree(self._folder)

    def execute(self, statement):
        import psycopg

        login = {"user": "sync", "password": PASSWORD, "dbname": "postgres"}
        with psycopg.connect(host="127.0.0.1", port=self.port, autocommit=True, **login) as connection:
            connection.execute(statement)

    def new_database(self):
        name = f"fleet_{next(self._numbers)}"
        self.execute(f"CREATE DATABASE {name}")
        return f"postgresql://sync:{PASSWORD}@127.0.0.1:{self.port}/{name}"
