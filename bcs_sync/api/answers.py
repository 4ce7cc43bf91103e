"""What is wrong with a value that a plugin gave back, if anything. No text quotes the value, which may be secret."""

from collections.abc import Collection, Mapping, Sequence

from bcs_sync.api.errors import TargetError
from bcs_sync.api.source import Delivery, LogDelivery
from bcs_sync.api.target import Applied, Record
from bcs_sync.model.findings import Text
from bcs_sync.model.objects import Coverage


def fault_in_record(record: object) -> str | None:
    if not isinstance(record, Record):
        return _in_place_of(record, "a Record")
    if not (_is_key(record.address) and all(map(_is_key, record.needs))):
        return "an address that make_key did not make"
    if not isinstance(record.digest, str) or (record.body is not None and not record.digest):
        return "a Record without a digest in text"
    if record.alternatives and not are_words(record.alternatives):
        return _in_place_of(record.alternatives, "a tuple of alternatives")
    return None


def fault_in_applied(applied: object) -> str | None:
    if not isinstance(applied, Applied):
        return _in_place_of(applied, "an Applied")
    if not isinstance(applied.outcomes, dict):
        return _in_place_of(applied.outcomes, "a dict of outcomes")
    for outcome in applied.outcomes.values():
        if not (outcome is None or isinstance(outcome, TargetError)):
            return _in_place_of(outcome, "None or a TargetError")
    if not (isinstance(applied.removed, Collection) and all(map(_is_key, applied.removed))):
        return "an address that make_key did not make"
    if not (
        isinstance(applied.counts, Mapping) and all(isinstance(each, int | float) for each in applied.counts.values())
    ):
        return "counts that are not numbers"
    return None


def fault_in_delivery(delivery: object) -> str | None:
    if not isinstance(delivery, Delivery):
        return _in_place_of(delivery, "a Delivery")
    if not isinstance(delivery.changes, list):
        return _in_place_of(delivery.changes, "a list of changes")
    for change in delivery.changes:
        if not (isinstance(change, tuple) and len(change) == 2):
            return _in_place_of(change, "a pair of a key and its content")
        if not _is_key(change[0]):
            return "a key that make_key did not make"
        if not (change[1] is None or isinstance(change[1], bytes)):
            return _in_place_of(change[1], "bytes or None")
    if not (delivery.coverage is None or isinstance(delivery.coverage, Coverage)):
        return _in_place_of(delivery.coverage, "a Coverage")
    if not (isinstance(delivery.problems, list | tuple) and all(isinstance(each, Text) for each in delivery.problems)):
        return _in_place_of(delivery.problems, "a list of problems")
    for kinds in (delivery.wants_snapshot, delivery.unwatched):
        if not are_words(kinds):
            return _in_place_of(kinds, "a collection of kinds")
    if not are_words(delivery.ended):
        return _in_place_of(delivery.ended, "a collection of keys")
    if not (delivery.identity is None or isinstance(delivery.identity, str)):
        return _in_place_of(delivery.identity, "an identity in text")
    return None


def fault_in_log(delivery: object) -> str | None:
    if not (isinstance(delivery, LogDelivery) and isinstance(delivery.entries, Sequence)):
        return _in_place_of(delivery, "a LogDelivery")
    if fault := fault_in_delivery(Delivery(list(delivery.entries))):
        return fault
    return "an entry without bytes" if any(content is None for _, content in delivery.entries) else None


def are_words(values: object) -> bool:
    """One text is a collection of texts too, but is never meant as one."""
    return (
        isinstance(values, Collection) and not isinstance(values, str) and all(isinstance(each, str) for each in values)
    )


def _is_key(key: object) -> bool:
    return isinstance(key, str) and key.count("/") == 2


def _in_place_of(value: object, wanted: str) -> str:
    return f"{'None' if value is None else f'a {type(value).__name__}'} in place of {wanted}"
