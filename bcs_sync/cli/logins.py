"""`add-login`."""

import sys
from pathlib import Path
from unicodedata import normalize

import bcrypt
import typer

from bcs_sync.cli.output import say
from bcs_sync.errors import SyncError
from bcs_sync.settings.loading import read_file
from bcs_sync.settings.logins import ACT, LOOK, MAX_PASSWORD_BYTES, is_name, parse_logins


def add_login(file: Path | None, name: str, *, may_act: bool | None) -> None:
    """Without `may_act`, a person who has a login keeps their right."""
    if not file:
        raise SyncError('set logins_file = "logins" in the table [flower], or name a file with --file')
    if not is_name(name := normalize("NFC", name.strip())):
        raise SyncError("a name has 1 to 255 printable characters, no colon, and no # at its start")
    known = read_file(file, parse_logins).get(name) if file.exists() else None
    lines: list[str] = read_file(file, str.splitlines) if file.exists() else []
    hashed = bcrypt.hashpw(_password(), bcrypt.gensalt()).decode()
    right = known.right if known and may_act is None else LOOK if may_act is False else ACT
    at = known.line - 1 if known else len(lines)
    lines[at : at + 1] = [f"{name}:{hashed}:{right}"]
    try:
        file.touch(mode=0o600)
        # In place and never empty, so that it keeps its owner and its mounts, and Flower refuses nobody meanwhile.
        with file.open("r+", encoding="utf-8") as stream:
            stream.write("\n".join([*lines, ""]))
            stream.truncate()
    except OSError as error:
        raise SyncError(f"cannot write {file}: {error.strerror}") from None
    say(f"{'Changed' if known else 'Added'} {name} in {file}, with the right to {right}.")


def _password() -> bytes:
    if sys.stdin.isatty():
        typed = typer.prompt("Password", hide_input=True, confirmation_prompt=True)
    else:
        typed = sys.stdin.readline(1000).rstrip("\r\n")
    if not (typed.isprintable() and 0 < len(password := normalize("NFC", typed).encode()) <= MAX_PASSWORD_BYTES):
        raise SyncError(f"a password is printable text of 1 to {MAX_PASSWORD_BYTES} bytes")
    return password
