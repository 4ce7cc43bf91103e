"""Which parts of a record may be secret, and how it is shown without them. Pure."""

import re
from collections.abc import Iterator, Sequence
from itertools import groupby
from typing import Any

from bcs_sync.model.words import HIDDEN
from bcs_sync.settings.plugins import SYSTEMS

Path = tuple[str | int, ...]


_KNOWN_KINDS = {kind for spec in SYSTEMS.values() for kind in spec.known_kinds}
# Of any other kind, only what Kubernetes itself or its conventions define.
_OPEN_IN_ANY_KIND = re.compile(
    r"apiVersion|kind|metadata/(?!annotations(/|$)).+|(spec|status)/replicas"
    r"|status/(phase|observedGeneration|conditions/(type|status|reason|lastTransitionTime|observedGeneration))"
)
_OPEN_FIELDS = {(kind, name) for spec in SYSTEMS.values() for kind, names in spec.open_fields.items() for name in names}
_SECRET_KINDS = ("secret", "configmap")
_OPEN_IN_SECRET_KINDS = ("apiVersion", "kind", "type", "metadata")
# Commands and their arguments carry passwords as often as the environment does. Two fields quote whole objects.
_SECRET_FIELD = re.compile(
    r"^env|^args$|^arguments$|command|cmd$|^parameters$|^uris$|headers$|passw|pwd|token|secret$|credential"
    r"|^bcsMessage$|last-applied|(api|access|private|secret)[-_.]?key$|dsn$|^volumeAttributes$",
    re.IGNORECASE,
)
_DOCUMENT = re.compile(r"\s*[{\[]|H4sI|.*\n.")  # JSON, gzip in base64, or YAML
_ENVIRONMENTS = ("env", "environment")
_OPEN_MAPS = ("labels", "match_labels", "matchLabels", "selector", "nodeSelector", "bk_pod_labels")
_QUOTE_LENGTH, _SHORTEST_SECRET = 8, 4


def _is_secret(kind: str, path: Path, value: Any, shown: Sequence[str]) -> bool:
    steps = [step for step in path if isinstance(step, str)]
    if len(steps) == 1 and (kind, steps[0] + "[]" * (len(path) - 1)) in _OPEN_FIELDS:
        return False
    if kind.lower() in _SECRET_KINDS:
        if not steps or steps[0] not in _OPEN_IN_SECRET_KINDS or "annotations" in steps:
            return True
    elif not (kind in _KNOWN_KINDS or _OPEN_IN_ANY_KIND.fullmatch("/".join(steps)) or _is_shown(kind, steps, shown)):
        return True
    # Tools that apply objects keep a copy of each in an annotation, under many names.
    if "annotations" in steps and isinstance(value, str) and _DOCUMENT.match(value):
        return True
    if len(steps) > 1:
        # As in env[0].name. In a map, env.name would be the value of a variable that is called "name".
        is_name_of_variable = steps[-2] in _ENVIRONMENTS and steps[-1] == "name" and path[-2] != steps[-2]
        if is_name_of_variable or steps[-2] in _OPEN_MAPS:
            steps = steps[:-2]
    return any(map(_SECRET_FIELD.search, steps))


def _is_shown(kind: str, steps: list[str], shown: Sequence[str]) -> bool:
    for entry in shown:
        name, _, path = entry.partition(":")
        is_of_kind = name.partition(".")[0].lower() == kind.partition(".")[0].lower()
        if is_of_kind and (not path or f"{'.'.join(steps)}.".startswith(f"{path}.")):
            return True
    return False


def masked(kind: str, value: Any, path: Path = (), *, shown: Sequence[str] = ()) -> Any:
    """The names of fields stay, so that it is plain which one is meant. `shown` is the setting `show_fields`."""
    if isinstance(value, dict):
        return {name: masked(kind, each, (*path, name), shown=shown) for name, each in value.items()}
    if isinstance(value, list):
        return [masked(kind, each, (*path, index), shown=shown) for index, each in enumerate(value)]
    return HIDDEN if value is not None and _is_secret(kind, path, value, shown) else value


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
    elif isinstance(value, str) and _is_secret(kind, path, value, ()):
        yield value
