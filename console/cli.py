"""The `bcs-sync` command, under the name by which programs know it."""

from bcs_sync.cli.main import main

__all__ = ["main"]
