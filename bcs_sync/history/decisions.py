"""The database's copy of each cluster's decisions."""

from sqlalchemy import delete, select

from bcs_sync.history.database import NoDatabaseYet, insert, transaction
from bcs_sync.history.tables import decisions
from bcs_sync.model.decisions import Copy, Decisions
from bcs_sync.settings import Settings

# A plan waits for these.
_TIMEOUT_SECONDS = 2


def load(settings: Settings, cluster: str) -> Copy:
    try:
        with transaction(settings, read_only=True, timeout=_TIMEOUT_SECONDS) as connection:
            row = connection.execute(select(decisions).where(decisions.c.cluster == cluster)).first()
    except NoDatabaseYet:
        return Copy()
    return Copy(Decisions.decode(row.content), round(row.read_at * 1000)) if row else Copy()


def save(settings: Settings, cluster: str, copy: Copy) -> None:
    """Unless a later copy is there already."""
    values = {"read_at": copy.read_at / 1000, "content": copy.decisions.encode()}
    with transaction(settings, timeout=_TIMEOUT_SECONDS) as connection:
        statement = insert(connection, decisions).values(cluster=cluster, **values)
        is_older = decisions.c.read_at < values["read_at"]
        connection.execute(statement.on_conflict_do_update(index_elements=["cluster"], set_=values, where=is_older))


def forget(settings: Settings, cluster: str) -> None:
    if load(settings, cluster).read_at:
        with transaction(settings) as connection:
            connection.execute(delete(decisions).where(decisions.c.cluster == cluster))
