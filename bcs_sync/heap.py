"""Keeps a role's memory near what it uses. Left alone, glibc keeps each thread's peak for good."""

import ctypes
import threading
import time

_M_ARENA_MAX = -8
_POLL_SECONDS = 0.5
# Both are CPU time: the most that an idle process uses between two polls, and the least work that is worth a trim.
_IDLE_SECONDS, _WORK_SECONDS = 0.1, 0.3


def keep_small() -> None:
    """Call it before any thread starts. It starts one, so it is not for a process that forks."""
    libc = ctypes.CDLL(None)
    if hasattr(libc, "malloc_trim"):  # only glibc has it
        libc.mallopt(_M_ARENA_MAX, 1)  # the threads take turns on the interpreter anyway
        threading.Thread(target=_trim_after_work, args=(libc,), name="heap", daemon=True).start()


def _trim_after_work(libc: ctypes.CDLL) -> None:
    """Not during it, since the next batch would have to fetch the same pages again."""
    trimmed_at = 0.0
    while True:
        before = time.process_time()
        time.sleep(_POLL_SECONDS)
        if (used := time.process_time()) - before < _IDLE_SECONDS and used - trimmed_at > _WORK_SECONDS:
            libc.malloc_trim(0)
            trimmed_at = time.process_time()
