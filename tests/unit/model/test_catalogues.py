"""The catalogues have just the sentences that the source and the console's page need."""

import ast
import io
import re
from collections import defaultdict
from pathlib import Path
from string import Formatter

import pytest
from babel.messages.extract import extract

import bcs_sync
from bcs_sync.audit.entries import ACTIONS
from bcs_sync.model.findings import CHINESE, ENGLISH, catalogue

ROOT = Path(bcs_sync.__file__).parent.parent
IN_ENGLISH, IN_CHINESE = catalogue(ENGLISH).forms, catalogue(CHINESE).forms
PLACES = {"cluster", "target"}
# What static/words.js can format.
PAGE_FORMATS = re.compile(r"|,|;|g|\.0f|duration|word|first\d+")


def fields(*forms):
    return {name for form in forms for _, name, _, _ in Formatter().parse(form) if name is not None}


@pytest.fixture(scope="module")
def nodes():
    files = [file for folder in ("bcs_sync", "watcher", "workers") for file in (ROOT / folder).rglob("*.py")]
    texts = [text for file in files if "Finding(" in (text := file.read_text()) or "action" in text]
    return [node for text in texts for node in ast.walk(ast.parse(text))]


def calls(nodes, name):
    found = [node for node in nodes if isinstance(node, ast.Call) and getattr(node.func, "id", "") == name]
    return [call for call in found if isinstance(call.args[0], ast.Constant)]


@pytest.fixture(scope="module")
def made(nodes):
    """By code, the names that each place gives."""
    given = defaultdict(list)
    for call in calls(nodes, "Finding"):
        places = {name for name, each in zip(("cluster", "target"), call.args[1:], strict=False) if not is_none(each)}
        places |= PLACES if any(isinstance(each, ast.Starred) for each in call.args) else set()
        given[call.args[0].value].append(places | {each.arg for each in call.keywords})
    assert len(given) > 100
    return dict(given)


def is_none(node):
    return isinstance(node, ast.Constant) and node.value is None


@pytest.fixture(scope="module")
def on_the_page():
    found = set()
    for file in (ROOT / "bcs_sync/web/page/static").glob("*.js"):
        messages = extract("javascript", io.BytesIO(file.read_bytes()), dict.fromkeys(("t", "plural", "named")))
        found |= {text for _, text, _, _ in messages} | set(re.findall(r'\$\{t\("([^"]+)"', file.read_text()))
    assert len(found) > 100
    return found


def test_english_has_just_the_codes_that_are_made_and_their_causes(made):
    assert IN_ENGLISH.keys() == made.keys() | {code.partition(".")[0] for code in made}


def test_each_sentence_uses_just_the_values_that_its_finding_is_given(made):
    wrong = []
    for code, places in made.items():
        forms = IN_ENGLISH.get(code, ())
        used = fields(*forms) | ({"count"} if len(forms) > 1 else set())
        wrong += [(code, given, used) for given in places if not used <= given <= used | PLACES]
    assert wrong == []


def test_every_sentence_exists_in_chinese(on_the_page):
    assert {name for name in {*IN_ENGLISH, *on_the_page} if not IN_CHINESE.get(name, [""])[0]} == set()


def test_every_reason_of_explain_and_every_action_exists_in_chinese(nodes):
    reasons = {call.args[0].value for call in calls(nodes, "Verdict")}
    assert len(reasons) > 10
    assert {*reasons, *ACTIONS} - IN_CHINESE.keys() == set()


def test_chinese_has_nothing_that_is_never_said(nodes, on_the_page):
    """Beside sentences it has fixed words, such as a target's states."""
    words = {node.value for node in nodes if isinstance(node, ast.Constant)}
    scripts = "".join(file.read_text() for file in (ROOT / "bcs_sync/web/page/static").glob("*.js"))
    assert {
        name for name in IN_CHINESE.keys() - {*IN_ENGLISH, *on_the_page, *words} if f'"{name}"' not in scripts
    } == set()


def test_a_translation_has_the_values_of_the_english(on_the_page):
    english = {text: (text,) for text in on_the_page} | dict(IN_ENGLISH)
    both = {name: (fields(*forms), fields(*IN_CHINESE[name])) for name, forms in english.items() if name in IN_CHINESE}
    assert {name for name, (theirs, ours) in both.items() if not theirs - PLACES <= ours <= theirs} == set()


def test_the_page_can_format_every_chinese_value():
    parts = [(name, part) for name, [form] in IN_CHINESE.items() for part in Formatter().parse(form)]
    assert {
        name for name, (text, _, its, bang) in parts if bang or not PAGE_FORMATS.fullmatch(its or "") or "{" in text
    } == set()
