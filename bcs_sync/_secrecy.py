"""Which parts of a record may be secret, and how it is shown without them. Pure."""

import re
from collections.abc import Iterator
from itertools import groupby
from typing import Any

Path = tuple[str | int, ...]

HIDDEN = "(hidden)"

_SECRET_KINDS = ("secret", "configmap")
_OPEN_IN_SECRET_KINDS = ("apiVersion", "kind", "type", "metadata")
# Commands and their arguments carry passwords as often as the environment does. Two fields quote whole objects.
_SECRET_FIELD = re.compile(
    r"^env|^args$|^arguments$|command|cmd$|^parameters$|^uris$|headers$|passw|pwd|token|secret$|credential"
    r"|^bcsMessage$|last-applied",
    re.IGNORECASE,
)
_ENVIRONMENTS = ("env", "environment")
_OPEN_MAPS = ("labels", "match_labels", "matchLabels", "selector", "nodeSelector", "bk_pod_labels")
_QUOTE_LENGTH, _SHORTEST_SECRET = 8, 4


def is_secret(kind: str, path: Path) -> bool:
    steps = [step for step in path if isinstance(step, str)]
    if kind.lower() in _SECRET_KINDS and (not steps or steps[0] not in _OPEN_IN_SECRET_KINDS or "annotations" in steps):
        return True
    if len(steps) > 1 and (
        steps[-2] in _OPEN_MAPS or (steps[-2] in _ENVIRONMENTS and steps[-1] == "name" and path[-2] != steps[-2])
    ):
        steps = steps[:-2]
    return any(map(_SECRET_FIELD.search, steps))


def masked(kind: str, value: Any, path: Path = ()) -> Any:
    """The names of fields stay, so that it is plain which one is meant."""
    if isinstance(value, dict):
        return {name: masked(kind, each, (*path, name)) for name, each in value.items()}
    if isinstance(value, list):
        return [masked(kind, each, (*path, index)) for index, each in enumerate(value)]
    return HIDDEN if value is not None and is_secret(kind, path) else value


def without_quotes(text: str, kind: str, value: Any) -> str:
    """`text` is a server's answer to `value`, and may quote it, in whole or in part."""
    secrets = [each for each in _secrets(kind, value, ()) if len(each) >= _SHORTEST_SECRET]
    haystack, short = "\0".join(secrets), {each for each in secrets if len(each) < _QUOTE_LENGTH}
    quoted: set[int] = set()
    for start in range(len(text)):
        for end in range(start + _SHORTEST_SECRET, min(start + _QUOTE_LENGTH, len(text)) + 1):
            if text[start:end] in (haystack if end - start == _QUOTE_LENGTH else short):
                quoted.update(range(start, end))
    runs = groupby(enumerate(text), key=lambda each: each[0] in quoted)
    return "".join(HIDDEN if is_quoted else "".join(char for _, char in run) for is_quoted, run in runs)


def _secrets(kind: str, value: Any, path: Path) -> Iterator[str]:
    if isinstance(value, dict | list):
        for step, each in value.items() if isinstance(value, dict) else enumerate(value):
            yield from _secrets(kind, each, (*path, step))
    elif isinstance(value, str) and is_secret(kind, path):
        yield value
