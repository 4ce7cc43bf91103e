"""The fleet's database, and each cluster's memory in it. The history and the audit log keep their rows here too.

`spec`, `memory` and `recorder_state` are cheap to import. The rest loads SQLAlchemy.
"""
