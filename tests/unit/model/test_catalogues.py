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
from bcs_sync.audit.entries import ACTIONS, COMMAND
from bcs_sync.model.findings import CHINESE, ENGLISH, catalogue
from bcs_sync.systems.decoding import _TYPE_NAMES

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
    texts = [text for file in files if re.search(r"Finding\(|action|Reloader\(|not_found\(", text := file.read_text())]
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
    for script in (ROOT / "bcs_sync/ledger").glob("*.lua"):
        for code, values in re.findall(r"'(fenced-[\w-]+)'(?:, \{(.*?)\})?", script.read_text()):
            given[code].append(set(re.findall(r"(\w+) =", values)))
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


def words_in(node):
    """The fixed words that an expression may give."""
    match node:
        case ast.Constant(str(word)):
            return {word}
        case ast.IfExp(_, one, other):
            return words_in(one) | words_in(other)
        case ast.BoolOp(_, choices):
            return {word for each in choices for word in words_in(each)}
    return set()


def words_for(name, nodes, takers=()):
    """Those that a keyword or a variable of this name is given, and the first argument of the `takers`."""
    given = []
    for node in nodes:
        match node:
            case ast.keyword(key, value) | ast.Assign([ast.Name(key)], value) if key == name:
                given.append(value)
            case ast.Call(ast.Name(taker) | ast.Attribute(_, taker), [first, *_]) if taker in takers:
                given.append(first)
    return {word for each in given for word in words_in(each)}


def test_every_word_that_a_sentence_looks_up_exists_in_chinese(nodes):
    def at_the_finding(name):
        given = [
            each for call in calls(nodes, "Finding") if name in looked_up[call.args[0].value] for each in call.keywords
        ]
        return words_for(name, given)

    looked_up = defaultdict(set)
    for code, [form] in IN_CHINESE.items():
        looked_up[code] = {name for _, name, its, _ in Formatter().parse(form) if its == "word"}
    words = {name: at_the_finding(name) for name in ("name", "now", "owner")}
    words |= {name: words_for(name, nodes) - {""} for name in ("change", "where")}
    words |= {name: {*_TYPE_NAMES.values()} for name in ("expected", "found")}
    of_targets = ast.walk(ast.parse((ROOT / "bcs_sync/fleet/targets.py").read_text()))
    words |= {
        "action": {"create", "update", "delete"},
        "doing": words_for("doing", of_targets, takers=("_ask", "_as_target_error")),
        "means": words_for("means", nodes, takers=("local_caller", "Reloader")) | {COMMAND},
        "what": {"namespace", "name"},
    }
    assert words.keys() == set().union(*looked_up.values()), "say here where a new value's words come from"
    assert all(words.values())
    assert set().union(*words.values()) - IN_CHINESE.keys() == set()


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
