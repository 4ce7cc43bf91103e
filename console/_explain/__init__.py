"""`explain`: follows one object from its source, through the ledger, into each target."""
