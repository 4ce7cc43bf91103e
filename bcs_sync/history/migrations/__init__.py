"""Alembic's steps. One that only adds leaves the format version as it is, so that older roles go on working."""
