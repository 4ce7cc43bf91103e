"""Spares a plan from converting the objects that have not changed since this process's last plan."""

from bcs_sync.api.target import Converter, Record
from bcs_sync.model.keys import Key


class Conversions:
    """For one open target. Conversion is pure, and other settings open another target."""

    def __init__(self) -> None:
        self._known: dict[Key, tuple[int, Record]] = {}

    def reusing(self, convert: Converter, context: bytes | None) -> Converter:
        """A converter for one plan. Its records have no bodies. Objects that it is not given are forgotten."""
        before, self._known = self._known, {}

        def convert_if_changed(key: Key, content: bytes) -> Record:
            fingerprint, known = hash((content, context)), before.pop(key, None)
            if known is None or known[0] != fingerprint:
                known = fingerprint, convert(key, content)._replace(body=None)
            self._known[key] = known
            return known[1]

        return convert_if_changed
