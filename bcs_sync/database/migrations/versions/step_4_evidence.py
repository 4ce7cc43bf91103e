"""The tables behind `report`, and the state of the notifications."""

from typing import Any

from alembic import op
from sqlalchemy import BigInteger, Column, Integer, PrimaryKeyConstraint, SmallInteger, Text
from sqlalchemy.types import TypeEngine

revision = "4"
down_revision = "3"


def _columns(names: str, kind: type[TypeEngine[Any]]) -> list[Column[Any]]:
    return [Column(name, kind, nullable=False, autoincrement=False) for name in names.split()]


def upgrade() -> None:
    totals = "total_reconciliations total_compared total_repaired total_held"
    op.create_table(
        "routes",
        *_columns("id", Integer),
        *_columns("cluster target", Text),
        *_columns(f"began fresh_at watched_at reconciled_at held {totals}", BigInteger),
        PrimaryKeyConstraint("id"),
    )
    # Without a rowid the key's columns must come first, or the `quick_check` of SQLite 3.40 calls the table damaged.
    op.create_table(
        "reconciliations",
        *_columns("route", Integer),
        *_columns(f"time {totals}", BigInteger),
        *_columns("compared repaired held", Integer),
        PrimaryKeyConstraint("route", "time"),
        sqlite_with_rowid=False,
    )
    op.create_table(
        "repairs",
        *_columns("time", BigInteger),
        *_columns("route number", Integer),
        *_columns("action address", Text),
        PrimaryKeyConstraint("time", "route", "number"),
        sqlite_with_rowid=False,
    )
    op.create_table(
        "lapses",
        *_columns("kind", SmallInteger),
        *_columns("until", BigInteger),
        *_columns("route", Integer),
        *_columns("since worst", BigInteger),
        PrimaryKeyConstraint("kind", "until", "route"),
        sqlite_with_rowid=False,
    )
    op.create_table("notifications", *_columns("id", Integer), *_columns("content", Text), PrimaryKeyConstraint("id"))
