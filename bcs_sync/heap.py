"""Keeps a role's memory near what it uses. Left alone, glibc keeps each thread's peak for good."""

import ctypes
import gc
import threading
import time

_M_ARENA_MAX = -8
_POLL_SECONDS = 0.5
_IDLE_SECONDS = 0.1  # the most CPU time that an idle process uses between two polls
_WORK_PER_TRIM = 50  # trimming a large heap takes longer, and so is done less often


def keep_small() -> None:
    """Call it before any thread starts. It starts one, so it is not for a process that forks."""
    gc.set_threshold(50_000)  # lower than a command's, since a role runs on
    libc = ctypes.CDLL(None)
    if hasattr(libc, "malloc_trim"):  # only glibc has it
        libc.mallopt(_M_ARENA_MAX, 1)  # the threads take turns on the interpreter anyway
        threading.Thread(target=_trim_after_work, args=(libc,), name="heap", daemon=True).start()


def _trim_after_work(libc: ctypes.CDLL) -> None:
    """Not during it, since the next batch would have to fetch the same pages again."""
    due = 0.0
    while True:
        before = time.process_time()
        time.sleep(_POLL_SECONDS)
        if due <= time.process_time() < before + _IDLE_SECONDS:
            began = time.thread_time()
            libc.malloc_trim(0)
            due = time.process_time() + _WORK_PER_TRIM * (time.thread_time() - began)
