import time

import pytest


def until(condition, seconds=60):
    """The condition's first true value."""
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        if time.monotonic() > deadline:
            pytest.fail(f"Still not true after {seconds} s.")
        time.sleep(0.05)
    return value
