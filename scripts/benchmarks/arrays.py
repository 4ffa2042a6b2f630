"""A step of 100 labeled and 100 unlabeled MNIST rows as float32, from NumPy, MATLAB and Zarr files.

The bare gather from memory is the limit. Zarr's own way to random rows is `oindex`, shown on the
chunks that suit it best. Memory is that of a fresh process, over its opening and first epoch.
"""

import shutil
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import scipy.io

import streams
from benchmarks.harness import Result, drain, medians, mnist, peak_megabytes
from benchmarks.step import BATCH, bare_gather
from benchmarks.storage import BUDGET_MB, _in_new_process
from streams.spec import Array

SLOW_STEPS = 5
PEER_ROWS = 1000


def _write_zarr(path: Path, features: Array, targets: Array, chunks: Any = "auto") -> Any:
    import zarr

    group = zarr.open_group(path, mode="w")
    group.create_array("y", data=targets)
    return group.create_array(
        "X", data=features, chunks=chunks, config={"write_empty_chunks": True}
    )


def run(folder: Path) -> Iterator[Result]:
    features, targets = mnist()
    yield from _steps(folder, features, targets)
    rows = np.arange(10 * (BUDGET_MB << 20) // features[0].nbytes) % len(features)
    features, targets = features[rows], targets[rows]
    case = f"Zarr of {features.nbytes >> 20} MB, with a budget of {BUDGET_MB} MB"
    shapes = {
        "of zarr's choice": "auto",
        "of 1,000 rows": (1000, 784),
        "of 2 columns": (len(rows), 2),
    }
    for name, chunks in shapes.items():
        _write_zarr(folder / "large.zarr", features, targets, chunks)
        peak = _in_new_process(_epoch_peak, folder / "large.zarr", folder)
        shutil.rmtree(folder / "cache")
        yield Result(
            case, f"chunks {name}", peak, "MB", peak / BUDGET_MB, "x the budget", at_most=1
        )


def _steps(folder: Path, features: Array, targets: Array) -> Iterator[Result]:
    (folder / "npy").mkdir()
    np.save(folder / "npy" / "X.npy", features)
    np.save(folder / "npy" / "y.npy", targets)
    np.savez(folder / "stored.npz", X=features, y=targets)
    np.savez_compressed(folder / "compressed.npz", X=features, y=targets)
    scipy.io.savemat(folder / "data.mat", {"X": features, "y": targets})
    _write_zarr(folder / "data.zarr", features, targets)
    names = {
        "streams, from .npy files": "npy",
        "streams, from an .npz": "stored.npz",
        "streams, from a compressed .npz": "compressed.npz",
        "streams, from a .mat": "data.mat",
        "streams, from Zarr": "data.zarr",
    }
    opened = {
        name: streams.semi_supervised(folder / file, labeled=100, seed=1)
        for name, file in names.items()
    }
    bare = bare_gather(features, targets, np.array(opened["streams, from Zarr"].selection.labeled))
    epochs = {name: partial(drain, data.train) for name, data in opened.items()}
    times = medians({"bare gather": lambda: drain(bare()), **epochs}, rounds=11)
    case, meaning = "A step", "x the bare gather's time"
    steps, limit = len(features) // BATCH, times.pop("bare gather")
    yield Result(case, "bare gather", limit / steps * 1e6, "µs")
    for name, own in times.items():
        yield Result(case, name, own / steps * 1e6, "µs", own / limit, meaning, at_most=1.2)

    peer = _write_zarr(folder / "rows.zarr", features[:PEER_ROWS], targets[:PEER_ROWS], (1, 784))
    batches = np.sort(np.random.default_rng(0).permutation(PEER_ROWS).reshape(-1, BATCH))
    own = medians({"": lambda: drain(map(peer.oindex.__getitem__, batches[:SLOW_STEPS]))}, 3)[""]
    own /= SLOW_STEPS
    name = "zarr's oindex, a chunk for each row, the pool alone"
    yield Result(case, name, own * 1e6, "µs", own / limit * steps, meaning)

    def first_row() -> object:
        return streams.open_dataset(folder / "data.zarr").read([0])

    import zarr

    whole = "zarr reading the whole array"
    times = medians(
        {whole: lambda: zarr.open_array(folder / "data.zarr/X")[:], "streams": first_row}, 3
    )
    case = "From Zarr to the first batch"
    yield Result(case, whole, times[whole] * 1e3, "ms")
    ratio = times["streams"] / times[whole]
    yield Result(case, "streams", times["streams"] * 1e3, "ms", ratio, "x zarr's time")


def _epoch_peak(path: Path) -> float:
    import zarr  # noqa: F401  # Its own code is no part of the budget.

    open_data = streams.semi_supervised
    return peak_megabytes(lambda: drain(open_data(path, labeled=100, seed=1).train))
