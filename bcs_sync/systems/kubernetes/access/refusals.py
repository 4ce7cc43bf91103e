"""Tells the refusals of BCS's gateway from those of the API server behind it."""

import re

from bcs_sync.api.errors import NoAnswer, TargetError
from bcs_sync.model.findings import Finding
from bcs_sync.net import gateway
from bcs_sync.net.http import BadStatus, Malformed, envelope_in
from bcs_sync.systems.kubernetes.gateway import CLUSTER_ID

# cluster-manager says this in Kubernetes's own form, with HTTP 403.
_NO_TUNNEL = "no cluster session can be found"
_RIGHT = Finding("right-to-get")


def as_seen_through(server: str, error: TargetError, content: bytes) -> TargetError:
    """`error` is what an answer with this body would mean from an API server. A kubeconfig may name the gateway too.

    What concerns the whole cluster is no BadStatus, which would pass for a forbidden or an absent kind.
    """
    if not re.search(rf"/clusters/{CLUSTER_ID.pattern}$", server):
        return error
    status = getattr(error, "status", None)
    if status == 403 and _NO_TUNNEL in str(error):
        return TargetError(Finding("gateway-no-tunnel"))
    if _is_from_kubernetes(content):
        if status == 401:
            error.args = (Finding("gateway-login-refused"),)
        return error
    if isinstance(error, NoAnswer):
        error.args = (Finding("gateway-cannot-reach", error=error),)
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
