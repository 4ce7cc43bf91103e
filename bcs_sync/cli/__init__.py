"""The `bcs-sync` command."""
