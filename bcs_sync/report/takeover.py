"""What `check` can see of the dangers in writing where BCS's own daemons have written."""

import re
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from functools import partial

from bcs_sync.errors import SyncError
from bcs_sync.fleet.roster import Roster
from bcs_sync.fleet.routes import Installation, Route, by_cluster
from bcs_sync.fleet.targets import open_target
from bcs_sync.model.words import counted, some_of
from bcs_sync.systems.bcs_ids import is_bcs_id, is_in_wrong_case
from bcs_sync.systems.cmdb.settings import INDEPENDENT, SHARED, Cmdb, CmdbCluster
from bcs_sync.systems.kubernetes.access.kubeconfig import Unusable, read_context
from bcs_sync.systems.storage.client import StorageClient


class Danger(SyncError):
    """A check that ends in a warning, and does not fail."""


def bcs_targets(installation: Installation, names: Iterable[str]) -> list[str]:
    """Those that BCS itself reads."""
    return [] if installation.embedded_store else [each for each in names if each in ("storage", "cmdb")]


def takeover_checks(routes: Iterable[Route], roster: Roster) -> Iterator[tuple[str, Callable[[], str]]]:
    listed = {
        name
        for answer in map(roster.answer_of, roster.listings())
        for name in (*(answer.clusters or ()), *answer.notes)
    }
    stored = []
    for reader in by_cluster(routes):
        installation, cluster = reader.installation, reader.cluster
        assert isinstance(cluster, CmdbCluster)  # every cluster has its keys
        targets = bcs_targets(installation, reader.targets)
        if targets and cluster.id not in listed and not is_bcs_id(cluster.id, is_mesos=cluster.is_mesos):
            yield f"{cluster.id} id", partial(_check_id, installation, cluster, targets, roster)
        if "storage" in targets and cluster.source == "kubernetes":
            stored.append(cluster)
            if "cmdb" not in installation.reader(cluster).targets and cluster.cmdb_fields.get("type") != INDEPENDENT:
                yield f"{cluster.id} guests", partial(_check_guests, installation, cluster)
    for kind in ("ConfigMap", "Secret"):
        if senders := [each.id for each in stored if _sends_contents(each, kind)]:
            yield f"{kind}s", partial(_warn_of_contents, kind, senders)


def _check_id(installation: Installation, cluster: CmdbCluster, targets: list[str], roster: Roster) -> str:
    cause = f"BCS has no id such as {cluster.id}, so it would never read these records"
    example = "BCS-MESOS-10001" if cluster.is_mesos else "BCS-K8S-40001"
    likely = _likely_id(cluster, roster)
    advice = f"did you mean {likely}?" if likely else f"give the cluster's id in BCS, which looks like {example}"
    if not (filled := [each for each in targets if _has_records(installation, cluster, each)]):
        raise SyncError(f"{cause}; {advice}")
    # Someone has chosen this id before, so it may be one that was entered by hand.
    verdict = SyncError if is_in_wrong_case(cluster) else Danger
    raise verdict(
        f"BCS generates no id such as {cluster.id}, though records lie under it in {' and '.join(filled)}. "
        f"`bcs-sync retire --purge` removes those once you have changed the id; {advice}"
    )


def _has_records(installation: Installation, cluster: CmdbCluster, target: str) -> bool:
    """The target has a check of its own."""
    with suppress(SyncError):
        return next(open_target(Route(installation, cluster, target)).records(only_labels=True), None) is not None
    return False


def _likely_id(cluster: CmdbCluster, roster: Roster) -> str | None:
    if is_in_wrong_case(cluster):
        return cluster.id.upper()
    context, server = cluster.context or "", ""
    if cluster.kubeconfig:
        with suppress(Unusable):
            chosen = read_context(cluster.kubeconfig, cluster.context)
            context, server = chosen.name, chosen.cluster.server
    if found := re.search(r"BCS-K8S-[0-9]+", f"{server} {context}".upper()):
        return found[0]
    for answer in map(roster.answer_of, roster.listings()):
        for name, keys in (answer.clusters or {}).items():
            if str(keys.get("cmdb_fields", {}).get("name")).lower() in (cluster.id.lower(), context.lower()):
                return name
    number = re.search(r"(?<![0-9])[0-9]{5}(?![0-9])", cluster.id)
    return f"BCS-{'MESOS' if cluster.is_mesos else 'K8S'}-{number[0]}" if number else None


def _check_guests(installation: Installation, cluster: CmdbCluster) -> str:
    """For a cluster that may be shared, and whose records in CMDB another writer may keep."""
    storage, cmdb = installation.site.table("storage"), installation.site.table("cmdb")
    annotation = cmdb.project_annotation if cmdb else Cmdb.model_fields["project_annotation"].default
    guests = 0
    for record in StorageClient(storage, installation.site, cluster).records("Namespace"):
        match record:
            case {"data": {"metadata": {"annotations": dict(annotations)}}} if annotations.get(annotation):
                guests += 1
    if cluster.cmdb_fields.get("type") == SHARED:
        cause = "it is a shared cluster"
    elif guests:
        cause = f"it may be a shared cluster, since storage has {counted(guests, 'namespace')} with a project"
    else:
        return "storage has no namespace with a project"
    raise Danger(
        f"{cause}, and it does not go to CMDB. If upstream's synchronizer writes it there, each change of a guest's "
        "Namespace, and each start of bcs-k8s-watch, deletes that guest's pods from CMDB. Take over CMDB too"
    )


def _sends_contents(cluster: CmdbCluster, kind: str) -> bool:
    return kind in cluster.kubernetes_kinds() and not any(mask.is_for(kind) for mask in cluster.masks)


def _warn_of_contents(kind: str, clusters: list[str]) -> str:
    raise Danger(
        f"those of {some_of(clusters)} go to storage with their contents, which all its readers can see; "
        f"take {kind} out of the kinds, or mask its `data`"
    )
