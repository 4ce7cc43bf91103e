"""Judges the fleet from outside. It shares no code with it, and never looks into Redis.

Every taskgroup carries a version in a label. The checker hears of each change to the source and of
each write that a target accepts, and so knows for how long each record was wrong.
"""

import json
import threading
import time
from collections import Counter
from typing import NamedTuple

TARGETS = ("storage", "cmdb")


class Spell(NamedTuple):
    """A time during which one record differed from the source."""

    target: str
    name: str
    began: float
    ended: float | None


class Deletion(NamedTuple):
    target: str
    kind: str
    name: str


class Checker:
    kind = "taskgroup"

    def __init__(self, cluster):
        self._cluster = cluster
        self._lock = threading.RLock()
        self._source = {}
        self._held = {target: {} for target in TARGETS}
        self._wrong_since = {}
        self._spells = []
        self.live_deletions = []
        self.counts = Counter()

    def source_changes(self, name, version):
        """Call it before the change is made. A version of None deletes."""
        with self._lock:
            self.counts["changes"] += 1
            self._source[name] = version
            for target in TARGETS:
                self._judge(target, name)

    def watching(self, target, application):
        """Wraps a stand-in."""
        describe = self._storage_write if target == "storage" else self._cmdb_write

        def serve(request):
            with self._lock:
                response = application(request)
                if (write := describe(request)) and json.loads(response.body)["result"]:
                    self._record(target, *write)
            return response

        return serve

    def holds(self, target, name):
        return self._held[target].get(name)

    def spells(self, since):
        """Those that had not ended by then."""
        with self._lock:
            still_open = [Spell(*place, began, None) for place, began in self._wrong_since.items()]
            ended = []
            for spell in reversed(self._spells):
                if spell.ended < since:
                    break
                ended.append(spell)
            return ended + still_open

    def _storage_write(self, request):
        if request.method == "GET" or f"/clusters/{self._cluster}/" not in request.path:
            return None
        kind, name = request.path.split("/")[-2:]
        if kind != self.kind:
            if request.method == "DELETE":  # objects of the other kinds are never deleted
                self.live_deletions.append(Deletion("storage", kind, name))
            return None
        return name, None if request.method == "DELETE" else version_in_storage(request.json()["data"])

    def _cmdb_write(self, request):
        if "/find" in request.path:
            return None
        body = request.json()
        if request.method == "DELETE":
            return body["condition"]["bk_pod_name"], None
        pod = body.get("pod") or body["data"]
        return pod["bk_pod_name"], version_in_cmdb(pod)

    def _record(self, target, name, version):
        before = self._held[target].get(name)
        self._held[target][name] = version
        self.counts["writes"] += 1
        if version is None:
            if before is not None and self._source.get(name) is not None:
                self.live_deletions.append(Deletion(target, self.kind, name))
        elif version == before:
            self.counts["rewrites"] += 1
        elif before is not None and version < before:
            self.counts["older over newer"] += 1
        self._judge(target, name)

    def _judge(self, target, name):
        now = time.monotonic()
        if self._held[target].get(name) != self._source.get(name):
            self._wrong_since.setdefault((target, name), now)
        elif began := self._wrong_since.pop((target, name), None):
            self._spells.append(Spell(target, name, began, now))


def version_in_zookeeper(content):
    return int(json.loads(content)["Taskgroup"][0]["Labels"]["version"])


def version_in_storage(data):
    return int(data["metadata"]["labels"]["version"])


def version_in_cmdb(pod):
    return int(json.loads(pod["bk_pod_labels"])["version"])
