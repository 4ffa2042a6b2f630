"""A step of 100 labeled and 100 unlabeled windows of 128 instants, from 40 long recordings.

Each recording has six float32 channels and about 50,000 instants, and windows overlap by half. The
bare gather reads windows that were all copied out beforehand. The peer is two PyTorch DataLoaders
over a dataset that slices tensors, which is how windows are usually read.
"""

import importlib.util
import itertools
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import h5py
import numpy as np

import streams
from benchmarks.harness import Result, drain, medians
from benchmarks.step import BATCH, bare_gather
from streams.spec import Array

RECORDINGS, LENGTH, SIZE, STRIDE, STEPS = 40, 50_000, 128, 64, 100


def run(folder: Path) -> Iterator[Result]:
    generator = np.random.default_rng(0)
    arrays: dict[str, Any] = {
        "features": generator.random((RECORDINGS, LENGTH, 6), np.float32),
        "targets": generator.integers(5, size=(RECORDINGS, LENGTH)),
    }
    uneven = {name: [row[n:] for n, row in enumerate(rows)] for name, rows in arrays.items()}
    paths = [folder / f"{number}.h5" for number in range(RECORDINGS)]
    for path, features, targets in zip(paths, *uneven.values(), strict=True):
        with h5py.File(path, "w") as file:
            file.update(features=features, targets=targets)
    with h5py.File(folder / "all.h5", "w") as file:
        file.update(arrays)
    given = {
        "streams, from one array": arrays,
        "streams, from one contiguous file": folder / "all.h5",
        "streams, from arrays of different lengths": uneven,
        "streams, from a file for each": streams.open_dataset(paths, one_row_per_file=True),
    }
    cut = {
        name: streams.windows(data, SIZE, STRIDE, label="centre") for name, data in given.items()
    }
    runs = {name: streams.semi_supervised(windows, labeled=100) for name, windows in cut.items()}
    first = next(iter(runs.values()))
    copies = first.dataset.read(range(len(first.dataset) // BATCH * BATCH))
    labeled = np.arange(100)
    passes: dict[str, Callable[[], Any]] = {
        "bare gather": bare_gather(copies["features"], copies["targets"], labeled),
        **{name: partial(_anew, data.train) for name, data in runs.items()},
    }
    if importlib.util.find_spec("torch") is not None:
        passes["two PyTorch DataLoaders"] = lambda: _torch(*uneven.values())
    work = {name: partial(_some_steps, batches) for name, batches in passes.items()}
    times = medians(work)
    for name, time in times.items():
        ratio = time / times["bare gather"]
        yield Result(
            "A step of windows", name, time / STEPS * 1e6, "µs", ratio, "x the bare gather"
        )


def _anew(loader: streams.Loader) -> streams.Loader:
    loader.seek(0)
    return loader


def _some_steps(batches: Callable[[], Any]) -> None:
    drain(itertools.islice(batches(), STEPS))


def _torch(features: list[Array], targets: list[Array]) -> Iterator[Any]:
    import torch
    from torch.utils.data import DataLoader, Subset

    x, y = (list(map(torch.from_numpy, rows)) for rows in (features, targets))
    places = [(n, s) for n, row in enumerate(x) for s in range(0, len(row) - SIZE + 1, STRIDE)]

    class Sliced(torch.utils.data.Dataset[Any]):
        def __init__(self, with_labels: bool) -> None:
            self.with_labels = with_labels

        def __len__(self) -> int:
            return len(places)

        def __getitem__(self, row: int) -> Any:
            n, start = places[row]
            window = x[n][start : start + SIZE]
            return (window, y[n][start + SIZE // 2]) if self.with_labels else window

    small = DataLoader(Subset(Sliced(True), range(100)), BATCH, shuffle=True)
    cycled = itertools.chain.from_iterable(itertools.repeat(small))
    return zip(DataLoader(Sliced(False), BATCH, shuffle=True), cycled, strict=False)
