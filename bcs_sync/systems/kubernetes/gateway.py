"""BCS's API gateway, which passes <url>/clusters/<id> on to that cluster."""

import re
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any

from pydantic import PlainSerializer, PlainValidator, SecretStr

from bcs_sync.api.tls import Tls

# The gateway has a route for no other ids.
CLUSTER_ID = re.compile(r"BCS-K8S-[0-9]{1,20}")


@dataclass(frozen=True)
class Gateway:
    url: str
    # A file is read as it changes, so a rotated token leaves the clusters' settings, and their readers, as they are.
    token: SecretStr | Path
    tls: Tls | None


def _given(value: Any) -> Gateway | None:
    """[cluster_manager] gives a cluster its gateway. A table can only decline it."""
    if value is None or isinstance(value, Gateway):
        return value
    if str(value).strip().lower() != "false":
        raise ValueError("expected false; with a [cluster_manager] table, leave it out to read through the gateway")
    return None


GatewayKey = Annotated[Gateway | None, PlainValidator(_given), PlainSerializer(lambda each: each and each.url)]
