"""A cache of one kind's objects that follows a cluster, for other programs. It needs neither Redis nor Celery.

One thread follows the source and keeps the cache. Each set of callbacks has a thread of its own,
and hears of the changes in their order.
"""
