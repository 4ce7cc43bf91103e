"""examples/folder, without a fleet."""

import ast
import json
import runpy
import stat
import sys

import pytest

from bcs_sync.api import Cluster, Setup, TargetError, make_key
from bcs_sync.testing import TargetContract
from tests.support import ROOT

CODE = ROOT / "examples/folder/bcs_sync_folder/__init__.py"
SPEC = runpy.run_path(str(CODE))["TARGET"]


def folder_at(path, cluster_id="C"):
    return SPEC.open(Setup(SPEC.settings(path=path), Cluster(id=cluster_id), {"Note"}))


class TestFolder(TargetContract):
    @pytest.fixture(autouse=True)
    def _empty_folder(self, tmp_path):
        self.path = tmp_path

    def open(self, cluster_id):
        return folder_at(self.path / "objects", cluster_id)

    def open_unreachable(self, cluster_id):
        (self.path / "a-file").touch()
        return folder_at(self.path / "a-file", cluster_id)

    def sample(self, cluster_id, name, version):
        return make_key("Note", "shop", name), json.dumps({"version": version}).encode()


def put(target, key, content=b"{}"):
    target.put(target.convert(key, content, b""), probably_exists=False)


def files_in(path):
    return {each for each in path.rglob("*") if each.is_file()}


def test_it_is_short_and_imports_only_the_api_and_the_standard_library():
    nodes = list(ast.walk(ast.parse(CODE.read_text())))
    imported = [each.name for node in nodes if isinstance(node, ast.Import) for each in node.names]
    imported += [
        f"{node.module}.{each.name}" for node in nodes if isinstance(node, ast.ImportFrom) for each in node.names
    ]
    assert {each for each in imported if each.partition(".")[0] not in sys.stdlib_module_names} == {"bcs_sync.api"}
    assert len(CODE.read_text().splitlines()) < 100


def test_no_part_of_a_key_leaves_the_clusters_folder_or_meets_another_key(tmp_path):
    odd = ("", "_", ".", "..", "../..", "/", "\\", "\0", "\n", "A", "a", "名" * 300, "名" * 301)
    keys = {make_key(*parts) for each in odd for parts in ((each, each, each), ("Note", each, "a"), ("Note", "", each))}
    target = folder_at(tmp_path / "deep/below/objects")
    for key in keys:
        put(target, key)
    assert {each.address for each in target.records()} == keys
    assert len({str(each).lower() for each in files_in(tmp_path / "deep/below/objects/C")}) == len(keys)
    assert len(files_in(tmp_path)) == len(keys)


def test_a_file_that_someone_else_made_is_neither_listed_nor_deleted(tmp_path):
    put(target := folder_at(tmp_path), key := make_key("Note", "shop", "web"))
    [ours] = files_in(tmp_path)
    foreign = {"web.json": b"{}", f"copy-{ours.name}": ours.read_bytes(), f"x.{'0' * 24}.json": b"\xff"}
    foreign[f"y.{'0' * 24}.json"] = b'{"key": "no key", "object": {}}'
    for name, content in foreign.items():
        ours.with_name(name).write_bytes(content)
    assert [each.address for each in target.records()] == [key]
    target.delete(key)
    assert {each.name for each in files_in(tmp_path)} == foreign.keys()


def test_a_write_that_fails_halfway_leaves_the_old_file_and_no_other(tmp_path, monkeypatch):
    def fill_the_disk(value, stream, **_):
        stream.write("{")
        raise OSError(28, "No space left on device")

    put(target := folder_at(tmp_path), key := make_key("Note", "shop", "web"), b"[1]")
    monkeypatch.setattr(json, "dump", fill_the_disk)
    with pytest.raises(TargetError, match="No space left"):
        put(target, key, b"[2]")
    assert [json.loads(each.read_text())["object"] for each in files_in(tmp_path)] == [[1]]


def test_only_its_owner_can_read_a_file(tmp_path):
    put(folder_at(tmp_path), make_key("Secret", "shop", "web"))
    assert [stat.S_IMODE(each.stat().st_mode) for each in files_in(tmp_path)] == [0o600]
