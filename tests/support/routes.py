"""The values that a reader, a sync or a plan gets, for a test that has only settings."""

from bcs_sync.fleet.broker import Sender
from bcs_sync.fleet.resolving import resolve
from bcs_sync.fleet.routes import Route
from watcher.shared import Shared


def reader_spec(settings, cluster=None):
    return resolve(settings).installation.reader(cluster or settings.clusters[0])


def route_of(settings, target, cluster=None):
    return Route(resolve(settings).installation, cluster or settings.clusters[0], target)


def reader_taking(settings, kinds):
    """Its one target takes only these kinds, which a Mesos cluster's settings cannot say."""
    spec = reader_spec(settings)
    vars(spec.routes["storage"])["kinds"] = frozenset(kinds)
    return spec


def sender_of(settings):
    fleet = resolve(settings)
    return Sender(fleet.redis_servers, lambda: fleet)


def shared_by(settings, sender=None):
    return Shared(resolve(settings).installation, sender or sender_of(settings))
