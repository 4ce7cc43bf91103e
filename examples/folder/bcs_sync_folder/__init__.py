"""The target [folder], which keeps each object in a JSON file."""

import json
import os
import re
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from bcs_sync import api


class Folder(api.Table):
    path: api.LocalPath


class FolderTarget(api.SimpleTarget):
    def __init__(self, setup: api.Setup[Folder]) -> None:
        self._root = setup.settings.path / setup.cluster.id

    def convert(self, key: api.Key, content: bytes, context: bytes) -> api.Record:
        with suppress(ValueError):
            if (body := json.loads(content)) is not None:
                return _record(key, body)
        raise api.Unconvertible("it holds no JSON")

    def records(self) -> Iterator[api.Record]:
        self.probe()
        with _as_target_error():
            for folder, _, names in os.walk(self._root, onerror=_raise_unless_gone):
                files = (Path(folder, name) for name in names if re.search(r"\.[0-9a-f]{24}\.json$", name))
                yield from filter(None, map(self._record_in, files))

    def put(self, record: api.Record, *, probably_exists: bool) -> None:
        file = self._file(record.address)
        with _as_target_error():
            file.parent.mkdir(parents=True, exist_ok=True)
            # A reader sees the old file or the new one, and never half of one.
            handle, draft = tempfile.mkstemp(dir=file.parent, prefix=".")
            try:
                with os.fdopen(handle, "w") as stream:
                    json.dump({"key": record.address, "object": record.body}, stream, indent=2)
                Path(draft).replace(file)
            finally:
                Path(draft).unlink(missing_ok=True)

    def delete(self, address: api.Key) -> None:
        with _as_target_error():
            self._file(address).unlink(missing_ok=True)

    def probe(self) -> None:
        with _as_target_error():
            nearest = next(each for each in (self._root, *self._root.parents) if each.exists())
        if not (nearest.is_dir() and os.access(nearest, os.R_OK | os.W_OK | os.X_OK)):
            raise api.TargetError(f"{nearest} is not a folder that can be read and written")

    def _file(self, key: api.Key) -> Path:
        """Names that look alike in a path differ by the digest."""
        parts = (re.sub(r"^\.|[^A-Za-z0-9._-]", "_", part)[:100] or "_" for part in api.split_key(key))
        return self._root / f"{'/'.join(parts)}.{api.digest_of(key.encode())}.json"

    def _record_in(self, file: Path) -> api.Record | None:
        """None for a file that has just gone, or that is someone else's."""
        with suppress(FileNotFoundError, ValueError, RecursionError):
            match json.loads(file.read_bytes()):
                case {"key": str(key), "object": body} if self._file(api.Key(key)) == file:
                    return _record(api.Key(key), body)
        return None


def _record(key: api.Key, body: Any) -> api.Record:
    return api.Record(key, body, api.digest_of(json.dumps(body, sort_keys=True).encode()))


def _raise_unless_gone(error: OSError) -> None:
    if not isinstance(error, FileNotFoundError):
        raise error


@contextmanager
def _as_target_error() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise api.TargetError(f"the folder cannot be used: {error}") from None


TARGET = api.TargetSpec(settings=Folder, open=FolderTarget)
