"""The `bcs-sync` command, and the supervisor behind `up`."""
