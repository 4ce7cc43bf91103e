"""The database's copy of each cluster's decisions."""

from sqlalchemy import delete, select

from bcs_sync.database.connection import insert, transaction
from bcs_sync.database.memory import Copy, Decisions
from bcs_sync.database.spec import DatabaseSpec, NoDatabaseYet
from bcs_sync.database.tables import decisions

# A plan waits for these.
_TIMEOUT_SECONDS = 2


def load(database: DatabaseSpec, cluster: str) -> Copy:
    try:
        with transaction(database, read_only=True, timeout=_TIMEOUT_SECONDS) as connection:
            row = connection.execute(select(decisions).where(decisions.c.cluster == cluster)).first()
    except NoDatabaseYet:
        return Copy()
    return Copy(Decisions.decode(row.content), round(row.read_at * 1000)) if row else Copy()


def save(database: DatabaseSpec, cluster: str, copy: Copy) -> None:
    """Unless a later copy is there already."""
    values = {"read_at": copy.read_at / 1000, "content": copy.decisions.encode()}
    with transaction(database, timeout=_TIMEOUT_SECONDS) as connection:
        statement = insert(connection, decisions).values(cluster=cluster, **values)
        is_older = decisions.c.read_at < values["read_at"]
        connection.execute(statement.on_conflict_do_update(index_elements=["cluster"], set_=values, where=is_older))


def forget(database: DatabaseSpec, cluster: str) -> None:
    if load(database, cluster).read_at:
        with transaction(database) as connection:
            connection.execute(delete(decisions).where(decisions.c.cluster == cluster))
