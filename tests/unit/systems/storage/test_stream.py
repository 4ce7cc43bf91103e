"""Storage's stream of changes."""

import pytest

from bcs_sync.net.http import Malformed
from bcs_sync.systems.storage.stream import parse_messages
from tests.support import golden


@pytest.mark.parametrize("stream", golden.load("storage/watch-stream")["streams"], ids=lambda stream: stream["about"])
def test_the_recorded_stream_parses_the_same_when_cut_at_any_byte(stream):
    raw = stream["raw_stream"].encode()
    whole = list(parse_messages([raw]))
    recorded = [event for write in stream["writes"] for event in write["events"]]
    assert whole[: len(recorded)] == recorded
    assert whole[len(recorded) :] in ([], [{"type": -1, "value": None}])
    assert list(parse_messages(raw[at : at + 1] for at in range(len(raw)))) == whole
    for at in range(len(raw)):
        assert list(parse_messages([raw[:at], raw[at:]])) == whole


@pytest.mark.parametrize("raw", [b"<html>", b'{"type": 1}[]', b'{"type": 1, "value": {'])
def test_a_stream_of_something_else_is_malformed(raw):
    with pytest.raises(Malformed):
        list(parse_messages([raw]))
