"""docs/configuration.md lists the settings that the models have, with their defaults."""

import re
import tomllib
from pathlib import Path
from typing import get_args

import pytest

from bcs_sync.api.table import Table
from bcs_sync.api.values import Address
from bcs_sync.settings.clusters import ConfiguredCluster
from bcs_sync.settings.plugins import model_of_table, table_names
from bcs_sync.settings.whole import Settings
from tests.support import ROOT

PAGE = (ROOT / "docs/configuration.md").read_text()
SECTIONS = dict(re.findall(r"^#+ ([^\n]+)\n(.*?)(?=^#|\Z)", PAGE, flags=re.MULTILINE | re.DOTALL))

# The model's value is only a placeholder, since the default follows from other keys.
IMPLIED = {"source", "events"}


def tables_in(annotation):
    if isinstance(annotation, type) and issubclass(annotation, Table):
        return [annotation]
    return [table for each in get_args(annotation) for table in tables_in(each)]


def places(model, place=""):
    yield place, model
    for key, field in model.model_fields.items():
        for table in tables_in(field.annotation):
            yield from places(table, f"{place}.{key}".lstrip("."))


MODELS = {"": Settings, "clusters": ConfiguredCluster, **{name: model_of_table(name) for name in table_names()}}
PLACES = {place: table for name, model in MODELS.items() for place, table in places(model, name)}
HEADINGS = {heading.strip("`[]"): heading for heading in SECTIONS if heading.startswith("`[")}
HEADINGS |= {"": "Top level", "redis_tls": "TLS"}
DESCRIBED = [place for place in PLACES if place in HEADINGS]

each_table = pytest.mark.parametrize("place", DESCRIBED, ids=HEADINGS.get)


def rows(place):
    """Each key with the text of its default."""
    tables = re.findall(r"^\| Key \| Default \| Meaning \|\n.+\n((?:\|.+\n)+)", SECTIONS[HEADINGS[place]], re.MULTILINE)
    cells = [line.split("|")[1:3] for line in "".join(tables).splitlines()]
    return [(key, default.strip()) for keys, default in cells for key in re.findall(r"`(\w+)`", keys)]


def has_own_section(place, key):
    return f"{place}.{key}".lstrip(".") in HEADINGS and key != "redis_tls"


def stated(text):
    """A value in backticks, "required", or None for words that say what happens without a value."""
    if literal := re.fullmatch(r"`([^`]+)`", text):
        return tomllib.loads(f"value = {literal[1]}")["value"]
    return text if text == "required" else None


def default_of(key, field):
    if field.is_required():
        return "required"
    if key in IMPLIED or field.default in (None, "", [], {}):
        return None
    return str(field.default) if isinstance(field.default, Address | Path) else field.default


def test_every_model_has_a_section():
    assert {PLACES[place] for place in DESCRIBED} == set(PLACES.values())


@each_table
def test_a_section_has_each_key_of_its_model_once_and_no_other(place):
    keys = [key for key in PLACES[place].model_fields if not has_own_section(place, key)]
    assert sorted(key for key, _ in rows(place)) == sorted(keys)


@each_table
def test_a_section_gives_the_defaults_of_its_model(place):
    fields = PLACES[place].model_fields
    given = {key: stated(text) for key, text in rows(place)}
    assert given == {key: default_of(key, fields[key]) for key in given}


def test_every_secret_is_named_with_its_file():
    keys = {f"{key}_file" for model in PLACES.values() for key in model.secret_keys}
    assert set(re.findall(r"`(\w+_file)`", SECTIONS["Secrets"])) == keys


def test_no_cell_is_empty():
    assert re.findall(r"^.*\| *\|.*$", PAGE, flags=re.MULTILINE) == []
