"""Audit entries on their way to the database. They wait on the broker, so that no action depends on the database."""

from collections.abc import Collection, Iterator
from contextlib import contextmanager, suppress
from hashlib import blake2b
from pathlib import Path
from typing import Any

from bcs_sync.audit.entries import Entry
from bcs_sync.ledger import redis_client
from bcs_sync.ledger.base import process_name
from bcs_sync.ledger.servers import RedisServers

_QUEUE = "bcs:audit:outbox"  # hash: id -> an entry that the database may lack
_RELOAD = "bcs:audit:reload:{}"  # set: the processes that have taken up this change of settings
# Kubernetes updates a mounted file on each node at another time.
_RELOAD_SECONDS = 300

# Two changes can look alike. It is a new one if this process has met the other, or was started after it.
_ADD_RELOAD = """
local left = redis.call('PTTL', KEYS[1])
local started_since = tonumber(ARGV[5]) < tonumber(ARGV[2]) - left / 1000
if left < 0 or started_since or redis.call('SISMEMBER', KEYS[1], ARGV[1]) == 1 then
    redis.call('DEL', KEYS[1])
    redis.call('HSET', KEYS[2], ARGV[3], ARGV[4])
end
redis.call('SADD', KEYS[1], ARGV[1])
redis.call('EXPIRE', KEYS[1], ARGV[2])
"""
_DROP = """
for at = 1, #ARGV, 2 do
    if redis.call('HGET', KEYS[1], ARGV[at]) == ARGV[at + 1] then
        redis.call('HDEL', KEYS[1], ARGV[at])
    end
end
"""


def add(servers: RedisServers, entries: Collection[Entry]) -> None:
    if entries:
        redis_client.connect(servers).hset(_QUEUE, mapping={each.id: each.encode() for each in entries})


def put_back(servers: RedisServers, entries: Collection[Entry]) -> None:
    """Those that Redis has lost. It may have a later version of the others."""
    with redis_client.connect(servers).pipeline(transaction=False) as steps:
        for each in entries:
            steps.hsetnx(_QUEUE, each.id, each.encode())
        steps.execute()


def add_reload(servers: RedisServers, entry: Entry, *, running_for: float) -> None:
    """Every role takes up each change, and only the first one's entry is kept."""
    change = _RELOAD.format(blake2b(repr(entry.details.get("summary")).encode(), digest_size=8).hexdigest())
    script = redis_client.connect(servers).register_script(_ADD_RELOAD)
    script(keys=[change, _QUEUE], args=[process_name(), _RELOAD_SECONDS, entry.id, entry.encode(), running_for])


def waiting(servers: RedisServers) -> list[Entry]:
    return list(_by_text(servers).values())


@contextmanager
def taking(servers: RedisServers) -> Iterator[Collection[Entry]]:
    """Those that wait. They leave once the block has ended well, but for any that has grown meanwhile."""
    yield (taken := _by_text(servers)).values()
    if taken:
        drop = redis_client.connect(servers).register_script(_DROP)
        drop(keys=[_QUEUE], args=[part for text, each in taken.items() for part in (each.id, text)])


def _by_text(servers: RedisServers) -> dict[Any, Entry]:
    entries = {}
    for _, text in redis_client.connect(servers).hscan_iter(_QUEUE, count=500):
        with suppress(ValueError):
            entries[text] = Entry.decode(text)
    return entries


def count(servers: RedisServers) -> int:
    return int(redis_client.connect(servers).hlen(_QUEUE))


def left_in_files(state_dir: Path) -> dict[Path, Entry]:
    """0.2.0 queued entries there while Redis or the database was away."""
    entries = {}
    with suppress(OSError):
        for file in state_dir.glob("audit-*.json"):
            with suppress(OSError, ValueError):
                entries[file] = Entry.decode(file.read_text())
    return entries
