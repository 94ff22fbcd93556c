import time

TIMEOUT = 60


def wait_until(condition, what=None, *, timeout=TIMEOUT, interval=0.05):
    """Return the first truthy result of `condition()`, or fail."""
    deadline = time.monotonic() + timeout
    while not (result := condition()):
        if time.monotonic() > deadline:
            raise AssertionError(f"Waited {timeout} s for {what or condition}; last saw {result!r}")
        time.sleep(interval)
    return result
