"""The folders that the fleet makes, under the usual umask."""

import os

import pytest

from bcs_sync import private_folder
from bcs_sync.errors import SyncError
from bcs_sync.fleet import liveness
from bcs_sync.settings.whole import Settings


@pytest.fixture(autouse=True)
def usual_umask():
    before = os.umask(0o022)
    yield
    os.umask(before)


def mode(path):
    return path.stat().st_mode & 0o777


def test_every_folder_on_the_way_is_private(tmp_path):
    tmp_path.chmod(0o755)
    private_folder.prepare(Settings(state_dir=tmp_path / "a/b/c").state_dir)
    assert [mode(tmp_path / each) for each in (".", "a", "a/b", "a/b/c")] == [0o755, 0o700, 0o700, 0o700]


def test_a_liveness_folder_within_it_leaves_it_usable(tmp_path):
    settings = Settings(state_dir=tmp_path / "state", liveness_dir=tmp_path / "state/alive")
    liveness.touch(settings.liveness_dir, "watcher")
    assert mode(private_folder.prepare(settings.state_dir)) == 0o700


def test_the_default_folder_is_closed_whatever_it_holds(tmp_path):
    (tmp_path / ".bcs-sync/k8s-watch-BCS-K8S-40001-8081").mkdir(parents=True)
    assert mode(private_folder.prepare(Settings(state_dir=tmp_path / ".bcs-sync").state_dir)) == 0o700


def test_a_folder_that_was_restored_without_its_mode_is_closed(tmp_path):
    (folder := tmp_path / "state").mkdir()
    for name in ("history.db", "history.db-wal", "store.sqlite", "store-url", "roster-more.json", "lock", "redis.conf"):
        (folder / name).touch()
    assert mode(private_folder.prepare(Settings(state_dir=folder).state_dir)) == 0o700


def test_an_open_folder_that_also_has_other_files_is_refused_and_left_open(tmp_path):
    (folder := tmp_path / "shared").mkdir()
    for name in ("history.db", "notes.txt"):
        (folder / name).touch()
    with pytest.raises(SyncError, match="others can read"):
        private_folder.prepare(Settings(state_dir=folder).state_dir)
    assert mode(folder) == 0o755
