"""Clients of outside systems. They speak the protocol, and know nothing of the ledger."""
