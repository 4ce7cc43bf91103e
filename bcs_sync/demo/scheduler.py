"""Plays the Mesos scheduler: writes a made-up cluster into a ZooKeeper, and changes it."""

import logging
import random
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

import orjson
from kazoo.client import KazooClient
from kazoo.exceptions import NodeExistsError, NoNodeError
from kazoo.retry import KazooRetry

from bcs_sync.demo import samples
from bcs_sync.model.batches import batched
from bcs_sync.net.kazoo_workarounds import KAZOO_ERRORS

_TIMEOUT = 30
_DEMO_APPLICATIONS = {"shop": ("web", "cart", "search"), "game": ("lobby", "match"), "batch": ("report",)}
_DEMO_INSTANCES = 20


class SchedulerStandIn:
    """Paths are given from the root, as in "service/shop/web"."""

    def __init__(self, hosts: str, root: str = "/blueking") -> None:
        self.root = root
        retry = KazooRetry(max_tries=-1, delay=0.05, max_delay=0.2)
        # The server is still starting, and kazoo would log every refused attempt.
        logging.getLogger("kazoo").setLevel(logging.CRITICAL)
        self.client = KazooClient(hosts, connection_retry=retry)
        self.client.start(timeout=2 * _TIMEOUT)

    def close(self) -> None:
        self.client.stop()
        self.client.close()

    def save(self, path: str, value: Any) -> None:
        self.save_all({path: value})

    def save_all(self, values: Mapping[str, Any]) -> None:
        """Bytes are written as they are, anything else as JSON. Parents must come first."""
        for chunk in batched(values.items(), 100):
            nodes = {f"{self.root}/{path}": v if isinstance(v, bytes) else orjson.dumps(v) for path, v in chunk}
            creations = {path: self.client.create_async(path, data, makepath=True) for path, data in nodes.items()}
            for path, creation in creations.items():
                try:
                    creation.get(timeout=_TIMEOUT)
                except NodeExistsError:
                    self.client.set_async(path, nodes[path]).get(timeout=_TIMEOUT)

    def delete(self, path: str) -> None:
        self._delete_tree(f"{self.root}/{path}".rstrip("/"))

    def launch(self, namespace: str, app: str, instances: int) -> list[str]:
        """An application with its taskgroups. Returns their ids."""
        groups = [samples.taskgroup(namespace, app, index) for index in range(instances)]
        ids = [group["ID"] for group in groups]
        self.save(f"application/{namespace}/{app}", samples.application(namespace, app, ids))
        self.save_all({f"application/{namespace}/{app}/{group['ID']}": group for group in groups})
        return ids

    def save_taskgroup(self, group: dict[str, Any]) -> None:
        self.save(f"application/{group['RunAs']}/{group['AppID']}/{group['ID']}", group)

    def _delete_tree(self, path: str) -> None:
        for child in self.client.get_children_async(path).get(timeout=_TIMEOUT):
            self._delete_tree(f"{path}/{child}")
        self.client.delete_async(path).get(timeout=_TIMEOUT)


class DemoCluster:
    def __init__(self, scheduler: SchedulerStandIn) -> None:
        self._scheduler = scheduler
        self._random = random.Random(1)
        self._generations: dict[tuple[str, str], list[int]] = {}
        for namespace, apps in _DEMO_APPLICATIONS.items():
            for app in apps:
                scheduler.launch(namespace, app, _DEMO_INSTANCES)
                companions = samples.companions(namespace, app) | {"service": samples.exported_service(namespace, app)}
                scheduler.save_all({f"{kind}/{namespace}/{app}": value for kind, value in companions.items()})
                self._generations[namespace, app] = [0] * _DEMO_INSTANCES

    def change_if_possible(self) -> None:
        """Whoever tries the demo may well stop its ZooKeeper, to see what happens."""
        with suppress(*KAZOO_ERRORS):
            self.change()

    def change(self) -> None:
        """One taskgroup changes its status, or is rescheduled."""
        (namespace, app), generations = self._random.choice(list(self._generations.items()))
        index = self._random.randrange(len(generations))
        status = self._random.choice(("Running", "Running", "Lost"))
        if self._random.random() < 0.5:
            old_id = samples.taskgroup_id(namespace, app, index, generations[index])
            with suppress(NoNodeError):  # an earlier change was cut short
                self._scheduler.delete(f"application/{namespace}/{app}/{old_id}")
            generations[index] += 1
        self._scheduler.save_taskgroup(samples.taskgroup(namespace, app, index, generations[index], status))
        ids = [samples.taskgroup_id(namespace, app, *pair) for pair in enumerate(generations)]
        self._scheduler.save(f"application/{namespace}/{app}", samples.application(namespace, app, ids))
