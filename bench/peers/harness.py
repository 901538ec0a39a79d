"""Lets the benchmark call a script's functions, with imports and loading left out of the time."""

import contextlib
import json
import sys
import time


def serve(*functions):
    """Answer requests until standard input ends.

    A function does the timed work. It may return its quality, or a function that
    computes that off the clock, or a dict with its own "seconds" and "quality".
    """
    by_name = {f.__name__: f for f in functions}
    for line in sys.stdin:
        name, *args = json.loads(line)
        with contextlib.redirect_stdout(sys.stderr):
            start = time.perf_counter()
            result = by_name[name](*args)
            seconds = time.perf_counter() - start
            if callable(result):
                result = result()
        if not isinstance(result, dict):
            result = {"seconds": seconds, "quality": float(result or 0)}
        print(json.dumps(result), flush=True)
