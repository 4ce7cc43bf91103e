"""A folder with a settings file, from which tests run the real commands as an operator would."""

import json
import os
import secrets
import subprocess
import sys
import threading
import time
from contextlib import closing, contextmanager
from pathlib import Path

import tomli_w

from bcs_sync.demo.scheduler import SchedulerStandIn
from bcs_sync.ledger import redis_client
from bcs_sync.local.servers import free_port
from bcs_sync.model.findings import ENGLISH, Finding, catalogue, from_json
from bcs_sync.settings.loading import load_settings
from tests.support.forked import ENTRY_POINTS, Forked
from tests.support.servers import Redis
from tests.support.targets import FakeCmdb, FakeKubeCmdb, FakeStorage
from tests.support.web import fetch

BIN = Path(sys.executable).parent


def environment(**extra):
    own = ("BCS_SYNC_", "CELERY_", "FLOWER_")
    return {name: value for name, value in os.environ.items() if not name.startswith(own)} | extra


def _without_none(value):
    if isinstance(value, dict):
        return {key: _without_none(item) for key, item in value.items() if item is not None}
    return [_without_none(item) for item in value] if isinstance(value, list) else value


class _Found(list):
    """Shows in a failed assertion what `status` said instead."""

    def __init__(self, matches, among):
        super().__init__(matches)
        self._among = among

    def __repr__(self):
        return f"{len(self)} of {self._among}"


class Mesos(SchedulerStandIn):
    """One cluster: its tree in ZooKeeper, and what the targets hold for it."""

    def __init__(self, fleet, cluster_id, zookeeper):
        super().__init__(zookeeper.address, f"/{secrets.token_hex(4)}")
        self.fleet, self.id = fleet, cluster_id

    def stored(self, kind="taskgroup"):
        return self.fleet.storage.records(self.id, kind)

    def pods(self):
        return self.fleet.cmdb.pods(self.id)

    def writes(self):
        return self.fleet.storage.writes(self.id) + self.fleet.cmdb.writes(self.id)

    def run(self, *arguments, expect=0):
        return self.fleet.run(*arguments, "--cluster", self.id, expect=expect)

    def settle(self):
        self.fleet.settle("--cluster", self.id)

    def reconcile(self, *arguments):
        outcomes = json.loads(self.run("reconcile", "--json", *arguments).stdout)
        self.settle()
        return {outcome["target"]: outcome for outcome in outcomes}

    def problems(self):
        return self.fleet.problems("--cluster", self.id)

    def found(self, code, **values):
        return self.fleet.found(code, "--cluster", self.id, **values)

    def status(self, *arguments):
        return self.fleet.status(*arguments, "--cluster", self.id)


