import json
from pathlib import Path

FOLDER = Path(__file__).parent.parent / "golden"
WATCH_CASES = sorted(path.stem for path in (FOLDER / "watch").glob("*.json"))


def load(name):
    return json.loads((FOLDER / f"{name}.json").read_text())


def without(value, *names):
    """The value with these keys removed at any depth."""
    if isinstance(value, dict):
        return {key: without(item, *names) for key, item in value.items() if key not in names}
    return [without(item, *names) for item in value] if isinstance(value, list) else value


def with_sorted_backends(value):
    """Upstream writes them in any order."""
    if isinstance(value, list):
        return [with_sorted_backends(item) for item in value]
    if not isinstance(value, dict):
        return value
    if value.get("backends"):
        value = value | {"backends": sorted(value["backends"], key=lambda each: (each["targetIP"], each["targetPort"]))}
    return {key: with_sorted_backends(item) for key, item in value.items()}
