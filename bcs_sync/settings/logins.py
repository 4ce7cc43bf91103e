"""`flower.logins_file`: a line for each person, as `htpasswd -B` writes it, and after another colon their right.

It is no part of the settings, whose last good version stays in use. That would let a removed person in.
"""

import re
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple
from unicodedata import normalize

from bcs_sync.errors import SyncError
from bcs_sync.model.findings import Finding
from bcs_sync.settings.loading import read_file

ACT, LOOK = "act", "look"
MAX_PASSWORD_BYTES = 72  # bcrypt reads no more
# With the costs that htpasswd allows. The library raises at a salt that ends in any other character.
_BCRYPT = re.compile(r"\$2[aby]\$(0[4-9]|1[0-7])\$[./A-Za-z0-9]{21}[.Oeu][./A-Za-z0-9]{31}")


class Person(NamedTuple):
    line: int
    hashed: str
    right: str


def read_logins(file: Path) -> dict[str, Person]:
    """By name. Raises SyncError unless the file is right as a whole, and names someone."""
    people: dict[str, Person] = read_file(file, parse_logins)
    if not people:
        raise SyncError(Finding("logins-empty", file=str(file)))
    return people


@lru_cache(maxsize=1)  # Flower reads the file at each request
def parse_logins(text: str) -> dict[str, Person]:
    """An error quotes nothing, since any part of a wrong line may be a password."""
    people: dict[str, Person] = {}
    for number, line in enumerate(text.splitlines(), 1):
        if not line.strip() or line.lstrip().startswith("#"):
            continue
        name, hashed, right, *_ = map(str.strip, [*normalize("NFC", line).split(":", 2), "", ""])
        if not (is_name(name) and _BCRYPT.fullmatch(hashed)):
            raise ValueError(Finding("logins-no-hash", line=number))
        if (right := right.lower() or LOOK) not in (ACT, LOOK):  # htpasswd drops it along with the old password
            raise ValueError(Finding("logins-no-right", line=number))
        if name in people:
            raise ValueError(Finding("logins-twice", line=number, first=people[name].line))
        people[name] = Person(number, hashed, right)
    return people


def is_name(text: str) -> bool:
    return text.isprintable() and bool(re.fullmatch(r"[^:#][^:]{0,254}", text))
