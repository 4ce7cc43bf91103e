"""The fleet's database: what happened to objects, what operators did, and decisions that must outlast Redis.

`errors` and `location` are cheap to import. The rest loads SQLAlchemy, so import it only where it is used.
"""
