"""Keeps a cluster's taskgroups changing, and tells the checker first."""

import random
import threading
import time
from collections import Counter
from contextlib import contextmanager, suppress
from itertools import count

from kazoo.exceptions import KazooException, NoNodeError
from kazoo.handlers.threading import KazooTimeoutError

from bcs_sync.demo import samples
from tests.faults.checker import version_in_zookeeper

_INSTANCES = 50
_RESCHEDULED_SHARE = 0.05


class Churn:
    def __init__(self, mesos, checker, *, taskgroups, per_second, seed):
        self._mesos, self._checker, self._per_second = mesos, checker, per_second
        self._random = random.Random(seed)
        self._versions = count(1)
        self._generations = {(f"app{number // _INSTANCES}", number % _INSTANCES): 0 for number in range(taskgroups)}
        self._apps = sorted({"still", *(app for app, _ in self._generations)})
        self._stopped, self._turn = threading.Event(), threading.Lock()
        self._thread = threading.Thread(target=self._run, daemon=True)
        self.made = 0
        self._launch()

    def start(self):
        self._thread.start()

    def stop(self):
        self._stopped.set()
        if self._thread.is_alive():
            self._thread.join(60)

    def change_the_still_one(self):
        """A taskgroup that nothing else changes. Returns its name and new version."""
        return self._save("still", 0, generation=0)

    @contextmanager
    def wiped(self):
        """The tree goes, and the checker is not told, since the containers run on. Yields the taskgroups' number."""
        with self._turn:
            for path in self._random.choice([[""], ["application"], ["service", "application"]]):
                self._persistently(self._mesos.delete, path)
            yield len(self._generations) + 1
            self._launch()

    @contextmanager
    def scaled_to_zero(self):
        """All but the still one. Their taskgroups are still marked as running when they go."""
        with self._turn:
            for app in self._apps[:-1]:
                self._save_application(app, instances=0)
            for place, generation in self._generations.items():
                self._delete(*place, generation=generation)
                self._generations[place] += 1
            yield
            self._launch()

    def versions(self):
        """Read back from ZooKeeper."""
        client, parents = self._mesos.client, (f"{self._mesos.root}/application/shop/{app}" for app in self._apps)
        return {
            f"shop/{name}": version_in_zookeeper(client.get(f"{parent}/{name}")[0])
            for parent in parents
            for name in client.get_children(parent)
        }

    def _run(self):
        due = time.monotonic()
        while True:
            for place in self._random.sample(list(self._generations), len(self._generations)):
                due = max(due + 1 / self._per_second, time.monotonic() - 1)
                if self._stopped.wait(due - time.monotonic()):
                    return
                with self._turn:
                    if self._random.random() < _RESCHEDULED_SHARE:
                        self._delete(*place, generation=self._generations[place])
                        self._generations[place] += 1
                    self._save(*place, generation=self._generations[place])
                self.made += 1

    def _launch(self):
        for app, instances in Counter(["still", *(app for app, _ in self._generations)]).items():
            self._save_application(app, instances=instances)
            self._persistently(self._mesos.save_all, {f"service/shop/{app}": samples.exported_service("shop", app)})
        for place, generation in self._generations.items():
            self._save(*place, generation=generation)
        self.change_the_still_one()

    def _save_application(self, app, *, instances):
        ids = [samples.taskgroup_id("shop", app, index) for index in range(instances)]
        self._persistently(self._mesos.save_all, {f"application/shop/{app}": samples.application("shop", app, ids)})

    def _save(self, app, index, *, generation):
        group, version = samples.taskgroup("shop", app, index, generation), next(self._versions)
        group["Taskgroup"][0]["Labels"]["version"] = str(version)
        self._checker.source_changes(group["ID"], version)
        self._persistently(self._mesos.save_taskgroup, group)
        return group["ID"], version

    def _delete(self, app, index, *, generation):
        name = samples.taskgroup_id("shop", app, index, generation)
        self._checker.source_changes(name, None)
        self._persistently(self._mesos.delete, f"application/shop/{app}/{name}")

    def _persistently(self, write, argument):
        while True:
            with suppress(KazooException, KazooTimeoutError):
                with suppress(NoNodeError):
                    write(argument)
                return
            time.sleep(0.05)
