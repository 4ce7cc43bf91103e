"""What the watcher and the workers share: settings, resource shapes, the ledger and clients."""
