"""The file of logins, and `add-login`, which writes it."""

import io

import bcrypt
import pytest

from bcs_sync.cli.logins import add_login
from bcs_sync.errors import SyncError
from bcs_sync.settings.logins import read_logins
from bcs_sync.settings.whole import Settings
from workers.runtime.flower_logins import logins

BY_HTPASSWD = "$2y$05$hJOrwsLEQIoCajn.9e0z7.jv3L7rvMtin1paYHyZe0GY5cwI4Q2g."  # of "crème"


@pytest.fixture
def file(tmp_path):
    return tmp_path / "logins"


@pytest.fixture
def add(file, monkeypatch):
    salt = bcrypt.gensalt(4)
    monkeypatch.setattr(bcrypt, "gensalt", lambda: salt)

    def add(name, typed, may_act=None):
        monkeypatch.setattr("sys.stdin", io.StringIO(typed))
        add_login(file, name, may_act=may_act)

    return add


def rights(file):
    return {name: each.right for name, each in read_logins(file).items()}


def test_a_file_as_windows_saves_it_is_read(file):
    file.write_text(f"\ufeff# ops\r\nana:{BY_HTPASSWD}:act\r\n\r\n 李 : {BY_HTPASSWD} : Look ")
    assert rights(file) == {"ana": "act", "李": "look"}


def test_a_line_whose_right_htpasswd_has_dropped_can_only_look(file):
    file.write_text(f"li:{BY_HTPASSWD}\n")
    assert rights(file) == {"li": "look"}


@pytest.mark.parametrize(
    "line",
    [
        "marker",
        "li:marker",
        "li:$apr1$marker$0123456789012345678901",
        f"li:{BY_HTPASSWD[:-1]}",
        f"li:{BY_HTPASSWD}:marker",
        f"li:{BY_HTPASSWD}:act:look",
        f"ana:{BY_HTPASSWD}:look",
        f":{BY_HTPASSWD}",
    ],
)
def test_a_wrong_line_is_named_and_not_quoted(file, line):
    file.write_text(f"ana:{BY_HTPASSWD}\n{line}\n")
    with pytest.raises(SyncError, match="logins: line 2: ") as refusal:
        read_logins(file)
    assert not any(each in str(refusal.value) for each in ("marker", "$"))


def test_a_file_that_names_nobody_is_refused(file):
    file.write_text("# nobody\n")
    with pytest.raises(SyncError, match="names nobody"):
        read_logins(file)


def test_the_first_login_makes_a_private_file(file, add):
    add("ana", "密码 \r\n")
    assert bcrypt.checkpw("密码 ".encode(), read_logins(file)["ana"].hashed.encode())
    assert (rights(file), file.stat().st_mode & 0o777) == ({"ana": "act"}, 0o600)


def test_a_new_password_keeps_the_right_and_the_other_lines(file, add):
    file.write_text(f"# ops\nli:{BY_HTPASSWD}:look\nana:{BY_HTPASSWD}")
    add("li", "new\n")
    hashed = read_logins(file)["li"].hashed
    assert bcrypt.checkpw(b"new", hashed.encode())
    assert file.read_text() == f"# ops\nli:{hashed}:look\nana:{BY_HTPASSWD}\n"


@pytest.mark.parametrize(("name", "typed"), [("a:b", "x"), ("#a", "x"), ("a\nb", "x"), ("a", "\n"), ("a", "密" * 25)])
def test_a_login_that_could_not_be_used_is_not_added(file, add, name, typed):
    with pytest.raises(SyncError):
        add(name, typed)
    assert not file.exists()


def test_the_file_turns_the_generated_login_off(file, tmp_path):
    [generated] = logins(Settings(state_dir=tmp_path / "state"))
    [unknown] = logins(Settings(state_dir=tmp_path / "state", flower={"logins_file": file}))
    assert unknown != generated == (tmp_path / "state/flower-login").read_text().strip()
