"""Drives the Kubernetes source as the watcher does, and notes what it delivers and asks for."""

import json
import time
from functools import cached_property
from urllib.parse import parse_qsl, urlsplit

import yaml

from bcs_sync.fleet.sources import open_source
from bcs_sync.model.keys import kind_of
from bcs_sync.settings.whole import Settings
from bcs_sync.systems.kubernetes import client
from tests.support.routes import reader_spec


def write_kubeconfig(file, url, user=None):
    """Its one context names no user unless one is given."""
    context = {"cluster": "c"}
    config = {
        "current-context": "c",
        "contexts": [{"name": "c", "context": context}],
        "clusters": [{"name": "c", "cluster": {"server": url}}],
    }
    if user is not None:
        context["user"] = "c"
        config["users"] = [{"name": "c", "user": user}]
    file.write_text(yaml.safe_dump(config))
    return file


def parts_of(path):
    """The last step of a path, and its query."""
    url = urlsplit(path)
    return url.path.rpartition("/")[2], dict(parse_qsl(url.query))


def note_requests(monkeypatch):
    """A list that grows by the resource and the purpose of each request that reads objects."""
    noted, options_for = [], client.options_for

    def noting(access, path, headers):
        resource, query = parts_of(path)
        if "kube-system" in path and "namespaces/kube-system/" not in path:
            pass  # the cluster's identity
        elif "watch" in query:
            noted.append((resource, "watch"))
        elif "fieldSelector" in query:
            noted.append((resource, query["fieldSelector"].removeprefix("metadata.name=")))
        elif query:
            noted.append((resource, "metadata" if "Metadata" in dict(headers)["Accept"] else "list"))
        return options_for(access, path, headers)

    monkeypatch.setattr(client, "options_for", noting)
    return noted


class Reader:
    def __init__(self, cluster, kinds):
        self.cluster, self.kinds = cluster, kinds
        self.objects, self.coverage, self.last = {}, None, None
        # Since the last snapshot began.
        self.deliveries = []

    @cached_property
    def source(self):
        """Opened late, so that a test can first change its limits."""
        return open_source(reader_spec(Settings(), self.cluster), self.kinds)

    @property
    def delivered(self):
        return [key for each in self.deliveries for key, _ in each.changes]

    @property
    def unchanged(self):
        return {key for each in self.deliveries for key in each.unchanged}

    def begin(self, kinds=None):
        kinds, self.coverage, self.deliveries = kinds or self.kinds, None, []
        self.source.begin_snapshot({key for key in self.objects if kind_of(key) in kinds}, kinds)

    def snapshot(self, kinds=None):
        self.begin(kinds)
        return self.until(lambda: self.coverage)

    def until(self, condition):
        deadline = time.monotonic() + 30
        while not condition():
            assert time.monotonic() < deadline, self.last
            self.poll()
        return self

    def poll(self):
        self.last = self.source.poll(0.02)
        self.deliveries.append(self.last)
        self.coverage = self.last.coverage or self.coverage
        for key, content in self.last.changes:
            self.objects.pop(key, None)
            if content is not None:
                self.objects[key] = json.loads(content)

    def close(self):
        self.source.close()
