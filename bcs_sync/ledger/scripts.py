"""The ledger's Lua scripts, each of which begins with `common.lua`."""

from functools import cache
from importlib.resources import files

import redis
from redis.commands.core import Script


@cache
def script(client: redis.Redis, name: str) -> Script:
    common, own = (files(__package__).joinpath(f"{part}.lua").read_text() for part in ("common", name))
    return client.register_script(f"{common}\n{own}\nreturn run()")


def prefix_of(cluster: str) -> str:
    """On a Redis Cluster, the braces put all of a cluster's keys in one slot."""
    return f"bcs:{{{cluster}}}:"
