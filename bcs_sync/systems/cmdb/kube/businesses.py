"""Whether a business exists. CMDB takes records for any id, and nobody would ever see them."""

import time
from collections.abc import Iterable
from contextlib import suppress

from bcs_sync.api.errors import Refused, TargetError
from bcs_sync.model.findings import Finding
from bcs_sync.net.http import BadStatus, Malformed
from bcs_sync.systems.cmdb.kube.client import KubeClient, NoSuchRoute

_TRUSTED_SECONDS = 600
# An inner service or the database is down.
_PASSING_CODES = (1199002, 1199017)


def no_such_business(biz_id: int) -> Finding:
    return Finding("no-such-business", biz_id=biz_id)


def _is_lasting(error: TargetError) -> bool:
    if isinstance(error, BadStatus):
        return error.status < 500
    if isinstance(error, Refused):
        return error.code not in _PASSING_CODES
    return isinstance(error, NoSuchRoute | Malformed)


class Businesses:
    """The lookup is a grant of its own. Where it is not given, every business is taken on trust."""

    def __init__(self, client: KubeClient) -> None:
        self._client = client
        self._trusted_until: dict[int, float] = {}

    def is_missing(self, biz_id: int) -> bool:
        if time.monotonic() < self._trusted_until.get(biz_id, 0):
            return False
        try:
            if not self._exists(biz_id):
                return True
        except TargetError as error:
            if not (_is_lasting(error) or self._client.has_hosts(biz_id)):
                raise
        self._trusted_until[biz_id] = time.monotonic() + _TRUSTED_SECONDS
        return False

    def require(self, biz_id: int) -> None:
        if self.is_missing(biz_id):
            raise TargetError(no_such_business(biz_id))

    def check(self, biz_ids: Iterable[int]) -> str:
        """Raises if any is missing. Says why if that cannot be told."""
        try:
            missing = [each for each in sorted(set(biz_ids)) if not self._exists(each)]
        except TargetError as error:
            if not _is_lasting(error):
                raise
            return f"a mistyped business would go unnoticed without the grant search_business ({error})"
        if missing:
            raise TargetError(Finding("errors", error=list(map(no_such_business, missing))))
        return ""

    def _exists(self, biz_id: int) -> bool:
        if self._client.shows_business(biz_id):
            return True
        # Under IAM, the search leaves out businesses that the user may still write to.
        with suppress(Refused):
            return self._client.has_hosts(biz_id)
        return False
