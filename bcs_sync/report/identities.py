"""What `status` says of the clusters' identities."""

from collections import defaultdict
from collections.abc import Iterator

from bcs_sync.model.words import some_of
from bcs_sync.report.observe import Observation

_NAMED_AT_MOST = 5
PROTECTION_IS_OFF = (
    "the protection against another cluster at its address is off, since its identity (kube-system) cannot be read"
)


def notes(seen: Observation) -> Iterator[str]:
    """A twin is no problem, since BCS itself lists a shared cluster under several ids."""
    ids = defaultdict(list)
    for each in seen.clusters:
        if identity := each.source.answering or each.source.identity:
            ids[identity].append(each.cluster.id)
        if each.source.identity and each.source.answering == "":
            yield f"{each.cluster.id}: {PROTECTION_IS_OFF} any more"
    for identity, twins in ids.items():
        if len(twins) > 1:
            named = some_of(twins, _NAMED_AT_MOST)
            yield f"{named} are the same cluster, with the identity {identity}; check their addresses"
