"""Many narrow rows (4 float32 each), a far seek, and the time to import.

The ratio to the bare gather is taken over whole epochs at each size. Memory is the peak of what
Python and NumPy allocate, by `tracemalloc`, from opening a file of 10 million rows through its
report to the 2,000th step. Imports are timed in new interpreters, without their start-up.
"""

import itertools
import os
import statistics
import subprocess
import sys
import tracemalloc
from collections.abc import Iterator
from pathlib import Path

import h5py
import numpy as np

import streams
from benchmarks.harness import Result, drain, medians
from benchmarks.step import bare_gather

SMALL, LARGE = 60_000, 10_000_000


def _narrow_step(path: Path, rows: int) -> tuple[float, float]:
    """Return the seconds of a step, and their ratio to the bare gather's."""
    rng = np.random.default_rng(0)
    features, targets = rng.random((rows, 4), np.float32), rng.integers(10, size=rows)
    with h5py.File(path, "w") as file:
        file.update(features=features, targets=targets)
    data = streams.semi_supervised(path, labeled=100)
    bare = bare_gather(features, targets, np.array(data.selection.labeled))
    contenders = {"bare": lambda: drain(bare()), "streams": lambda: drain(data.train)}
    times = medians(contenders, rounds=31 if rows == SMALL else 3)
    return times["streams"] / len(data.train), times["streams"] / times["bare"]


def _peak_bytes(path: Path) -> int:
    tracemalloc.start()
    data = streams.semi_supervised(path, labeled=100, valid=10_000)
    str(data.report())
    drain(itertools.islice(data.train, 2000))
    data.train.state_dict()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak


def _import_seconds(statement: str, folder: Path) -> float:
    code = f"from time import perf_counter as now; t = now(); {statement}; print(now() - t)"
    # An installed package has its bytecode, whatever this environment says about writing it.
    environment = os.environ | {"PYTHONDONTWRITEBYTECODE": "", "PYTHONPYCACHEPREFIX": str(folder)}
    return float(subprocess.check_output([sys.executable, "-c", code], env=environment))


def run(folder: Path) -> Iterator[Result]:
    path = folder / "large.h5"
    (small, first), (large, second) = (
        _narrow_step(folder / "small.h5", SMALL),
        _narrow_step(path, LARGE),
    )
    case, unit = "Step of narrow rows", "x the bare gather"
    yield Result(case, "60,000 rows", small * 1e6, "µs", first, unit)
    yield Result(
        case, "10 million rows", large * 1e6, "µs", second, unit, at_most=round(2 * first, 2)
    )
    yield Result(
        "Peak memory", "10 million rows", _peak_bytes(path) / LARGE, "bytes a row", at_most=40
    )

    loader = streams.semi_supervised(path, labeled=100).train

    def first_batch(step: int) -> None:
        loader.seek(step)
        next(iter(loader))

    seeks = medians({"near": lambda: first_batch(0), "far": lambda: first_batch(10**9)}, rounds=21)
    ratio = seeks["far"] / seeks["near"]
    yield Result("Seek and first batch", "step 10⁹", seeks["far"] * 1e3, "ms", ratio, "x step 0")

    imports = ["import numpy, h5py", "import streams", "from streams import semi_supervised"]
    imports.append(f"{imports[-1]}; import streams.formats.hdf5.store")
    rounds = [[_import_seconds(statement, folder) for statement in imports] for _ in range(11)]
    base, *ours = map(statistics.median, zip(*rounds, strict=True))
    for statement, time, goal in zip(imports[1:], ours, (1.5, 1.5, None), strict=True):
        ratio = time / base
        name = "the same, with h5py and the readers" if ";" in statement else f"`{statement}`"
        yield Result("Import", name, time * 1e3, "ms", ratio, "x numpy and h5py", goal)
