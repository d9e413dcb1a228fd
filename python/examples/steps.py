"""Measures steps a second: a random pass of `full`, and then the features.

Usage: python steps.py [PROGRAM...], for programs of the built-in suite; by default all.
"""

import random
import statistics
import sys
import time

import callpipe

EPISODES, STEPS = 20, 50


def rate(files: list[str]) -> float:
    """Each episode starts from a new copy of the unoptimised IR, whose time is counted too."""
    start = callpipe.compile(files, until="ssa")
    passes = [name for name in start.passes if name != "ssa"]
    chooser = random.Random(0)
    began = time.perf_counter()
    for _ in range(EPISODES):
        module = start.copy()
        for name in chooser.choices(passes, k=STEPS):
            module.run(name)
            module.features()
    return EPISODES * STEPS / (time.perf_counter() - began)


if __name__ == "__main__":
    suite = callpipe.suite()
    rates = {name: rate(suite[name]) for name in sys.argv[1:] or suite}
    for name, each in rates.items():
        print(f"{name:18}{each:8.0f}")
    print(f"{'median':18}{statistics.median(rates.values()):8.0f}")
