"""Small helpers for sentences that an operator reads."""

from collections.abc import Sequence
from difflib import get_close_matches

from bcs_sync.model.findings import Finding, duration

HIDDEN = "(hidden)"


def suggestion(word: str, choices: list[str], *, at_most: int = 100) -> Finding:
    if close := get_close_matches(word, choices, n=1):
        return Finding("did-you-mean", name=close[0])
    more = len(choices) - at_most
    names = Finding("and-more", names=choices[:at_most], count=more) if more > 0 else choices
    return Finding("expected-one-of", names=names)


def plain_key(written: str) -> str:
    """A key of the settings, as the manual spells it."""
    return written.strip().lower().replace("-", "_")


def some_of(names: Sequence[str], at_most: int = 3) -> str:
    more = len(names) - at_most
    return ", ".join(names[:at_most]) + (f" and {more:,} more" if more > 0 else "")


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def ago(seconds: float | None) -> str:
    return "never" if seconds is None else f"{duration(seconds)} ago"
