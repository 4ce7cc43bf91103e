"""A key may be written in any case, and with dashes for underscores."""

from typing import Any


def with_plain_keys(value: Any) -> Any:
    if isinstance(value, list):
        return [with_plain_keys(item) for item in value]
    if not isinstance(value, dict):
        return value
    table = {}
    for written, item in value.items():
        key = written.strip().lower().replace("-", "_")
        if key in table:
            raise ValueError(f"{key} is given twice, in two spellings")
        table[key] = with_plain_keys(item)
    return table
