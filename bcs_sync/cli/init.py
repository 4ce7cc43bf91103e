"""`init`: a settings file to start from."""

import os
import sys
from importlib.resources import files
from pathlib import Path

from bcs_sync.cli.output import say
from bcs_sync.errors import SyncError


def init(path: Path) -> None:
    text = files(__package__).joinpath("settings.toml").read_text()
    if str(path) == "-":
        sys.stdout.write(text)
        return
    try:
        # Private, since credentials are about to be typed into it.
        with open(path, "x", opener=lambda name, flags: os.open(name, flags, 0o600)) as file:
            file.write(text)
    except FileExistsError:
        raise SyncError(f"{path} exists, and is left as it is; `bcs-sync init -` prints the example") from None
    except OSError as error:
        raise SyncError(f"cannot write {path}: {error.strerror}") from None
    say(f"Wrote {path}. Fill in your cluster, then run `bcs-sync check` and `bcs-sync diff`.")
