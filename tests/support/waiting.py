import time


def eventually(condition, timeout=40):
    """Polls until `condition` returns something true, and returns that. A failed assertion counts as false."""
    deadline = time.monotonic() + timeout
    while True:
        try:
            if value := condition():
                return value
            failure = AssertionError(f"still {value!r} after {timeout} s")
        except AssertionError as error:
            failure = error
        if time.monotonic() > deadline:
            raise failure
        time.sleep(0.03)


def becomes(read, expected, timeout=40):
    def matches():
        assert read() == expected
        return True

    eventually(matches, timeout)
