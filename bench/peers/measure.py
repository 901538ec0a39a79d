"""What the scripts of networks share."""

import time

import numpy as np


def read_matrix(path):
    """Returns the features and targets that suite.share wrote."""
    rows, columns = np.fromfile(path, np.int64, 2)
    return np.fromfile(path, np.float32, offset=16 + 8 * rows).reshape(rows, columns), np.fromfile(path, np.float64, rows, offset=16)


def stopwatch(work):
    """Times only work, which returns its quality, and gives the result in the form that serve takes."""
    start = time.perf_counter()
    quality = float(work())
    return {"seconds": time.perf_counter() - start, "quality": quality}


def fastest(work):
    """Times the best of as many calls as fit in a twentieth of a second."""
    times = []
    while sum(times) < 0.05:
        start = time.perf_counter()
        quality = float(work())
        times.append(time.perf_counter() - start)
    return {"seconds": min(times), "quality": quality}
