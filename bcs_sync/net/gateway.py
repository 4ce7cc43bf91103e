"""Words for the refusals of BCS's API gateway, which stands before its services and before each cluster."""

from bcs_sync.api.errors import TargetError, Throttled
from bcs_sync.net.http import BadStatus

_ADVICE = {
    400: "it says so when no token reaches it, so check the token, and any proxy on the way",
    401: "the token is wrong, has expired, or lacks {right}; renew it, or grant that in user-manager",
    403: "check that the token has {right}, and that the gateway admits this address",
    404: "it has no such route, so check that the URL is the gateway's",
    429: (
        "this address has too many requests open; spread the clusters over watchers at more addresses, "
        "or raise the gateway's limit. See docs/cluster-manager.md"
    ),
    503: "it cannot check tokens or reach the service; see to user-manager and the gateway's log",
}


def reworded(error: TargetError, *, right: str) -> str | None:
    """A phrase that follows the URL, if the gateway gives such answers. `right` is what the request needs."""
    if isinstance(error, Throttled):
        status, message = (503 if "HTTP 503" in str(error) else 429), ""
    elif isinstance(error, BadStatus) and error.status in _ADVICE:
        status, message = error.status, f" ({error.message})" if error.message else ""
    else:
        return None
    return f"is refused by BCS's gateway with HTTP {status}{message}: {_ADVICE[status].format(right=right)}"
