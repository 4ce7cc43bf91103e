import threading

from tests.support.waiting import becomes, eventually
from watcher.steps import StepPool

POOL = StepPool()


def test_many_readers_share_a_few_threads():
    threads = set()

    def steps():
        for _ in range(3):
            threads.add(threading.get_ident())
            yield 0

    jobs = [POOL.start(steps(), may_wait=False) for _ in range(500)]
    eventually(lambda: all(job.has_ended for job in jobs))
    assert 1 <= len(threads) <= 32


def test_a_wake_during_a_step_brings_another():
    jobs, is_started = [], threading.Event()

    def steps():
        is_started.wait()
        jobs[0].wake()
        yield 3600

    jobs.append(POOL.start(steps(), may_wait=False))
    is_started.set()
    eventually(lambda: jobs[0].has_ended)


def test_readers_that_hang_do_not_stop_the_others():
    release, hanging = threading.Event(), []

    def hang():
        hanging.append(1)
        yield release.wait()

    for _ in range(5):
        POOL.start(hang(), may_wait=False)
    try:
        becomes(lambda: len(hanging), 5)
        job = POOL.start(iter([0]), may_wait=False)
        eventually(lambda: job.has_ended)
    finally:
        release.set()


def test_a_reader_that_raises_ends_with_its_error():
    job = POOL.start((1 / 0 for _ in "x"), may_wait=False)
    eventually(lambda: job.has_ended)
    assert isinstance(job.error, ZeroDivisionError)


def test_a_step_is_postponed_only_if_none_has_come_between():
    steps = []
    job = POOL.start((steps.append(1) or 3600 for _ in range(3)), may_wait=False)
    eventually(lambda: steps and not job.is_busy)
    due = job.due
    job.wake()
    eventually(lambda: len(steps) == 2 and not job.is_busy)
    assert not job.postpone(due, due + 60)
    assert job.postpone(job.due, due + 60)
    assert job.due == due + 60
