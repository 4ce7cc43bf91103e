"""Files and variables past a limit are refused, with the limit."""

import pytest

from bcs_sync.cli.upstream.reading import read_object
from bcs_sync.errors import SettingsError
from bcs_sync.settings.loading import load_settings
from bcs_sync.systems.kubernetes.access.kubeconfig import Unusable, context_names

DOTS = "a." * 100_000 + "a"
NESTING = "the limit is 32 levels"


def refusal(file, text, **variables):
    file.write_text(text)
    with pytest.raises(SettingsError) as caught:
        load_settings(file, variables)
    assert len(str(caught.value)) < 20_000
    return str(caught.value)


@pytest.mark.parametrize(
    ("text", "limit"),
    [
        pytest.param(f"shards = 1\n{DOTS} = 1", f"line 2: values are nested too deeply; {NESTING}", id="dotted key"),
        pytest.param(f"[{DOTS}]", NESTING, id="dotted table"),
        pytest.param(f"[[ {DOTS} ]]", NESTING, id="dotted list"),
        pytest.param(f"a = {{ b = 1, {DOTS} = 1 }}", NESTING, id="dotted inline key"),
        pytest.param("\"a\" . 'b' . " * 50_000 + "c = 1", NESTING, id="quoted parts"),
        pytest.param("a = " + "[" * 33 + "]" * 33, NESTING, id="lists"),
        pytest.param("a = " + "[" * 9999, NESTING, id="open lists"),
        pytest.param("a" * 500_000 + " = 1", "the limit is 1,024", id="long key"),
        pytest.param(f'[cmdb]\nuser = "{"a" * 500_000}"', "cmdb.user: it has 500,000 characters", id="long value"),
        pytest.param("clusters = [" + "{}," * 10_001 + "]", "the limit is 10,000", id="clusters"),
        pytest.param("include = [" + '"a*",' * 1001 + "]", "at most 1000", id="patterns"),
        pytest.param('redis_file = "/dev/zero"', "/dev/zero is too long; the limit is 65,536", id="secret"),
        pytest.param("clusters = [" + "1," * 5000 + "]", "and 4,900 more", id="errors"),
    ],
)
def test_a_settings_file(tmp_path, text, limit):
    assert limit in refusal(tmp_path / "s.toml", text)


def test_dots_in_a_value_are_no_nesting(tmp_path):
    (file := tmp_path / "s.toml").write_text(f'[cmdb]\nurl = "http://cmdb"\nuser = "{DOTS[:1001]}"')
    assert load_settings(file, {}).cmdb.user == DOTS[:1001]


def test_included_files_count_together(tmp_path):
    (tmp_path / "0.inc").write_text("#" * 1_000_000)
    for number in range(1, 17):
        (tmp_path / f"{number}.inc").symlink_to("0.inc")
    assert "at most 16 MiB together" in refusal(tmp_path / "s.toml", 'include = "*.inc"')


@pytest.mark.parametrize(
    ("variable", "value", "limit"),
    [
        pytest.param("BCS_SYNC_CMDB" + "__A" * 5000, "1", "the limit is 1,024", id="long name"),
        pytest.param("BCS_SYNC_CLUSTERS__" + "9" * 5000, "1", "the limit is 1,024", id="long number"),
        pytest.param("BCS_SYNC_CMDB" + "__A" * 40, "1", NESTING, id="deep name"),
        pytest.param("BCS_SYNC_CLUSTERS", "[" * 1000 + "]" * 1000, NESTING, id="deep value"),
        pytest.param("BCS_SYNC_CLUSTERS", "[" * 5000, NESTING, id="deeper than the parser goes"),
        pytest.param("BCS_SYNC_CMDB__USER", "a" * 100_000, "the limit is 65,536", id="long value"),
    ],
)
def test_a_variable(tmp_path, variable, value, limit):
    message = refusal(tmp_path / "s.toml", "", **{variable: value})
    assert message.startswith(variable[:30])
    assert limit in message


def test_a_file_of_upstreams(tmp_path):
    (file := tmp_path / "watch.json").write_text('{"a":' * 300 + "1" + "}" * 300)
    with pytest.raises(SettingsError, match=NESTING):
        read_object(file)


def doubling(item):
    return "a0: &a0 {b: c}\n" + "".join(f"a{n + 1}: &a{n + 1} {item.format(f'*a{n}')}\n" for n in range(22))


@pytest.mark.parametrize(
    ("text", "limit"),
    [
        pytest.param("[" * 100_000, NESTING, id="deep JSON"),
        pytest.param('{"a":' * 300 + "1" + "}" * 300, NESTING, id="deep, but valid JSON"),
        pytest.param("a: " + "[" * 100_000, NESTING, id="deep YAML"),
        pytest.param(doubling("[{0}, {0}]"), "the limit is 200,000", id="aliases"),
        pytest.param(doubling("{{<<: [{0}, {0}]}}"), "the limit is 200,000", id="merges"),
        pytest.param("a: &a [*a]", "the limit is 200,000", id="a circle"),
    ],
)
def test_a_kubeconfig(tmp_path, text, limit):
    (file := tmp_path / "kubeconfig").write_text(text)
    with pytest.raises(Unusable, match=limit):
        context_names(file)
