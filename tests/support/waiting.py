import time

_LONGEST_PAUSE_SECONDS = 0.7


def eventually(condition, timeout=40):
    """Polls until `condition` returns something true, and returns that. A failed assertion counts as false."""
    first = time.monotonic()
    while True:
        began = time.monotonic()
        try:
            if value := condition():
                return value
            failure = AssertionError(f"still {value!r} after {timeout} s")
        except AssertionError as error:
            failure = error
        if (now := time.monotonic()) > first + timeout:
            raise failure
        # A long wait, or a condition that runs a command, must leave the processor to what it waits for.
        time.sleep(min(0.02 + (now - first) / 10 + 2 * (now - began), _LONGEST_PAUSE_SECONDS))


def becomes(read, expected, timeout=40):
    def matches():
        assert read() == expected
        return True

    eventually(matches, timeout)
