"""Times as an operator writes them, and the moments of periodic work. All are Unix seconds."""

import re
from datetime import datetime
from zlib import crc32

from bcs_sync.errors import SyncError
from bcs_sync.model.findings import Finding

_UNITS = {"s": 1, "m": 60, "min": 60, "h": 3600, "d": 86_400, "w": 604_800}
_AGE = re.compile(r"-?([0-9]{1,9}(?:\.[0-9]+)?) *(s|m|min|h|d|w)(?: +ago)?")
_UNIX = re.compile(r"[0-9]{9,10}(\.[0-9]+)?")


def parse_time(text: str, option: str, now: float) -> float:
    """ISO 8601, which without a zone is in local time; an age, such as 8h; Unix seconds; or "now"."""
    plain = text.strip().lower()
    if plain == "now":
        return now
    if age := _AGE.fullmatch(plain):
        return now - float(age[1]) * _UNITS[age[2]]
    if _UNIX.fullmatch(plain):
        return float(plain)
    try:
        return datetime.fromisoformat(plain.upper()).timestamp()
    except (ValueError, OverflowError, OSError):
        raise SyncError(Finding("time-malformed", option=option, text=repr(text))) from None


def parse_period(at: str | None, since: str | None, until: str | None, now: float) -> tuple[float | None, float | None]:
    if at is None:
        start = None if since is None else parse_time(since, "--since", now)
        return start, None if until is None else parse_time(until, "--until", now)
    if since is not None or until is not None:
        raise SyncError("--at names one moment, so it cannot go with --since or --until")
    moment = parse_time(at, "--at", now)
    return moment, moment


def period_of(name: str, time: float, interval: float) -> int:
    """It grows by one in every interval, at the name's own moment."""
    return int(time / interval + _phase(name))


def next_moment(name: str, time: float, interval: float) -> float:
    return (period_of(name, time, interval) + 1 - _phase(name)) * interval


def _phase(name: str) -> float:
    """Spreads periodic work over its interval, by giving each name a fixed moment in it."""
    return crc32(name.encode()) / 2**32
