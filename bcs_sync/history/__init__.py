"""The fleet's database: what happened to objects, what operators did, and decisions that must outlast Redis.

`errors`, `location`, `batches` and `entries` are cheap to import. The rest loads SQLAlchemy.
"""
