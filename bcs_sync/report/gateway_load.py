"""How many watches the watchers keep open at BCS's gateway, which limits those of each address. Pure."""

import math
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping

from bcs_sync.fleet.presence import Process
from bcs_sync.fleet.resolving import Fleet
from bcs_sync.fleet.routes import ReaderSpec
from bcs_sync.model.findings import Finding
from bcs_sync.model.objects import Coverage, scope_of
from bcs_sync.systems.kubernetes.discovery import BUILT_IN_GROUPS
from bcs_sync.systems.kubernetes.kinds import CLUSTER_SCOPED, EVENT
from bcs_sync.systems.kubernetes.owners import kinds_above_pods
from bcs_sync.systems.kubernetes.settings import KubernetesCluster
from bcs_sync.systems.kubernetes.troubles import FEW_NAMESPACES

_LIMIT = 1000


def watches_of(reader: ReaderSpec, coverage: Coverage | None = None) -> int:
    """Without a coverage, every kind counts as served and allowed."""
    if not (isinstance(cluster := reader.cluster, KubernetesCluster) and reader.targets):
        return 0
    kinds = set(reader.kinds)
    if "Pod" in kinds:
        kinds |= kinds_above_pods(cluster.custom_kinds())
    if any(route.spec.takes_log(cluster) for route in reader.routes.values()):
        kinds.add(EVENT)
    unread = {*coverage.absent, *coverage.passed_over} if coverage else set()
    namespaces = cluster.listed_namespaces() or [""]
    # Many namespaces share one watch of the whole cluster, unless the account has only Roles, and so no nodes.
    if len(namespaces) > FEW_NAMESPACES and not (coverage and "Node" in coverage.unread_scopes()):
        namespaces = [""]
    scopes = {
        scope_of(kind, each) for kind in kinds - unread for each in ([""] if kind in CLUSTER_SCOPED else namespaces)
    }
    patterns = (*cluster.kind_patterns(), *cluster.usual_patterns())
    watches_definitions = any(each.group not in BUILT_IN_GROUPS for each in patterns)
    return len(scopes - unread) + watches_definitions


def gateway_warnings(
    fleet: Fleet, coverages: Mapping[str, Coverage | None], processes: Iterable[Process]
) -> Iterator[Finding]:
    """Watchers on one host share its address."""
    reached = {name: each for name, each in fleet.readers.items() if getattr(each.cluster, "gateway", None)}
    counts = {name: watches_of(each, coverages.get(name)) for name, each in reached.items()}
    if too_large := [name for name, count in counts.items() if count > _LIMIT]:
        yield Finding("gateway-cluster-too-large", clusters=too_large, watches=max(counts.values()), limit=_LIMIT)
    if too_large or (total := sum(counts.values())) <= _LIMIT:
        return
    hosts = Counter(each.name.rpartition(":")[0] for each in processes if each.role == "watcher")
    clusters = sum(map(bool, counts.values()))
    needed = math.ceil(clusters / (_LIMIT * clusters // total)) + 1
    if len(hosts) > 1:
        busiest = _busiest_share(hosts, clusters)
        if (load := round(busiest * total / clusters)) <= _LIMIT:
            return
        case = Finding("gateway-load-on-failure", watchers=hosts.total(), load=load)
    else:
        case = Finding("gateway-one-address")
    yield Finding("gateway-overloaded", count=clusters, watches=total, case=case, limit=_LIMIT, needed=needed)


def _busiest_share(hosts: Counter[str], clusters: int) -> int:
    """The most clusters that one host leads, once a watcher on another has failed."""
    each, extra = divmod(clusters, hosts.total() - 1)
    watchers = max(hosts.values())
    return watchers * each + min(watchers, extra)
