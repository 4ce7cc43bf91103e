"""The watcher: copies each cluster's objects from its source into the ledger."""
