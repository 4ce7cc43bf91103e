"""The ledger keeps an object as a zstd frame, or as it is if it is tiny or an earlier release stored it.

One object is too short to repeat much, so every frame may refer to vocabulary.txt, which has the field names and usual
values of pods and taskgroups. That halves their frames. The file is part of the ledger's format, and must not change.

A whole batch goes through one call of the library, since each call hands the interpreter to another thread.
"""

from collections.abc import Iterable, Iterator, Sequence
from functools import cache
from importlib.resources import files
from typing import Any

import zstandard

from bcs_sync.model.batches import batched_by_weight
from bcs_sync.model.keys import Key

_LEVEL = 1
# Under one of these, an object always gives the same frame.
COMPRESSOR = f"zstd {zstandard.ZSTD_VERSION}, level {_LEVEL}"
# A frame would make these longer.
_TINY_BYTES = 64
_OBJECTS_AT_ONCE, _BYTES_AT_ONCE = 500, 2**20


def compressed(contents: Sequence[bytes]) -> list[bytes]:
    is_chosen = [len(each) > _TINY_BYTES or _is_frame(each) for each in contents]
    return _changed(contents, is_chosen, zstandard.ZstdCompressor(_LEVEL, _vocabulary()).multi_compress_to_buffer)


def decompressed(stored: Sequence[Any]) -> list[Any]:
    """Whatever is no frame stays as it is, such as the None of an absent object."""
    decompressor = zstandard.ZstdDecompressor(_vocabulary())
    return _changed(stored, list(map(_is_frame, stored)), decompressor.multi_decompress_to_buffer)


def each_decompressed(stored: Iterable[tuple[Key, bytes]]) -> Iterator[tuple[Key, bytes]]:
    """A few at a time, since a small frame may hold a large object."""
    for batch in batched_by_weight(stored, _OBJECTS_AT_ONCE, weight_of=_full_size, enough=_BYTES_AT_ONCE):
        keys, contents = zip(*batch, strict=True)
        yield from zip(keys, decompressed(contents), strict=True)


@cache
def _vocabulary() -> zstandard.ZstdCompressionDict:
    lines = files(__package__).joinpath("vocabulary.txt").read_bytes().splitlines()
    vocabulary = zstandard.ZstdCompressionDict(b"".join(lines), dict_type=zstandard.DICT_TYPE_RAWCONTENT)
    vocabulary.precompute_compress(level=_LEVEL)
    # The library prepares it for decompressing at its first use, which two threads must not share.
    zstandard.ZstdDecompressor(vocabulary)
    return vocabulary


def _is_frame(stored: object) -> bool:
    return isinstance(stored, bytes) and stored.startswith(zstandard.FRAME_HEADER)


def _full_size(pair: tuple[Key, bytes]) -> int:
    return zstandard.frame_content_size(pair[1]) if _is_frame(pair[1]) else len(pair[1])


def _changed(values: Sequence[Any], is_chosen: Sequence[bool], change_all: Any) -> list[Any]:
    result, places = list(values), [place for place, chosen in enumerate(is_chosen) if chosen]
    if places:
        for place, buffer in zip(places, change_all([values[place] for place in places]), strict=True):
            result[place] = buffer.tobytes()
    return result
