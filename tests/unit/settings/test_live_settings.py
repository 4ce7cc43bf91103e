import logging

import pytest
import trustme

from bcs_sync.settings.last_good import last_good_settings, leave_last_good
from bcs_sync.settings.live import LiveSettings

TOP = 'redis = "redis://r"\ninclude = ["conf.d/*.toml"]\n'
STORAGE = '[storage]\nurls = ["http://storage"]\n'
CMDB = '[cmdb]\nurl = "http://cmdb"\n'


def cluster(name):
    return f'[[clusters]]\nid = "{name}"\nsource = "kubernetes"\n'


class Role:
    """Its clock moves only when it looks."""

    def __init__(self, folder):
        self.folder, self.now = folder, 0
        self.environ = {"BCS_SYNC_CONFIG": str(folder / "s.toml")}
        (folder / "conf.d").mkdir()

    def write(self, name, text):
        (self.folder / name).write_text(text)

    def start(self, text=TOP + STORAGE):
        self.write("s.toml", text)
        self.write("conf.d/a.toml", cluster("a"))
        self.live = LiveSettings(self.environ, lambda: self.now)
        return self.live

    def look(self, times=3):
        for _ in range(times):
            self.now += 1
            self.live.refresh()
        return [each.id for each in self.live.current.clusters]


@pytest.fixture
def role(tmp_path):
    return Role(tmp_path)


def test_new_and_removed_files_are_noticed(role):
    role.start()
    role.write("conf.d/b.toml", cluster("b"))
    assert role.look() == ["a", "b"]
    (role.folder / "conf.d/a.toml").unlink()
    assert role.look() == ["b"]


def test_a_file_that_is_written_again_unchanged_changes_nothing(role):
    before = role.start().current
    role.write("s.toml", TOP + STORAGE)
    role.look(1)
    assert not role.live.has_pending_change
    role.live.refresh(at_once=True)
    assert role.live.current is before


def test_a_file_that_is_still_growing_is_not_taken_up(role):
    role.start()
    text = ""
    for line in (cluster("b"), "biz_id = 3\n", "cloud_id = 0\n", "dry_run = true\n"):
        role.write("conf.d/b.toml", text := text + line)
        assert role.look(2) == ["a"]
    assert (role.look(1), role.live.current.clusters[1].dry_run) == (["a", "b"], True)


@pytest.mark.parametrize("name", ["s.toml", "conf.d/a.toml", "token"])
def test_an_emptied_file_is_refused(role, name):
    role.write("token", "word")
    before = role.start(TOP + STORAGE + 'token_file = "token"').current
    role.write(name, "\n")
    role.look()
    assert role.live.current is before
    assert f"{name} has been emptied" in str(role.live.error)


def test_each_error_in_a_file_stays_a_finding(role):
    role.start()
    role.write("s.toml", TOP + STORAGE + "url = 1")
    role.look()
    [error] = role.live.error.values["error"]
    assert (error.code, error.values["error"].code) == ("settings-error", "unknown-key")


def test_a_file_that_was_never_named_is_missed_when_it_goes(role, monkeypatch):
    monkeypatch.chdir(role.folder)
    role.write("bcs-sync.toml", TOP + STORAGE)
    role.environ = {"BCS_SYNC_INCLUDE": "conf.d/*.toml"}
    role.start()
    (role.folder / "bcs-sync.toml").unlink()
    role.look()
    assert str(role.live.error) == "bcs-sync.toml: No such file or directory"


def test_an_error_is_logged_once_and_ends_when_a_missing_secret_arrives(role, caplog):
    role.start()
    role.write("s.toml", TOP + STORAGE + 'token_file = "token"')
    role.look(9)
    role.live.refresh(at_once=True)
    assert [each.levelno for each in caplog.records if "token_file: cannot read" in each.message] == [logging.ERROR]
    role.write("token", "word")
    role.look()
    assert (role.live.error, role.live.current.storage.token.get_secret_value()) == ("", "word")


@pytest.mark.parametrize(
    ("text", "names"),
    [
        (TOP.replace("//r", "//:password@r") + STORAGE, ["redis"]),
        (
            "shards = 3\nstate_dir = 'other'\ntimezone = 'Asia/Shanghai'\n" + TOP + STORAGE,
            ["shards", "timezone", "state_dir"],
        ),
        (TOP + STORAGE.replace("//storage", "//other") + "token = 'of-the-other'", ["storage.urls", "storage.token"]),
        (TOP, ["storage"]),
        ('ledger = "redis://new"\nformer_ledger = "redis://old"\n' + TOP + STORAGE, ["ledger", "former_ledger"]),
    ],
)
def test_a_key_that_needs_a_restart_keeps_its_value(role, text, names):
    before = role.start().current
    role.write("s.toml", text)
    role.look()
    assert (role.live.current, role.live.needs_restart) == (before, names)


