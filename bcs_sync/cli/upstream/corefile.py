"""The `bcsscheduler` block of bcs-dns's Corefile, as the keys of a daemon."""

import re
import shlex
from typing import Any

_TLS_KEYS = ("storage_cert", "storage_key", "storage_ca")
_LISTS = ("endpoints", "registery", "storage")
_MAX_LINES = _MAX_LINE_LENGTH = 10_000


def is_corefile(text: str) -> bool:
    words = (line.lstrip()[:20].lower() for line in text.splitlines())
    return not text.lstrip().startswith(("{", "[")) and any(re.match(r"bcsscheduler\b", each) for each in words if each)


def read_block(text: str) -> dict[str, Any]:
    blocks: list[dict[str, Any]] = []
    block: dict[str, Any] | None = None
    for number, line in enumerate(text.splitlines(), 1):
        if number > _MAX_LINES:
            raise ValueError(f"a Corefile can have at most {_MAX_LINES:,} lines")
        if len(line) > _MAX_LINE_LENGTH:
            raise ValueError(f"line {number} is longer than {_MAX_LINE_LENGTH:,} characters")
        try:
            word, *arguments = shlex.split(line, comments=True) or [""]
        except ValueError:
            raise ValueError(f"line {number}: a quote is not closed") from None
        key = word.lower().replace("-", "_")
        if key == "bcsscheduler":
            block = {"zone": next((each for each in arguments if each != "{"), None)}
        elif block is not None and key == "}":
            blocks.append(block)
            block = None
        elif block is not None and key not in ("", "{"):
            if "{$" in "".join(arguments):
                raise ValueError(f"line {number}: write out the value of the variable in {word[:100]!r}")
            if key == "storage_tls":
                if len(arguments) != len(_TLS_KEYS):
                    raise ValueError(f"line {number}: storage-tls takes a certificate, a key and an authority")
                block |= dict(zip(_TLS_KEYS, arguments, strict=True))
            elif key in block:
                raise ValueError(f"line {number}: {word[:100]!r} is given twice")
            else:
                block[key] = ("," if key in _LISTS else " ").join(arguments) or "true"
    if block is not None or len(blocks) != 1:
        raise ValueError("expected one bcsscheduler block, with its closing brace")
    return blocks[0]
