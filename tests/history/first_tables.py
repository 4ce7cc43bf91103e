"""The tables as 0.2.0 made them. Call `create` within Alembic's `Operations.context`."""

from uuid import uuid4

from alembic import op
from sqlalchemy import BigInteger, Column, Double, Integer, Text, text


def _id():
    return Column("id", BigInteger().with_variant(Integer, "sqlite"), primary_key=True)


def _texts(names, *, nullable=False):
    return [Column(name, Text, nullable=nullable) for name in names.split()]


def _times(names):
    return [Column(name, Double, nullable=False) for name in names.split()]


def create():
    version = Column("version", Integer, primary_key=True, autoincrement=False)
    database_format = op.create_table("database_format", version, *_texts("identity"))
    op.bulk_insert(database_format, [{"version": 1, "identity": uuid4().hex}])
    op.create_table("decisions", Column("cluster", Text, primary_key=True), *_times("read_at"), *_texts("content"))
    op.create_table(
        "audit",
        Column("id", Text, primary_key=True),
        Column("time", Double, nullable=False, index=True),
        *_texts("actor origin action"),
        *_texts("cluster target reason details", nullable=True),
    )
    op.create_table(
        "spans",
        _id(),
        *_texts("cluster kind namespace name ip second_ip node node_ip uid"),
        Column("image_set", BigInteger, nullable=False),
        *_times("since until"),
    )
    op.create_index("spans_by_name", "spans", ["name", "until", "cluster"])
    op.create_index("spans_by_until", "spans", ["until", "cluster"])
    op.create_index("spans_by_image_set", "spans", ["image_set", "until"])
    for name in ("ip", "second_ip", "node", "node_ip"):
        is_given = text(f"{name} <> ''")
        columns = [name, "until", "since"]
        op.create_index(f"spans_by_{name}", "spans", columns, sqlite_where=is_given, postgresql_where=is_given)
    op.create_table("image_sets", Column("id", BigInteger, primary_key=True, autoincrement=False), *_texts("images"))
    op.create_table(
        "changes", _id(), *_texts("cluster kind namespace name action"), *_times("time"), Column("fields", Text)
    )
    op.create_index("changes_by_name", "changes", ["name", "namespace"])
    op.create_index("changes_by_time", "changes", ["time"])
    op.create_table("gaps", _id(), *_texts("cluster kind"), *_times("since until"))
    op.create_index("gaps_by_until", "gaps", ["until", "cluster"])
    op.create_table(
        "recordings",
        Column("cluster", Text, primary_key=True),
        *_texts("runs"),
        Column("number", BigInteger, nullable=False),
        *_times("time"),
    )
    op.create_table("alembic_version", Column("version_num", Text, primary_key=True))
    op.execute("INSERT INTO alembic_version VALUES ('2')")
