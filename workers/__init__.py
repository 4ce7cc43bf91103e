"""The Celery workers, which make each target equal to the ledger. The app is `workers.celery.app`."""
