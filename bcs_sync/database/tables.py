"""The tables as they are today. Each change of them needs a step in `migrations/`. Times are Unix seconds."""

from sqlalchemy import BigInteger, Column, Dialect, Double, Index, Integer, MetaData, Table, Text, TypeDecorator, text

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

# Each `content` is a ClusterMemory.
memories = Table(
    "memories",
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

# The `until` of what still lasts. Unlike NULL, it lets an index find what lasted until a time or longer.
LASTS = 1e18

# A time in which an object kept its facts. An empty text means that it had none.
spans = Table(
    "spans",
    metadata,
    Column("id", RowId, primary_key=True),
    *(Column(name, AnyText, nullable=False) for name in ("cluster", "kind", "namespace", "name")),
    *(Column(name, AnyText, nullable=False) for name in ("ip", "second_ip", "node", "node_ip", "uid")),
    Column("image_set", BigInteger, nullable=False),
    Column("since", Double, nullable=False),
    Column("until", Double, nullable=False),
    Index("spans_by_name", "name", "until", "cluster"),
    Index("spans_by_until", "until", "cluster"),
    Index("spans_by_image_set", "image_set", "until"),
    *(
        Index(
            f"spans_by_{name}",
            *(name, "until", "since"),
            sqlite_where=text(f"{name} <> ''"),
            postgresql_where=text(f"{name} <> ''"),
        )
        for name in ("ip", "second_ip", "node", "node_ip")
    ),
)

# Many spans share their images. The id is a hash of them, and 0 stands for none.
image_sets = Table(
    "image_sets",
    metadata,
    Column("id", BigInteger, primary_key=True, autoincrement=False),
    Column("images", AnyText, nullable=False),  # one a line
)

changes = Table(
    "changes",
    metadata,
    Column("id", RowId, primary_key=True),
    *(Column(name, AnyText, nullable=False) for name in ("cluster", "kind", "namespace", "name", "action")),
    Column("time", Double, nullable=False),
    Column("fields", AnyText),  # their names, as JSON
    Index("changes_by_name", "name", "namespace"),
    Index("changes_by_time", "time"),
)

# A time in which changes may have gone unrecorded. The kind is empty if that holds for all kinds.
gaps = Table(
    "gaps",
    metadata,
    Column("id", RowId, primary_key=True),
    *(Column(name, AnyText, nullable=False) for name in ("cluster", "kind")),
    Column("since", Double, nullable=False),  # 0 for the time before a cluster's history began
    Column("until", Double, nullable=False),
    Index("gaps_by_until", "until", "cluster"),
)

# The last batch that was recorded of each cluster.
recordings = Table(
    "recordings",
    metadata,
    Column("cluster", AnyText, primary_key=True),
    Column("runs", AnyText, nullable=False),  # the latest few, with spaces between; the last is this batch's
    Column("number", BigInteger, nullable=False),
    Column("time", Double, nullable=False),
)
