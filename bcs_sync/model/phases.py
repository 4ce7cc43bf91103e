"""Spreads periodic work over its interval, by giving each name a fixed moment in it."""

from zlib import crc32


def period_of(name: str, time: float, interval: float) -> int:
    """It grows by one in every interval, at the name's own moment."""
    return int(time / interval + _phase(name))


def next_moment(name: str, time: float, interval: float) -> float:
    return (period_of(name, time, interval) + 1 - _phase(name)) * interval


def _phase(name: str) -> float:
    return crc32(name.encode()) / 2**32
