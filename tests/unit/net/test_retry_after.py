"""A server that asks for a pause."""

import time
from email.utils import formatdate

import pytest

from bcs_sync.api.errors import TargetError, Throttled
from bcs_sync.net.server import Response
from tests.support.targets import target_of


@pytest.mark.parametrize(
    ("status", "header", "seconds"),
    [
        (429, "7", 7),
        (503, " 7 ", 7),
        (429, "an hour from now", 600),
        (429, "999999999999999999999", 600),
        (429, "0", 1),
        (429, "soon", 1),
        (429, None, 1),
        (503, None, None),
        (500, "7", None),
    ],
)
def test_retry_after_is_read_within_bounds(storage, monkeypatch, status, header, seconds):
    monkeypatch.setattr("bcs_sync.net.http._pauses", {})
    if header == "an hour from now":
        header = formatdate(time.time() + 3600, usegmt=True)
    storage.fault = lambda _: Response(b"", status, {"Retry-After": header} if header else {})
    with pytest.raises(TargetError) as raised:
        target_of("storage", urls=[storage.url]).probe()
    assert (raised.value.seconds if isinstance(raised.value, Throttled) else None) == seconds
