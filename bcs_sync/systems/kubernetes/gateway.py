"""BCS's API gateway, which passes <url>/clusters/<id> on to that cluster."""

import re
from dataclasses import dataclass
from pathlib import Path

from pydantic import SecretStr

from bcs_sync.api.tls import Tls

# The gateway has a route for no other ids.
CLUSTER_ID = re.compile(r"BCS-K8S-[0-9]{1,20}")


@dataclass(frozen=True)
class Gateway:
    url: str
    # A file is read as it changes, so a rotated token leaves the clusters' settings, and their readers, as they are.
    token: SecretStr | Path
    tls: Tls | None
