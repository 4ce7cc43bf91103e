"""Objects are compressed in Redis, and every reader gets the bytes that were published."""

from hashlib import sha256

import pytest
import zstandard

from bcs_sync.ledger import compression
from bcs_sync.ledger.base import BYTES_PER_CALL
from bcs_sync.ledger.inspecting import Inspector
from tests.support.ledger import A, B

TEXT = b'{"name": "value"}' * 500


@pytest.mark.parametrize(
    "content", [b"", b"1", TEXT, zstandard.compress(b"1"), zstandard.FRAME_HEADER], ids=lambda each: str(len(each))
)
def test_every_reader_gets_the_published_bytes(ledger, content):
    ledger.watcher.publish([(A, content)])
    planner = ledger.planner()
    assert [*ledger.watcher.contents([A]), *planner.objects([A]), *planner.objects_of("secret")] == [(A, content)] * 3
    assert Inspector(ledger.settings.redis_servers, "C").content(A) == content
    assert [item.content for item in ledger.worker().take(1).items] == [content]
    ledger.watcher.publish([(A, b"next")], replaced=(replaced := []))
    assert replaced == [content]


def test_an_object_takes_less_room_than_its_bytes(ledger):
    ledger.watcher.publish([(A, TEXT)])
    assert 0 < ledger.redis.hstrlen("bcs:{C}:objects", A) < len(TEXT) / 10


@pytest.mark.parametrize("size", [50_000, 300_000, 1_500_000])
def test_a_batch_is_limited_by_the_size_of_its_objects_once_they_are_decompressed(ledger, size):
    enough = BYTES_PER_CALL // size + 1
    ledger.watcher.publish((f"{A}{number}", b"x" * size) for number in range(enough + 2))
    assert len(ledger.worker().take(100).items) == enough


def test_the_vocabulary_is_the_one_under_which_stored_objects_were_compressed():
    digest = sha256(compression._vocabulary().as_bytes()).hexdigest()
    assert digest == "df9a2a4b74aab839bd92ea8e5e9196c85c196dffc4cdb0409c8b42334cf2e8ad"


@pytest.mark.parametrize("stored", [TEXT, zstandard.compress(TEXT, 19)], ids=["an earlier release", "another zstd"])
def test_an_object_that_was_stored_in_another_way_does_not_count_as_changed(ledger, stored):
    ledger.redis.hset("bcs:{C}:objects", A, stored)
    assert list(ledger.watcher.contents([A])) == [(A, TEXT)]
    ledger.watcher.publish([(A, TEXT), (B, TEXT)])
    assert [change.key for change in Inspector(ledger.settings.redis_servers, "C").changes(10)[1]] == [B]
    assert [item.key for item in ledger.worker().take(2).items] == [B]
