"""Printing that suits both a terminal and a pipe, and shows outside names as text."""

import json
import sys
from collections.abc import Iterable, Sequence
from typing import Any

from rich.console import Console
from rich.table import Table
from rich.text import Text

from bcs_sync._logs import printable


def say(line: str) -> None:
    print(printable(line), flush=True)


def warn(line: str) -> None:
    print(printable(line), file=sys.stderr, flush=True)


def print_json(value: Any) -> None:
    # The standard library's, since it can escape everything that is not plain ASCII.
    print(json.dumps(value, indent=2))


def print_table(headings: Sequence[str], rows: Iterable[Sequence[str | int]]) -> None:
    table = Table(*headings, box=None, pad_edge=False)
    for row in rows:
        table.add_row(*(Text(f"{cell:,}" if isinstance(cell, int) else printable(cell)) for cell in row))
    # Wide enough that no cell is ever cut; the terminal wraps if it must.
    Console(width=1000).print(table)
