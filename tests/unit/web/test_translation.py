"""The type checker sees to the page's own sentences. These are the words that the server sends."""

import ast
import re
from pathlib import Path

import bcs_sync
from bcs_sync.audit.entries import ACTIONS

PACKAGE = Path(bcs_sync.__file__).parent


def in_chinese(table):
    text = (PACKAGE / "web/page/static/zh.js").read_text().partition(f"const {table} =")[2].partition("\n};")[0]
    return set(re.findall(r'^  "([^"]+)":', text, re.MULTILINE))


def first_arguments(function):
    text = "".join(file.read_text() for file in (PACKAGE / "report").glob("*.py"))
    found = set(re.findall(rf'\b{function}\(\s*"([^"]+)"', text))
    assert len(found) > 10
    return found


def test_every_cause_of_a_problem_has_a_chinese_name_and_advice():
    assert first_arguments("Problem") - (in_chinese("NAMES") & in_chinese("ADVICE")) == set()


def test_every_reason_of_explain_and_every_action_has_a_chinese_name():
    assert {*first_arguments("Verdict"), *ACTIONS} - in_chinese("NAMES") == set()


def test_the_server_still_says_each_phrase_that_has_a_translation():
    files = [*PACKAGE.rglob("*.py"), *(PACKAGE.parent / "workers").rglob("*.py")]
    nodes = (node for file in files for node in ast.walk(ast.parse(file.read_text())))
    said = "\n".join(node.value for node in nodes if isinstance(node, ast.Constant) and isinstance(node.value, str))
    joints = r"{\w+}|[.,:;`]|since| in "  # where the server may put a sentence together
    pieces = {piece.strip() for phrase in in_chinese("PHRASES") for piece in re.split(joints, phrase)}
    assert len(pieces) > 50
    assert {piece for piece in pieces if piece.count(" ") > 2 and piece not in said} == set()
