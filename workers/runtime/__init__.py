"""Where Celery, kombu and Flower are made to do what we need. Each workaround names the version that it is for.

Three more lie in lower layers, because the watcher needs them too: kombu's connections in `bcs_sync.fleet.broker`,
Celery's URL and options in `bcs_sync.ledger.redis_client`, and the filter of tracebacks in `bcs_sync.logs`.
"""
