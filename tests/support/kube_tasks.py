"""Runs the Kubernetes source's tasks to their end."""

import threading
import time
from contextlib import closing

from bcs_sync.systems.kubernetes.client import KubernetesClient


def finished(task, news=None):
    while True:
        try:
            due = next(task)
        except StopIteration as end:
            return end.value
        news.wait(min(max(due - time.monotonic(), 0), 1))
        news.clear()


def ask(cluster, make_task):
    news = threading.Event()
    with closing(KubernetesClient(cluster, news.set)) as client:
        return finished(make_task(client), news)


def probe(cluster):
    ask(cluster, KubernetesClient.probe)
