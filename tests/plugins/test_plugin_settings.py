"""What settings that use a plugin are told, with many broken plugins installed side by side."""

import json
import subprocess
import sys

import pytest

from tests.plugins.installing import declare, path_with
from tests.support.fleet import environment

ENTRY_POINTS = """
[bcs_sync.targets]
vault = tests.plugins.broken:SOUND
guard = tests.plugins.broken:SOUND
json = tests.plugins.broken:SOUND
database = tests.plugins.broken:SOUND
lost = no_such_module:TARGET
leaving = leaving:TARGET
no_spec = tests.plugins.broken:NO_SPEC
no_table = tests.plugins.broken:NO_TABLE
touchy = tests.plugins.broken:TOUCHY
bad_kinds = tests.plugins.broken:BAD_KINDS
bad_accepts = tests.plugins.broken:BAD_ACCEPTS
bad_agreed = tests.plugins.broken:BAD_AGREED
[bcs_sync.sources]
lost = no_such_module:SOURCE
touchy = tests.plugins.broken:TOUCHY_SOURCE
bad_kinds = tests.plugins.broken:BAD_KINDS_SOURCE
[bcs_sync.settings]
mirror = tests.plugins.mirror:SETTINGS
failing = tests.plugins.mirror:FAILING
restarting = tests.plugins.mirror:RESTARTING
lost = no_such_module:SETTINGS
"""
# One process loads them all, since entry points are read at import.
LOADER = """
import json, pathlib, sys
from bcs_sync.errors import SettingsError
from bcs_sync.fleet.presence import fingerprint
from bcs_sync.settings.loading import load_settings
from bcs_sync.settings.idle import idle_settings
from bcs_sync.settings.loading import require_work

answers = {}
for text in json.load(sys.stdin):
    pathlib.Path("s.toml").write_text(text)
    try:
        settings = require_work(load_settings("s.toml"))
        answers[text] = {"targets": settings.target_names, "fingerprint": fingerprint(settings)}
        answers[text] |= {"idle": list(map(str, idle_settings(settings))), "events": settings.clusters[0].events}
    except SettingsError as error:
        answers[text] = str(error)
print(json.dumps(answers))
"""
MESOS = '[[clusters]]\nid = "C"\nzookeeper = "127.0.0.1"\n'
REFUSED = {
    '[folder]\npaht = "a"': "s.toml: folder: unknown key 'paht'; did you mean path?",
    "[mirror]\npase = 1": "s.toml: mirror: unknown key 'pase'; did you mean pace?",
    f"{MESOS}[mirror]": "s.toml: clusters[0].shelf: the mirror needs it",
    "[folder]": "s.toml: folder.path: this key is required",
    'folder = "a"': "s.toml: folder: expected a table",
    '[foldr]\npath = "a"': "s.toml: unknown key 'foldr', and no plugin of that name is installed; did you mean folder?",
    "[elastic]": "s.toml: unknown key 'elastic', and no plugin of that name is installed",
    "[json]": "the plugin json cannot be used, since bcs-sync has another use for its name",
    "[lost]": "no_such_module:TARGET cannot be imported: ModuleNotFoundError",
    "[leaving]": "leaving:TARGET cannot be imported: SystemExit",
    "[no_spec]": "the plugin no_spec names tests.plugins.broken:NO_SPEC, which is not a TargetSpec",
    "[no_table]": "the plugin no_table is broken: its `settings` is not a subclass of Table",
    "[touchy]\nsize = 1": "touchy: the plugin's validator raised KeyError at broken.py:",
    "[bad_agreed]": "the plugin bad_agreed is broken: its `agreed_keys` name the unknown key 'uri'",
    f"{MESOS}[bad_kinds]": "the plugin bad_kinds is broken: its `kinds` gave no collection of names",
    f"{MESOS}[bad_accepts]": "the plugin bad_accepts is broken: its `accepts` raised RuntimeError at broken.py:",
    'clusters = [{id = "C", source = "consul"}]': "clusters[0].source: 'consul' is unknown; expected one of",
    'clusters = [{id = "C", source = "lost"}]': "no_such_module:SOURCE cannot be imported",
    'clusters = [{id = "C", source = "touchy", sise = 1}]': "clusters[0]: unknown key 'sise'; did you mean size?",
    'clusters = [{id = "C", source = "touchy", size = 1}]': "C: its source's validator raised KeyError",
    'clusters = [{id = "C", source = "bad_kinds"}]': "the plugin bad_kinds is broken: its `kinds` raised RuntimeError",
}
PLAIN, WITH_SECRET, ELSEWHERE = (f"{MESOS}[vault]\n{keys}" for keys in ("", 'token = "a"', 'url = "b"'))
SHELVED = f'{MESOS}shelf = "a"\n'
MIRRORED, FASTER, SOUTHERN = (f"{SHELVED}[mirror]\n{keys}" for keys in ("", "pace = 2", 'region = "south"'))
DATABASE = f"{MESOS}[database]"
KUBERNETES = 'clusters = [{id = "K", source = "kubernetes"}]'


@pytest.fixture(scope="module")
def answers(tmp_path_factory, folder_site):
    declare(site := tmp_path_factory.mktemp("broken"), ENTRY_POINTS)
    (site / "leaving.py").write_text("raise SystemExit(3)")
    texts = json.dumps(
        [*REFUSED, PLAIN, WITH_SECRET, ELSEWHERE, SHELVED, MIRRORED, FASTER, SOUTHERN, KUBERNETES, DATABASE]
    )
    variables = environment(PYTHONPATH=path_with(site, folder_site))
    return json.loads(
        subprocess.check_output([sys.executable, "-c", LOADER], input=texts, text=True, cwd=site, env=variables)
    )


@pytest.mark.parametrize("text", REFUSED, ids=lambda text: " ".join(text.removeprefix(MESOS).split()))
def test_the_error_names_the_plugin_or_the_key_and_no_secret(answers, text):
    assert REFUSED[text] in answers[text]
    assert "hunter2" not in answers[text]


def test_broken_plugins_do_not_harm_settings_that_leave_them_out(answers):
    assert answers[PLAIN]["targets"] == ["vault"]


def test_roles_must_agree_on_a_plugins_keys_but_not_on_its_secrets(answers):
    assert answers[PLAIN]["fingerprint"] == answers[WITH_SECRET]["fingerprint"] != answers[ELSEWHERE]["fingerprint"]


def test_roles_must_agree_only_on_the_keys_that_a_plugin_marks(answers):
    assert answers[MIRRORED]["fingerprint"] == answers[FASTER]["fingerprint"] != answers[SOUTHERN]["fingerprint"]


def test_a_plugin_names_its_idle_settings(answers):
    idle = set(answers[SHELVED]["idle"]) - set(answers[MIRRORED]["idle"])
    assert idle == {"clusters[0].shelf has no effect: there is no [mirror] table"}


def test_plugins_whose_settings_are_broken_are_named_and_stop_nothing(answers):
    lost, restarting, failing = answers[MIRRORED]["idle"]
    assert "no_such_module:SETTINGS" in lost
    assert "restarting" in restarting
    assert ("failing" in failing, "hunter2" in failing) == (True, False)


def test_a_plugins_keys_of_a_cluster_hide_no_built_in_default(answers):
    assert answers[KUBERNETES]["events"] is True


def test_a_target_may_be_named_as_a_property_of_the_settings_is(answers):
    assert answers[DATABASE]["targets"] == ["database"]
