"""How a peer gets its task from exchange.js and answers it: JSON, and arrays as files of float32."""
import json
import statistics
import sys
import time

import numpy as np

folder, task = sys.argv[1], json.loads(sys.argv[2])


def load(name, *shape):
    return np.fromfile(f"{folder}/{name}", "f4").reshape(shape)


def save(name, values):
    np.asarray(values, "f4").tofile(f"{folder}/{name}")


def median_seconds(work, seconds=2):
    """Repeats `work` for that long, and at least three times. The first call only warms up."""
    times = []
    while len(times) < 3 or sum(times[1:]) < seconds:
        start = time.perf_counter()
        work()
        times.append(time.perf_counter() - start)
    return statistics.median(times[1:])


def answer(**facts):
    print(json.dumps(facts))
