"""Where the roster is kept.

Watchers keep it in Redis, and every other role reads it from there, so that all agree on the clusters
without a restart. A fleet with a private Redis also keeps a *mirror* of it in `state_dir`.
"""

from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import replace
from typing import Any

import orjson
from redis import RedisError

from bcs_sync.errors import SyncError
from bcs_sync.fleet.providers import Answer
from bcs_sync.fleet.roster import Roster
from bcs_sync.ledger import redis_client
from bcs_sync.settings import Settings, state_dir

_FORMAT = 1
# The first release fails on a field that it does not know, so later ones are stored apart.
_FIRST, _ANSWERS, _MORE = "bcs:roster", "bcs:roster:answers", "bcs:roster:more"
_KEYS = (_FIRST, _ANSWERS, _MORE)
# The roster's `changed_at`, which is cheaper to ask for than all of it.
_STAMP = "bcs:roster:stamp"
_FILES = {_FIRST: state_dir.ROSTER, _ANSWERS: "roster-answers.json", _MORE: "roster-more.json"}
# The first release had this one provider, whose clusters it stores as their businesses.
_FIRST_PROVIDER = "paas"


def _fields_in(content: Any) -> dict[str, Any]:
    fields: dict[str, Any] = orjson.loads(content) if content else {"format": _FORMAT}
    if fields["format"] != _FORMAT:
        raise SyncError(f"the roster has format {fields['format']}, which this release cannot read; upgrade bcs-sync")
    return fields


def _decode(parts: Iterable[Any]) -> Roster:
    first, others, more = map(_fields_in, parts)
    answers = {
        provider: Answer(each["clusters"], each["error"], each["asked_at"], each.get("deleted"), each.get("notes", {}))
        for provider, each in others.get("answers", {}).items()
    }
    listed = first.get("listed")
    if listed is not None or first.get("error"):
        clusters = None if listed is None else {name: {"biz_id": biz_id} for name, biz_id in listed.items()}
        answers[_FIRST_PROVIDER] = Answer(clusters, first.get("error"), more.get("listed_at", 0))
    return Roster(
        answers,
        first.get("businesses", {}),
        first.get("targets", {}),
        more.get("kinds", {}),
        more.get("changed_at", 0),
        others.get("found_kinds", {}),
        others.get("tenants", {}),
        more.get("kept_kinds", {}),
    )


def _encode(roster: Roster) -> dict[str, bytes]:
    own = roster.answer_of(_FIRST_PROVIDER)
    listed = None if own.clusters is None else {name: keys["biz_id"] for name, keys in own.clusters.items()}
    answers = {
        provider: {key: getattr(each, key) for key in ("clusters", "error", "asked_at", "deleted", "notes")}
        for provider, each in roster.answers.items()
        if provider != _FIRST_PROVIDER
    }
    parts: dict[str, dict[str, Any]] = {
        _FIRST: {"listed": listed, "error": own.error, "businesses": roster.businesses, "targets": roster.targets},
        _ANSWERS: {"answers": answers, "found_kinds": roster.found_kinds, "tenants": roster.tenants},
        _MORE: {
            "kinds": roster.kinds,
            "kept_kinds": roster.kept_kinds,
            "listed_at": own.asked_at,
            "changed_at": roster.changed_at,
        },
    }
    return {key: orjson.dumps(fields | {"format": _FORMAT}) for key, fields in parts.items()}


def load(settings: Settings) -> Roster | None:
    parts: Any = redis_client.connect(settings.redis_servers).mget(_KEYS)
    return _decode(parts) if parts[0] else None


def update(settings: Settings, change: Callable[[Roster | None, int], Roster]) -> Roster:
    """`change` gets what is stored and Redis's time, and is called again if another process stores meanwhile."""

    def attempt(pipeline: Any) -> Roster:
        parts, (seconds, microseconds) = pipeline.mget(_KEYS), pipeline.time()
        stored, now = _decode(parts) if parts[0] else None, seconds * 1000 + microseconds // 1000
        if (roster := change(stored, now)) != stored:
            roster = replace(roster, changed_at=max(now, roster.changed_at + 1))
            pipeline.multi()
            pipeline.mset({**_encode(roster), _STAMP: roster.changed_at})
        return roster

    client: Any = redis_client.connect(settings.redis_servers)
    updated: Roster = client.transaction(attempt, *_KEYS, value_from_callable=True)
    return updated


def load_mirror(settings: Settings) -> Roster:
    """The private Redis forgets all at each restart, but a business that changed meanwhile must be noticed."""
    if settings.redis:
        return Roster()
    return _decode(state_dir.read(settings, _FILES[key]) for key in _KEYS)


def save_mirror(settings: Settings, roster: Roster) -> None:
    if not settings.redis:
        parts = _encode(_remembered(roster))
        for key, name in _FILES.items():
            state_dir.write(settings, name, parts[key].decode())


def _remembered(roster: Roster) -> Roster:
    """What no provider could tell again. That includes the clusters of one that reports deletions."""
    answers = {
        provider: Answer(each.clusters, deleted=each.deleted)
        for provider, each in roster.answers.items()
        if each.deleted is not None
    }
    return replace(roster, answers=answers)


def last_known(settings: Settings) -> Roster:
    """Only what the roster remembers: from Redis, or else from the mirror."""
    with suppress(RedisError, SyncError):
        if roster := load(settings):
            return _remembered(roster)
    return load_mirror(settings)


def amend(settings: Settings, change: Callable[[Roster], Roster]) -> None:
    """Changes what the roster remembers, in the mirror and in Redis."""
    save_mirror(settings, change(load_mirror(settings)))
    with suppress(RedisError, SyncError):
        if loaded := load(settings):
            update(settings, lambda stored, _: change(stored or loaded))


_latest: tuple[Any, Roster] = "unread", Roster()


def latest(settings: Settings) -> Roster:
    """The same object until it changes. While Redis is empty, it is the last one, until a watcher puts that back."""
    global _latest
    if (stamp := redis_client.connect(settings.redis_servers).get(_STAMP)) != _latest[0]:
        _latest = stamp, load(settings) or _latest[1]
    return _latest[1]
