"""What the history knows of an object, beyond its key."""

from collections.abc import Sequence
from typing import NamedTuple


class Placement(NamedTuple):
    """Where an object runs, and what. Each part may be empty."""

    ips: Sequence[str] = ()  # at most one of each IP version
    node: str = ""
    node_ip: str = ""
    images: Sequence[str] = ()
    # Tells it from an earlier object with the same key.
    uid: str = ""
    # It still names its IP, node and images, but no longer uses them.
    has_finished: bool = False
