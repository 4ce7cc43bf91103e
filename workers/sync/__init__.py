"""Sync tasks: `run` talks to the ledger and the target, and `decide` is pure."""
