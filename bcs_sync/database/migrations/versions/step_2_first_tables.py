"""The tables of 0.2.0, where the oldest databases are. A new one is made from `tables.py`, and takes no step."""

revision = "2"
down_revision = None
