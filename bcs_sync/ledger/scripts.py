"""The ledger's Lua scripts, each of which begins with `common.lua`."""

from functools import cache
from importlib.resources import files

import redis
from redis.commands.core import Script

_PARTS = {"publishing": ("leading", "publishing", "heartbeat")}


@cache
def script(client: redis.Redis, name: str) -> Script:
    parts = ["common", *_PARTS.get(name, [name])]
    texts = [files(__package__).joinpath(f"{part}.lua").read_text() for part in parts]
    return client.register_script("\n".join([*texts, "return run()"]))


def prefix_of(cluster: str) -> str:
    """On a Redis Cluster, the braces put all of a cluster's keys in one slot."""
    return f"bcs:{{{cluster}}}:"
