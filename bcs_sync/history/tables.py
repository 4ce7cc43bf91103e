"""The tables as they are today. Each change of them needs a step in `migrations/`. Times are Unix seconds."""

from sqlalchemy import BigInteger, Column, Dialect, Double, Integer, MetaData, Table, Text, TypeDecorator

metadata = MetaData()

# SQLite counts up only a column of exactly this type.
RowId = BigInteger().with_variant(Integer, "sqlite")


class AnyText(TypeDecorator[str]):
    """Spells out NUL and lone surrogates, for which a database would refuse the whole transaction."""

    impl = Text
    cache_ok = True

    def process_bind_param(self, value: str | None, dialect: Dialect) -> str | None:
        return value and storable(value)


def storable(text: str) -> str:
    return text.replace("\0", "\\x00").encode(errors="backslashreplace").decode()


# One row. `version` rises only when older releases must keep out. `identity` tells this database from any other.
database_format = Table(
    "database_format",
    metadata,
    Column("version", Integer, primary_key=True, autoincrement=False),
    Column("identity", Text, nullable=False),
)

decisions = Table(
    "decisions",
    metadata,
    Column("cluster", AnyText, primary_key=True),
    Column("read_at", Double, nullable=False),
    Column("content", AnyText, nullable=False),
)

audit = Table(
    "audit",
    metadata,
    # Whoever acts makes it up, so that an entry that is delivered twice is stored once.
    Column("id", AnyText, primary_key=True),
    Column("time", Double, nullable=False, index=True),
    Column("actor", AnyText, nullable=False),
    Column("origin", AnyText, nullable=False),
    Column("action", AnyText, nullable=False),
    Column("cluster", AnyText),
    Column("target", AnyText),
    Column("reason", AnyText),
    Column("details", AnyText),
)
