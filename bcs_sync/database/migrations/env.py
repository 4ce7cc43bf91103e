"""Alembic runs this file, within the transaction that `upgrade` has handed it."""

from alembic import context

context.configure(connection=context.config.attributes["connection"])
context.run_migrations()
