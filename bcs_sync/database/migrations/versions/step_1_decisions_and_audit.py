"""The format, the decisions and the audit trail."""

from uuid import uuid4

from alembic import op
from sqlalchemy import Column, Double, Integer, Text

revision = "1"
down_revision = None


def upgrade() -> None:
    database_format = op.create_table(
        "database_format",
        Column("version", Integer, primary_key=True, autoincrement=False),
        Column("identity", Text, nullable=False),
    )
    op.bulk_insert(database_format, [{"version": 1, "identity": uuid4().hex}])
    op.create_table(
        "decisions",
        Column("cluster", Text, primary_key=True),
        Column("read_at", Double, nullable=False),
        Column("content", Text, nullable=False),
    )
    op.create_table(
        "audit",
        Column("id", Text, primary_key=True),
        Column("time", Double, nullable=False, index=True),
        Column("actor", Text, nullable=False),
        Column("origin", Text, nullable=False),
        Column("action", Text, nullable=False),
        Column("cluster", Text),
        Column("target", Text),
        Column("reason", Text),
        Column("details", Text),
    )
