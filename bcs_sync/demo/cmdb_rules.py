"""What CMDB accepts in a pod record, and its error codes."""

import re
from datetime import datetime
from typing import Any

Pod = dict[str, Any]

MESSAGES = {
    1118401: "Failed to obtain module parameters",
    1118403: "Illegal update conditions",
    1199006: "'%s' data parameter verification does not pass",
    1199007: "'%s' must be a string type",
    1199008: "'%s' cannot be omitted",
    1199010: "'%s' unassigned",
    1199014: "duplicated instances exist, fields [%s] duplicated",
    1199015: "Data out of bounds",
    1199016: "'%s' Field regular check failed",
    1199019: "No relevant data found",
    1199027: "'%s' authorization information query failed",
    1199998: "Unknown or unrecognized error",
    1199999: "'container' Internal Server Error",
}

_NUMBERS = ("bk_biz_id", "bk_module_id", "bk_cloud_id")
_REQUIRED = tuple(f"bk_pod_{x}" for x in ("name", "namespace", "cluster", "uuid", "workloadtype", "workloadname"))
_SHORT = _REQUIRED + tuple(f"bk_pod_{x}" for x in ("clustertype", "networkmode", "networktype", "status"))
_PAIRS = ("bk_pod_labels", "bk_pod_annotations")
_LONG = (*_PAIRS, "bk_pod_containers", "bk_pod_volumes")
_ADDRESSES = ("bk_host_innerip", "bk_pod_ip")
_TIMES = ("bk_pod_create_time", "bk_pod_start_time")

_OCTET = r"(25[0-5]|2[0-4]\d|1?\d?\d)"
_STRING = r'"(?:[^"\\\s]|\\\S)*"'
_PATTERNS = dict.fromkeys(_ADDRESSES, rf"{_OCTET}(\.{_OCTET}){{3}}") | dict.fromkeys(
    _PAIRS, rf'(?!\{{{_STRING}:""\}}$)\{{({_STRING}:{_STRING}(,{_STRING}:{_STRING})*)?\}}'
)


class Refusal(Exception):
    def __init__(self, code: int, field: str = "%s") -> None:
        self.code = code
        self.field = field


def known_fields(given: Pod) -> Pod:
    known = _NUMBERS + _SHORT + _LONG + _ADDRESSES + _TIMES
    return {name: value.strip() if isinstance(value, str) else value for name, value in given.items() if name in known}


def with_blanks(given: Pod) -> Pod:
    return dict.fromkeys(_SHORT + _LONG + _ADDRESSES, "") | dict.fromkeys(_TIMES) | known_fields(given)


def check(pod: Pod) -> None:
    if any(not isinstance(pod.get(name), int) for name in _NUMBERS):
        raise Refusal(1199010)
    for name in _SHORT + _LONG + _ADDRESSES:
        text = pod[name]
        if not isinstance(text, str):
            raise Refusal(1199007)
        if name in _REQUIRED and not text:
            raise Refusal(1199010)
        if len(text.encode()) > (256 if name in _SHORT else 2000):
            raise Refusal(1199015)
        if text and name in _PATTERNS and not re.fullmatch(_PATTERNS[name], text, re.ASCII):
            raise Refusal(1199016, name)
    if not all(_is_time(pod[name]) for name in _TIMES if pod[name]):
        raise Refusal(1199006)


def _is_time(text: Any) -> bool:
    try:
        return str(datetime.fromisoformat(text)) == text and len(text) == 19
    except (TypeError, ValueError):
        return False
