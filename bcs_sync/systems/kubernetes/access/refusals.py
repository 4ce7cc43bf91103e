"""Tells the refusals of BCS's gateway from those of the API server behind it."""

import re

from bcs_sync.api.errors import NoAnswer, TargetError
from bcs_sync.net import gateway
from bcs_sync.net.http import BadStatus, Malformed, envelope_in
from bcs_sync.systems.kubernetes.gateway import CLUSTER_ID

# cluster-manager says this in Kubernetes's own form, with HTTP 403.
_NO_TUNNEL = "no cluster session can be found"
_RIGHT = "a grant of GET on this cluster"


def as_seen_through(server: str, error: TargetError, content: bytes) -> TargetError:
    """`error` is what an answer with this body would mean from an API server. A kubeconfig may name the gateway too.

    What concerns the whole cluster is no BadStatus, which would pass for a forbidden or an absent kind.
    """
    if not re.search(rf"/clusters/{CLUSTER_ID.pattern}$", server):
        return error
    status = getattr(error, "status", None)
    if status == 403 and _NO_TUNNEL in str(error):
        return TargetError(
            "is refused by BCS's gateway with HTTP 403: it has no tunnel to this cluster, or does not know it; "
            "see to the cluster's bcs-kube-agent, and to its status in cluster-manager"
        )
    if _is_from_kubernetes(content):
        if status == 401:
            error.args = ("refuses the login that BCS's gateway has for it (HTTP 401); renew that in cluster-manager",)
        return error
    if isinstance(error, NoAnswer):
        error.args = (f"{error}: BCS's gateway cannot reach the cluster's API server",)
    elif phrase := gateway.reworded(error, right=_RIGHT):
        error.args = (phrase,)
        if isinstance(error, BadStatus) and status != 401:  # after a 401, the token is read again
            return TargetError(phrase)
    return error


def _is_from_kubernetes(content: bytes) -> bool:
    """It refuses with a Status, or in plain text. The gateway has JSON of its own, and pages of HTML."""
    try:
        return envelope_in(content).get("kind") == "Status"
    except Malformed:
        return content.lstrip()[:1] not in (b"", b"<")
