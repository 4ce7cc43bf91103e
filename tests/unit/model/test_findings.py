from importlib.resources import files

import pytest
from babel.messages.pofile import read_po

from bcs_sync.errors import SyncError
from bcs_sync.model.findings import (
    CHINESE,
    ENGLISH,
    Finding,
    catalogue,
    dump_text,
    load_text,
    redacted,
    text_of,
    worded,
)

PAUSE = Finding("paused.changes-wait", "C", "cmdb", age=300, count=1)


@pytest.mark.parametrize(("count", "said"), [(0, "0 changes wait;"), (1, "1 change waits;"), (1200, "1,200 changes")])
def test_the_count_picks_the_plural(count, said):
    assert f"paused for 5 min, and {said}" in str(Finding("paused.changes-wait", "C", "cmdb", age=300, count=count))


def test_braces_in_a_value_stay_text():
    assert str(Finding("in-cluster", "C", finding="{cluster} {0}")) == "C: {cluster} {0}"


def test_a_long_list_is_cut():
    assert str(Finding("in-clusters", clusters=list("abcde"), finding="x")) == "a, b, c and 2 more: x"


@pytest.mark.parametrize(
    "text", [Finding("failed-in", places=["配置"], error=PAUSE), "an old sentence", '{"code": 1}', ""]
)
def test_what_is_stored_comes_back_equal(text):
    assert load_text(dump_text(text)) == text


def test_outside_text_cannot_pass_for_a_finding():
    assert isinstance(load_text(dump_text(dump_text(PAUSE))), str)


def test_a_code_of_another_release_shows_its_values():
    assert str(Finding("since-removed", path="/x")) == 'since-removed {"path": "/x"}'


def test_an_error_gives_back_its_finding_or_its_plain_text():
    assert (text_of(SyncError(PAUSE)), str(SyncError(PAUSE)), text_of(SyncError("no"))) == (PAUSE, str(PAUSE), "no")


def test_outside_text_is_redacted_at_any_depth_and_our_own_values_stay():
    def refusal(message):
        said = Finding("at-server", server="hunter2.example.com", error=Finding("tls-failed", message=message))
        return Finding("errors", error=[said, message])

    assert redacted(refusal("bad hunter2"), lambda text: text.replace("hunter2", "*")) == refusal("bad *")


def test_json_has_the_sentences_and_their_findings():
    assert worded({"count": 2, "warnings": ["plain", PAUSE]}) == {
        "count": 2,
        "warnings": ["plain", str(PAUSE)],
        "findings": {"warnings": ["plain", PAUSE.as_json()]},
    }


@pytest.mark.parametrize("language", [ENGLISH, CHINESE])
def test_a_catalogue_is_read_as_babel_reads_it(language):
    with (files("bcs_sync.model") / f"locales/{language}.po").open("rb") as file:
        messages = [each for each in read_po(file, abort_invalid=True) if each.id]
    assert catalogue(language).forms == {
        (each.id[0] if each.pluralizable else each.id): (each.string if each.pluralizable else (each.string,))
        for each in messages
    }