class Fleet:
    def __init__(self, folder, zookeeper, redis, first_number=10001):
        self._first_number = first_number
        self.folder, self.zookeeper, self.redis = folder, zookeeper, redis
        self.storage, self.cmdb = FakeStorage(), FakeCmdb()
        self.flower_port, self.metrics_port = free_port(), free_port()
        self.settings = {
            "redis": redis.url,
            "shards": 4,
            "clusters": [],
            "storage": {"urls": [self.storage.url]},
            "cmdb": {"url": self.cmdb.url, "api": "pods"},
            "flower": {"listen": f"127.0.0.1:{self.flower_port}"},
        }
        self.clusters = []
        self.forks = True  # or else it runs the installed program, as one call with `forks=False` does
        self._processes = []

    def add_cluster(self, zookeeper=None, **settings):
        zookeeper = zookeeper or self.zookeeper
        mesos = Mesos(self, f"BCS-MESOS-{self._first_number + len(self.clusters)}", zookeeper)
        mesos.settings = {"id": mesos.id, "zookeeper": zookeeper.address + mesos.root, "biz_id": 3} | settings
        self.settings["clusters"].append(mesos.settings)
        self.clusters.append(mesos)
        return mesos

    def add_stored_cluster(self, cluster_id, **settings):
        self.settings["clusters"].append({"id": cluster_id, "source": "storage", "biz_id": 3} | settings)
        return cluster_id

    def _prepare(self, program, arguments):
        draft = self.folder / f"draft{threading.get_ident()}"
        draft.write_text(tomli_w.dumps(_without_none(self.settings)))
        draft.replace(self.folder / "bcs-sync.toml")
        return [str(BIN / program), *arguments]

    def use_kube_api(self):
        self.cmdb.stop()
        self.cmdb = FakeKubeCmdb()
        self.settings["cmdb"] = {"url": self.cmdb.url}
        return self.cmdb

    def _launch(self, arguments, program, variables, stdout, stderr, *, forks):
        command, place = self._prepare(program, arguments), {"cwd": self.folder, "env": environment(**variables)}
        if program in ENTRY_POINTS and self.forks and forks:
            return Forked(arguments, program=program, **place, stdout=stdout, stderr=stderr)
        with stdout.open("a") as out, stderr.open("a") as errors:
            return subprocess.Popen(command, **place, stdout=out, stderr=errors)

    def start(self, *arguments, program="bcs-sync", forks=True, **variables):
        log = self.folder / "log"
        self._processes.append(process := self._launch(arguments, program, variables, log, log, forks=forks))
        return process

    def start_roles(self):
        """All that syncing needs; quicker than `up`."""
        self.start("worker")
        return self.start("watch")

    def run(self, *arguments, expect=0, program="bcs-sync", forks=True, **variables):
        files = [self.folder / f"{name}{threading.get_ident()}" for name in ("stdout", "stderr")]
        for file in files:
            file.write_text("")
        process = self._launch(arguments, program, variables, *files, forks=forks)
        try:
            done = subprocess.CompletedProcess(process.args, process.wait(120), *(file.read_text() for file in files))
        finally:
            process.kill()
        assert expect is None or done.returncode == expect, done.stdout + done.stderr
        assert "Traceback" not in done.stderr, done.stderr
        return done

    def settle(self, *arguments):
        self.run("wait", "--timeout", "60", *arguments)

    def status(self, *arguments, **variables):
        """Its report, healthy or not. A run that gave none fails, so that nothing seems absent from it."""
        done = self.run("status", *arguments, expect=None, **variables)
        assert done.returncode in (0, 1), done.stderr
        assert done.stdout, done.stderr
        return done.stdout

    def problems(self, *arguments):
        done = self.run("status", "--json", *arguments, expect=None)
        status = json.loads(done.stdout)
        assert status["healthy"] == (done.returncode == 0) == (not status["problems"])
        return "\n".join(status["problems"])

    def findings(self, *arguments):
        """The problems and notes of `status --json`, each with its `code`, `cluster`, `target` and `values`."""
        found = from_json(json.loads(self.status("--json", *arguments))["findings"])
        return [*found["problems"], *found["notes"]]

    def codes(self, *arguments):
        """Those of the problems and notes, and each problem's cause too: "target-down.unlisted" and "target-down"."""
        return {code for each in self.findings(*arguments) for code in (each.code, each.code.partition(".")[0])}

    def found(self, code, *arguments, **values):
        """The findings with that code or cause, and with these values, cluster or target."""
        if code not in catalogue(ENGLISH).forms:
            raise ValueError(f"no finding has the code {code}, so it would always seem absent")

        def matches(each):
            fields = {"cluster": each.cluster, "target": each.target, **each.values}
            return code in (each.code, each.code.partition(".")[0]) and all(fields[k] == values[k] for k in values)

        findings = self.findings(*arguments)
        findings += [each.values["finding"] for each in findings if isinstance(each.values.get("finding"), Finding)]
        return _Found(filter(matches, findings), findings)

    def flower(self, path, **arguments):
        return fetch(self.flower_port, path, **arguments)

    def metrics(self, path="/metrics"):
        return fetch(self.metrics_port, path)

    def log(self):
        """It fails while no role has logged, so that nothing seems absent from it."""
        text = self._log()
        assert text, "no role has logged anything"
        return text

    def _log(self):
        return (self.folder / "log").read_text() if (self.folder / "log").exists() else ""

    def stop(self):
        for process in self._processes:
            process.terminate()
        # A worker ends only once its wait for a task has, which else lasts up to a second.
        for _ in range(20 if isinstance(self.redis, Redis) else 0):
            if any(process.poll() is None for process in self._processes):
                self.redis.end_waits()
                time.sleep(0.05)
        while self._processes:
            self._processes.pop().wait(30)

    def close(self):
        self.stop()
        for closable in self.clusters:
            closable.close()
        self.storage.stop()
        self.cmdb.stop()
        print(log := self._log())
        assert "Traceback" not in log, "".join(log.partition("Traceback")[1:])[:20_000]


def ledger_of(fleet):
    return redis_client.connect(load_settings(fleet.folder / "bcs-sync.toml", {}).redis_servers)


@contextmanager
def own_fleet(folder, zookeeper, first_number=20001):
    """With a Redis of its own."""
    redis = Redis(folder / "redis").start()
    try:
        with closing(Fleet(folder, zookeeper, redis, first_number)) as fleet:
            yield fleet
    finally:
        redis.stop()
