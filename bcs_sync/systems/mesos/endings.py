"""Tells the taskgroups that the scheduler has ended from those that vanished while they ran. Pure."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

import orjson

from bcs_sync.model.keys import Key, kind_of, make_key, split_key
from bcs_sync.model.objects import Change

# Not "Lost": such a taskgroup may well be running still.
FINISHED = ("Finish", "Failed", "Killed", "Error")
_STOPPED = (*FINISHED, "Killing")
_STOPPED_IN_JSON = [orjson.dumps(each) for each in _STOPPED]
# A forced deletion does not wait for the taskgroups to stop, and only this message announces it.
_DELETING = "application in deleting"


class FieldNames(NamedTuple):
    status: str
    instances: str  # that an application asks for
    message: str


IN_SCHEDULER = FieldNames("Status", "DefineInstances", "Message")
IN_STORAGE = FieldNames("status", "instance", "message")


class Endings:
    def __init__(self, names: FieldNames) -> None:
        self._names = names
        self._stopped: set[Key] = set()
        self._wanted: dict[Key, int] = {}  # by application
        # By application and index. The application's own change may come later, and explain them.
        self._vanished: defaultdict[Key, dict[int, Key]] = defaultdict(dict)

    def among(self, changes: Iterable[Change]) -> list[Key]:
        """It must be given every change, in order."""
        ended: list[Key] = []
        for key, content in changes:
            if (kind := kind_of(key)) == "application":
                ended += self._note_application(key, content)
            elif kind != "taskgroup":
                continue
            elif content is not None and self._is_stopped(content):
                self._stopped.add(key)
            else:
                if content is None and (key in self._stopped or self._is_unwanted(key)):
                    ended.append(key)
                self._stopped.discard(key)
        return ended

    def _is_stopped(self, content: bytes) -> bool:
        # The first look spares a running one the parsing.
        return (
            any(word in content for word in _STOPPED_IN_JSON) and _parsed(content).get(self._names.status) in _STOPPED
        )

    def _is_unwanted(self, taskgroup: Key) -> bool:
        """Its name is <index>.<application>.<namespace>.<cluster>.<time>, and the highest indexes go first."""
        _, namespace, name = split_key(taskgroup)
        index, _, rest = name.partition(".")
        application = make_key("application", namespace, rest.rsplit(".", 2)[0].removesuffix(f".{namespace}"))
        if application not in self._wanted or not (index.isdecimal() and len(index) < 10):
            return False
        if is_wanted := int(index) < self._wanted[application]:
            self._vanished[application][int(index)] = taskgroup
        return not is_wanted

    def _note_application(self, key: Key, content: bytes | None) -> Iterator[Key]:
        value = _parsed(content or b"")
        wanted = 0 if value.get(self._names.message) == _DELETING else value.get(self._names.instances)
        if not isinstance(wanted, int):
            self._wanted.pop(key, None)
            self._vanished.pop(key, None)
            return
        self._wanted[key], vanished = wanted, self._vanished.get(key, {})
        yield from [vanished.pop(index) for index in list(vanished) if index >= wanted]


def _parsed(content: bytes) -> dict[str, Any]:
    try:
        value = orjson.loads(content)
    except orjson.JSONDecodeError:
        return {}
    return value if isinstance(value, dict) else {}
