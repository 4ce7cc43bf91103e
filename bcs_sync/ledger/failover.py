"""Connections that leave a Redis which has become a replica.

Managed services move their one address to the new master, and leave open connections on the old one.
"""

import time
from typing import Any

import redis
from redis.exceptions import MasterDownError
from redis.sentinel import SentinelManagedConnection


class NotMaster(redis.ConnectionError):
    pass


def _comes_from_a_replica(error: redis.ResponseError) -> bool:
    # Redis 6.2 wraps the errors of a script in words of its own.
    words = ("-READONLY ", "UNBLOCKED force unblock")
    return isinstance(error, redis.ReadOnlyError | MasterDownError) or any(each in str(error) for each in words)


class Connection(redis.Connection):
    # For the whole process, so that its other connections need not each fail once, or go on reading the replica.
    _demoted_at = 0.0
    _checked_at = 0.0

    def connect(self) -> None:
        """A pool calls this whenever it lends the connection."""
        if self._checked_at < Connection._demoted_at:
            self.disconnect()  # type: ignore[no-untyped-call]
        self._checked_at = time.monotonic()
        super().connect()  # type: ignore[no-untyped-call]

    def read_response(self, *arguments: Any, **keywords: Any) -> Any:
        try:
            return super().read_response(*arguments, **keywords)
        except redis.ResponseError as error:
            if not _comes_from_a_replica(error):
                raise
            Connection._demoted_at = time.monotonic()
            self.disconnect()  # type: ignore[no-untyped-call]
            raise NotMaster("Redis has become a replica") from None


class TlsConnection(Connection, redis.SSLConnection):
    pass


class SentinelConnection(Connection, SentinelManagedConnection):
    pass
