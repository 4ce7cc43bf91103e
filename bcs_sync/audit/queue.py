"""Audit entries on their way to the database.

Whoever acts leaves an entry in the broker's *outbox*, and a `control` worker stores it. So no action waits for the
database. While the broker or the database is away, the entry is also *spooled* to a file in `state_dir`.
"""

import logging
import os
import pwd
import socket
from collections.abc import Collection
from contextlib import suppress
from dataclasses import replace
from hashlib import blake2b
from pathlib import Path
from typing import Any

from redis import RedisError

from bcs_sync.audit.entries import Caller, Entry
from bcs_sync.errors import SyncError
from bcs_sync.ledger import clock, redis_client
from bcs_sync.ledger.base import process_name
from bcs_sync.settings import Settings, state_dir

_log = logging.getLogger(__name__)

COMMAND = "command"  # as a means of calling

_OUTBOX = "bcs:audit:outbox"  # hash: id -> an entry that the database may lack
_PROBLEM = "bcs:audit:problem"  # why entries wait. It lapses unless a worker renews it.
_PLACE = "bcs:audit:place"  # where the last entry was stored
_RELOAD = "bcs:audit:reload:{}"  # set: the processes that have taken up this change of settings
_PROBLEM_SECONDS = 60
# Kubernetes updates a mounted file on each node at another time.
_RELOAD_SECONDS = 300
_SPOOLED = "audit-{}.json"

# Two changes can look alike. It is a new one if this process has met the other, or was started after it.
_RECORD_RELOAD = """
local left = redis.call('PTTL', KEYS[1])
local started_since = tonumber(ARGV[5]) < tonumber(ARGV[2]) - left / 1000
if left < 0 or started_since or redis.call('SISMEMBER', KEYS[1], ARGV[1]) == 1 then
    redis.call('DEL', KEYS[1])
    redis.call('HSET', KEYS[2], ARGV[3], ARGV[4])
end
redis.call('SADD', KEYS[1], ARGV[1])
redis.call('EXPIRE', KEYS[1], ARGV[2])
"""


def local_caller(means: str) -> Caller:
    """The user of this process."""
    try:
        user = pwd.getpwuid(os.getuid()).pw_name
    except KeyError:  # as in many containers
        user = f"uid {os.getuid()}"
    person = os.getenv("SUDO_USER", user)
    origin = f"{means} on {socket.gethostname()}"
    if ssh_client := os.getenv("SSH_CLIENT", "").split():
        origin += f" from {ssh_client[0]}"
    return Caller(user if person == user else f"{person} as {user}", origin)


def record(settings: Settings, entries: Collection[Entry]) -> None:
    """Never fails, since the action has happened."""
    if not entries:
        return
    try:
        entries = [_on_the_fleets_clock(settings, each) for each in entries]
        redis_client.connect(settings.redis_servers).hset(_OUTBOX, mapping={each.id: each.encode() for each in entries})
    except (RedisError, SyncError):
        try:
            spool(settings, entries)
        except (OSError, SyncError) as error:
            for entry in entries:
                _log.error("neither Redis nor state_dir takes this audit entry (%s): %s", error, entry.encode())


def record_reload(settings: Settings, entry: Entry, *, running_for: float) -> None:
    """Every role takes up each change, and only the first one's entry is kept. Raises while Redis is away."""
    entry = _on_the_fleets_clock(settings, entry)
    change = _RELOAD.format(blake2b(repr(entry.details).encode(), digest_size=8).hexdigest())
    script = redis_client.connect(settings.redis_servers).register_script(_RECORD_RELOAD)
    script(keys=[change, _OUTBOX], args=[process_name(), _RELOAD_SECONDS, entry.id, entry.encode(), running_for])


def _on_the_fleets_clock(settings: Settings, entry: Entry) -> Entry:
    return replace(entry, time=entry.time + clock.skew(settings.redis_servers))


def in_outbox(settings: Settings) -> list[Entry]:
    entries, stored = [], redis_client.connect(settings.redis_servers).hscan_iter(_OUTBOX, count=500)
    for _, text in stored:
        with suppress(ValueError):
            entries.append(Entry.decode(text))
    return entries


def spool(settings: Settings, entries: Collection[Entry]) -> None:
    for entry in entries:
        if not _file(settings, entry).exists():
            state_dir.write(settings, _file(settings, entry).name, entry.encode())


def spooled(settings: Settings) -> list[Entry]:
    entries = []
    with suppress(OSError):
        for file in settings.state_dir.glob(_SPOOLED.format("*")):
            with suppress(OSError, ValueError):
                entries.append(Entry.decode(file.read_text()))
    return entries


def note_stored(settings: Settings, entries: Collection[Entry], place: str) -> None:
    for entry in entries:
        with suppress(OSError):
            _file(settings, entry).unlink()
    with redis_client.connect(settings.redis_servers).pipeline() as pipeline:
        pipeline.hdel(_OUTBOX, *(each.id for each in entries))
        pipeline.delete(_PROBLEM)
        pipeline.set(_PLACE, place)
        pipeline.execute()


def note_problem(settings: Settings, text: str) -> None:
    redis_client.connect(settings.redis_servers).set(_PROBLEM, text, ex=_PROBLEM_SECONDS)


def problem(settings: Settings) -> str:
    return _text(settings, _PROBLEM)


def place(settings: Settings) -> str:
    return _text(settings, _PLACE)


def _text(settings: Settings, key: str) -> str:
    stored: Any = redis_client.connect(settings.redis_servers).get(key)
    return str(stored.decode()) if stored else ""


def _file(settings: Settings, entry: Entry) -> Path:
    return settings.state_dir / _SPOOLED.format(blake2b(entry.id.encode(), digest_size=16).hexdigest())
