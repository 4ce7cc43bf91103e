"""The files that settings were read from, and whether they still hold the same."""

import os
import stat
from glob import glob
from hashlib import blake2b
from pathlib import Path
from typing import NamedTuple

from bcs_sync.api.table import with_home

MAX_FILE_BYTES = 1 << 20


class Content(NamedTuple):
    digest: bytes = b""
    is_blank: bool = False
    error: int | None = None


def matches(folder: Path, pattern: str) -> list[str]:
    """By name. Hidden files are left out: editors keep their drafts in them, and Kubernetes its versions."""
    return sorted(glob(str(with_home(pattern)), root_dir=folder))  # noqa: PTH207


class Inputs:
    """Paths are never resolved, since a symbolic link in one may be swapped at any time."""

    def __init__(self) -> None:
        self.files: dict[str, Content] = {}  # as they were just before they were read
        self._patterns: dict[tuple[Path, str], list[str]] = {}
        self._cache: dict[str, tuple[tuple[int, ...], Content]] = {}

    def note_file(self, path: Path) -> None:
        self.files.setdefault(str(path), self._content(str(path)))

    def note_pattern(self, folder: Path, pattern: str, names: list[str]) -> None:
        self._patterns[folder, pattern] = names

    def as_read(self) -> object:
        return self.files, self._patterns

    def as_now(self) -> object:
        """Equal to `as_read` unless something has changed. A file is read only if its times have moved."""
        files = {path: self._content(path) for path in self.files}
        patterns = {each: matches(*each) for each in self._patterns}
        if patterns != self._patterns:  # a new file may still be growing
            found = (str(folder / name) for (folder, _), names in patterns.items() for name in names)
            files |= {path: self._content(path) for path in found}
        return files, patterns

    def emptied_since(self, earlier: "Inputs") -> str | None:
        """A shell empties a file at once, however long the program takes that is to fill it."""
        for path, content in self.files.items():
            if content.is_blank and not earlier.files.get(path, content).is_blank:
                return path
        return None

    def _content(self, path: str) -> Content:
        try:
            facts = os.stat(path)  # noqa: PTH116
            if not stat.S_ISREG(facts.st_mode):
                return Content()  # a pipe can be read only once
            stamp = (facts.st_dev, facts.st_ino, facts.st_size, facts.st_mtime_ns, facts.st_ctime_ns)
            if path not in self._cache or self._cache[path][0] != stamp:
                with Path(path).open("rb") as stream:
                    content = stream.read(MAX_FILE_BYTES + 1)
                is_blank = not content.removeprefix(b"\xef\xbb\xbf").strip()
                self._cache[path] = stamp, Content(blake2b(content, digest_size=16).digest(), is_blank)
        except OSError as error:
            return Content(error=error.errno)
        except ValueError:  # a NUL in the path
            return Content()
        return self._cache[path][1]
