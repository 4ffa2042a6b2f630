"""Balanced sampling of 20,000 classes, beside "cycle" on the same rows.

Every row is labeled, and has 64 floats in memory. A step has 100 labeled rows and 100 of the pool.
Each round of steps goes on where the last one stopped, so that it pays its share of planning.
"""

from collections.abc import Callable, Iterator
from itertools import islice
from pathlib import Path

import numpy as np

import streams
from benchmarks.harness import Result, drain, medians

CLASSES, STEPS, LOOKS = 20_000, 10_000, 50
SIZES = {
    "5 rows each": np.full(CLASSES, 5),
    "50 rows each": np.full(CLASSES, 50),
    "a long tail": 2 + 20_000 // np.arange(1, CLASSES + 1),
}


def run(folder: Path) -> Iterator[Result]:
    for shape, sizes in SIZES.items():
        targets = np.random.default_rng(0).permutation(np.arange(CLASSES).repeat(sizes))
        arrays = {"features": np.ones((len(targets), 64), np.float32), "targets": targets}
        loaders = {
            name: streams.semi_supervised(arrays, labeled_sampling=name).train
            for name in ("cycle", "balanced")
        }
        for what, work, count in (("a step", _stepping, STEPS), ("batch_at", _looking, LOOKS)):
            times = medians({name: work(loader) for name, loader in loaders.items()}, rounds=5)
            cycle, balanced = (times[name] / count * 1e6 for name in loaders)
            case, ratio = f"{what}, 20,000 classes, {shape}", balanced / cycle
            yield Result(case, "cycle", cycle, "µs")
            yield Result(case, "balanced", balanced, "µs", ratio, "x cycle's time", at_most=3)


def _stepping(loader: streams.Loader) -> Callable[[], object]:
    return lambda: drain(islice(loader.forever(), STEPS))


def _looking(loader: streams.Loader) -> Callable[[], object]:
    return lambda: drain(map(loader.batch_at, range(0, LOOKS * 9973, 9973)))
