"""Cuts a stream of items into batches."""

from collections.abc import Callable, Iterable, Iterator
from itertools import islice
from typing import TypeVar

_Item = TypeVar("_Item")


def batched(items: Iterable[_Item], size: int) -> Iterator[list[_Item]]:
    """itertools.batched, which Python 3.11 lacks."""
    remaining = iter(items)
    while chunk := list(islice(remaining, size)):
        yield chunk


def batched_by_weight(
    items: Iterable[_Item], size: int, *, weight_of: Callable[[_Item], int], enough: int
) -> Iterator[list[_Item]]:
    """A batch also ends with the item that brings its weight to `enough`."""
    chunk, weight = [], 0
    for item in items:
        chunk.append(item)
        weight += weight_of(item)
        if len(chunk) == size or weight >= enough:
            yield chunk
            chunk, weight = [], 0
    if chunk:
        yield chunk
