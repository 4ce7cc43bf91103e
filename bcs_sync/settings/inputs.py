"""The files that settings were read from, and whether they still hold the same."""

import os
import stat
from collections.abc import Container
from glob import glob
from hashlib import blake2b
from pathlib import Path
from typing import Any, NamedTuple

from bcs_sync.api.table import with_home

MAX_FILE_BYTES = 1 << 20


class FileState(NamedTuple):
    digest: bytes = b""
    is_blank: bool = False
    error: int | None = None


def matches(folder: Path, pattern: str) -> list[str]:
    """By name. Hidden files are left out: editors keep their drafts in them, and Kubernetes its versions."""
    return sorted(glob(str(with_home(pattern)), root_dir=folder))  # noqa: PTH207


class FileStates(NamedTuple):
    files: dict[str, FileState]
    matched: dict[tuple[Path, str], list[str]]  # by folder and pattern


class Inputs:
    """Paths are never resolved, since a symbolic link in one may be swapped at any time."""

    def __init__(self, only: Container[str] | None = None) -> None:
        """With `only`, patterns match no other files."""
        self.as_read = FileStates({}, {})  # each file as it was just before it was read
        # The tables of the settings file, and by path those of the files that it includes.
        self.main: dict[str, Any] = {}
        self.included: dict[str, dict[str, Any]] = {}
        self._only = only
        self._cache: dict[str, tuple[tuple[int, ...], FileState]] = {}

    def note_file(self, path: Path) -> None:
        self.as_read.files.setdefault(str(path), self._content(str(path)))

    def match(self, folder: Path, pattern: str) -> list[str]:
        names = [name for name in matches(folder, pattern) if self._only is None or str(folder / name) in self._only]
        self.as_read.matched[folder, pattern] = names
        return names

    def as_now(self) -> FileStates:
        """Equal to `as_read` unless something has changed. A file is read only if its times have moved."""
        files = {path: self._content(path) for path in self.as_read.files}
        matched = {each: matches(*each) for each in self.as_read.matched}
        if matched != self.as_read.matched:  # a new file may still be growing
            found = {str(folder / name) for (folder, _), names in matched.items() for name in names}
            files |= {path: self._content(path) for path in found - files.keys()}
        return FileStates(files, matched)

    def were_read_whole(self) -> bool:
        return all(self._content(path) == content for path, content in self.as_read.files.items())

    def emptied_since(self, earlier: "Inputs") -> str | None:
        """A shell empties a file at once, however long the program takes that is to fill it."""
        for path, content in self.as_read.files.items():
            if content.is_blank and not earlier.as_read.files.get(path, content).is_blank:
                return path
        return None

    def _content(self, path: str) -> FileState:
        try:
            facts = os.stat(path)  # noqa: PTH116
            if not stat.S_ISREG(facts.st_mode):
                return FileState()  # a pipe can be read only once
            stamp = (facts.st_dev, facts.st_ino, facts.st_size, facts.st_mtime_ns, facts.st_ctime_ns)
            if path not in self._cache or self._cache[path][0] != stamp:
                with Path(path).open("rb") as stream:
                    content = stream.read(MAX_FILE_BYTES + 1)
                is_blank = not content.removeprefix(b"\xef\xbb\xbf").strip()
                self._cache[path] = stamp, FileState(blake2b(content, digest_size=16).digest(), is_blank)
        except OSError as error:
            return FileState(error=error.errno)
        except ValueError:  # a NUL in the path
            return FileState()
        return self._cache[path][1]