def test_cmdbs_api_stays_while_other_changes_are_taken_up(role):
    role.start(TOP + STORAGE + CMDB)
    role.write("s.toml", TOP + STORAGE + "concurrency = 3\nmax_writes_per_second = 5\n" + CMDB + 'api = "pods"')
    role.look()
    settings = role.live.current
    assert (settings.cmdb.api, settings.storage.concurrency, role.live.needs_restart) == ("kube", 3, ["cmdb.api"])


@pytest.mark.parametrize(("name", "names"), [("flower", ["flower.listen"]), ("watcher", [])])
def test_only_the_role_that_listens_must_restart_for_its_address(role, name, names):
    role.start().role = name
    role.write("s.toml", TOP + STORAGE + "[flower]\nlisten = 5556")
    role.look(4)
    assert role.live.needs_restart == names


def test_a_replaced_certificate_makes_another_table(role):
    role.write("ca", trustme.CA().cert_pem.bytes().decode())
    before = role.start(TOP + STORAGE + 'tls.ca_file = "ca"').current
    role.write("ca", trustme.CA().cert_pem.bytes().decode())
    role.look()
    assert (role.live.current.storage == before.storage, role.live.needs_restart) == (False, [])


def leave(role, text):
    live = role.start(text)
    leave_last_good(live.current, live.good_inputs, role.environ)
    return live.current


@pytest.mark.parametrize(
    ("name", "text"),
    [("s.toml", "shards = \n"), ("s.toml", "shrads = 3"), ("s.toml", ""), ("conf.d/a.toml", "[[clusters")],
)
def test_the_last_good_settings_outlast_a_broken_file(role, name, text):
    running = leave(role, TOP + STORAGE + cluster("own"))
    role.write(name, text)
    assert last_good_settings(role.environ) == running


def test_they_are_found_in_a_state_dir_that_only_the_broken_file_names(role):
    running = leave(role, text := 'State-Dir = "elsewhere"  # on its own disk\r\n' + TOP + STORAGE)
    role.write("s.toml", text + "[[clusters")
    assert last_good_settings(role.environ) == running


def test_they_still_tell_where_the_fleet_is_when_a_secrets_file_has_gone(role):
    role.write("token", "marker")
    running = leave(role, TOP + STORAGE + 'token_file = "token"')
    (role.folder / "token").unlink()
    assert last_good_settings(role.environ).redis == running.redis


def test_they_are_private_and_copy_no_secret_from_a_file_or_a_variable(role):
    role.write("token", "marker")
    role.environ["BCS_SYNC_FLOWER__BASIC_AUTH"] = "admin:marker"
    [file] = leave(role, TOP + STORAGE + 'token_file = "token"').state_dir.iterdir()
    assert (file.parent.stat().st_mode & 0o777, file.stat().st_mode & 0o777) == (0o700, 0o600)
    assert ("token_file" in file.read_text(), "marker" in file.read_text()) == (True, False)


def test_without_them_the_environment_alone_tells_where_the_fleet_is(role):
    role.write("s.toml", "[[clusters")
    settings = last_good_settings(role.environ | {"BCS_SYNC_LIVENESS_DIR": "alive", "BCS_SYNC_CMDB__USER": "sync"})
    assert settings.liveness_dir == role.folder / "alive"


def test_files_that_come_and_go_without_end_hold_up_no_others(role):
    role.start().role = "watcher"
    for second in range(30):
        role.write(f"conf.d/{second}.toml", cluster(f"c{second}"))
        (role.folder / f"conf.d/{second - 15}.toml").unlink(missing_ok=True)
        taken = set(role.look(1))
        assert taken >= {f"c{each}" for each in range(max(second - 14, 0), second - 7)}
        assert taken.isdisjoint(f"c{each}" for each in (second, second - 1, second - 23))
    assert len(role.look(4)) == 16


def test_a_file_that_is_rewritten_slowly_is_never_taken_up_in_part(role):
    before = role.start().current
    for second in range(30):
        role.write("conf.d/a.toml", "".join(cluster(f"c{each}") for each in range(second + 1)))
        role.look(1)
    assert role.live.current is before
