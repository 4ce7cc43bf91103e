"""Failover among equal HTTP servers: which one to ask next, and when a request may go to another."""

from collections.abc import Callable, Sequence

from bcs_sync.api.errors import NoAnswer, TargetError


class Rotation:
    """Keeps to the server that last worked. Threads may race for that place, which costs at most one attempt."""

    def __init__(self, urls: Callable[[], Sequence[str]]) -> None:
        self._urls = urls
        self._preferred = 0

    def in_order(self) -> list[tuple[int, str]]:
        """Each server once, with its place for `note`. Raises TargetError if there is none."""
        servers = list(enumerate(self._urls()))
        first = self._preferred % len(servers)
        return servers[first:] + servers[:first]

    def note(self, place: int, *, has_worked: bool) -> None:
        self._preferred = place if has_worked else place + 1


def may_try_another(error: TargetError, *, is_read: bool) -> bool:
    """The caller must learn of a write that may still land."""
    return is_read or not isinstance(error, NoAnswer)
