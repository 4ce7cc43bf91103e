"""The watcher copies each cluster's objects into the ledger. `Informer` gives other programs the same view."""

from watcher.informer.cache import Resource
from watcher.informer.informer import Informer

__all__ = ["Informer", "Resource"]
