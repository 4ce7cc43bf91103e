"""Words for the refusals of BCS's API gateway, which stands before its services and before each cluster."""

from bcs_sync.api.errors import TargetError
from bcs_sync.model.findings import Finding, Text
from bcs_sync.net.http import BadStatus, Paused


def reworded(error: TargetError, *, right: Text) -> Finding | None:
    """A phrase that follows the URL, if the gateway gives such answers. `right` is what the request needs."""
    advice = {
        400: Finding("gateway-400"),
        401: Finding("gateway-401", right=right),
        403: Finding("gateway-403", right=right),
        404: Finding("gateway-404"),
        429: Finding("gateway-429"),
        503: Finding("gateway-503"),
    }
    if isinstance(error, Paused):
        status, message = error.status, ""
    elif isinstance(error, BadStatus) and error.status in advice:
        status, message = error.status, f" ({error.message})" if error.message else ""
    else:
        return None
    return Finding("gateway-refuses", status=status, message=message, advice=advice[status])
