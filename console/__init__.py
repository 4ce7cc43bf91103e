"""Keeps `console.cli.main` and `python -m console` working. The command is in `bcs_sync.cli`."""
