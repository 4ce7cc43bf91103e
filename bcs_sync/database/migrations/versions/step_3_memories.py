"""A cluster's decisions become its memory. 0.2.0 would drop the rest of that, so the format keeps it out."""

from alembic import op

revision = "3"
down_revision = "2"


def upgrade() -> None:
    op.rename_table("decisions", "memories")
    op.execute("UPDATE database_format SET version = 2")
