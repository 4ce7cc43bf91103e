"""Kubernetes's label selectors. The API server applies them to objects, and we apply them to records. Pure."""

import re
from collections.abc import Mapping
from functools import lru_cache
from typing import NamedTuple

_NAME = r"[A-Za-z0-9](?:[A-Za-z0-9._-]{0,61}[A-Za-z0-9])?"
_KEY = rf"(?:[a-z0-9](?:[a-z0-9.-]{{0,251}}[a-z0-9])?/)?{_NAME}"
_VALUE = rf"\s*(?:{_NAME}\s*)?"
_FORMS = (
    re.compile(rf"(?P<operator>!?)\s*(?P<key>{_KEY})(?P<values>)"),
    re.compile(rf"(?P<key>{_KEY})\s*(?P<operator>==|=|!=)(?P<values>{_VALUE})"),
    re.compile(rf"(?P<key>{_KEY})\s+(?P<operator>in|notin)\s*\((?P<values>{_VALUE}(?:,{_VALUE})*)\)"),
    re.compile(rf"(?P<key>{_KEY})\s*(?P<operator>[<>])\s*(?P<values>[0-9]{{1,18}})"),
)
_TERM = re.compile(r"(?:[^,(]|\([^)]*\)?)+")
_LONGEST = 2000


class _Requirement(NamedTuple):
    key: str
    operator: str
    values: tuple[str, ...]

    def holds(self, labels: Mapping[str, object]) -> bool:
        value = labels.get(self.key)
        match self.operator:
            case "":
                return self.key in labels
            case "!":
                return self.key not in labels
            case "=" | "==" | "in":
                return value in self.values
            case "!=" | "notin":
                return value not in self.values
        if not re.fullmatch(r"[0-9]{1,18}", text := str(value)):
            return False
        return int(text) > int(self.values[0]) if self.operator == ">" else int(text) < int(self.values[0])


def checked_selector(text: str) -> str:
    """Raises ValueError. Stray commas are dropped, since the API server refuses them."""
    if len(text) > _LONGEST:
        raise ValueError(f"a selector can have at most {_LONGEST:,} characters")
    if not _requirements(text):
        raise ValueError("expected a label selector, such as tier!=batch")
    return ",".join(_terms(text))


def matches(selector: str, labels: Mapping[str, object]) -> bool:
    return all(each.holds(labels) for each in _requirements(selector))


def _terms(text: str) -> list[str]:
    return [term for each in _TERM.findall(text) if (term := each.strip())]


@lru_cache(maxsize=1024)
def _requirements(text: str) -> list[_Requirement]:
    found = []
    for term in _terms(text):
        if not (match := next(filter(None, (form.fullmatch(term) for form in _FORMS)), None)):
            raise ValueError(
                f"{term[:100]!r} is no label selector; write key=value, key!=value, key in (a, b), key or !key"
            )
        found.append(_Requirement(match["key"], match["operator"], tuple(map(str.strip, match["values"].split(",")))))
    return found
