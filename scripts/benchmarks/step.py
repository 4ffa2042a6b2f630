"""A step of 100 labeled and 100 unlabeled MNIST rows as float32, from memory and from a file.

The bare gather is the limit: a NumPy shuffle of each side each epoch, then `ndarray.take` of both
sides and the targets. Every contender runs a whole epoch of 600 steps in a round, except the slow
peers, which run 60, and holds each batch until the next.
"""

import importlib.util
import itertools
import sys
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import h5py
import numpy as np

import streams
from benchmarks.harness import Result, drain, medians, mnist
from streams.spec import Array

BATCH = 100
SLOW_STEPS = 60


def bare_gather(features: Array, targets: Array, labeled: Array) -> Callable[[], Iterator[Any]]:
    """Return a function that yields one epoch with no loader at all."""
    rng = np.random.default_rng(0)

    def epoch() -> Iterator[Any]:
        pool = rng.permutation(len(features)).reshape(-1, BATCH)
        passes = np.tile(labeled, (pool.size // len(labeled), 1))
        chain = rng.permuted(passes, axis=1, out=passes).reshape(-1, BATCH)
        for left, right in zip(chain, pool, strict=True):
            yield features.take(left, 0), targets.take(left, 0), features.take(right, 0)

    return epoch


def _batchup(features: Array, targets: Array, labeled: Array) -> Iterator[Any]:
    from batchup.data_source import ArrayDataSource, CompositeDataSource

    sides = [
        ArrayDataSource([features, targets], indices=labeled, repeats=-1),
        ArrayDataSource([features]),
    ]
    return CompositeDataSource(sides).batch_iterator(BATCH, shuffle=np.random.RandomState(0))


def _torch(features: Array, targets: Array, labeled: Array) -> Iterator[Any]:
    import torch
    from torch.utils.data import DataLoader, TensorDataset

    x, y = torch.from_numpy(features), torch.from_numpy(targets)
    small = DataLoader(TensorDataset(x[labeled], y[labeled]), BATCH, shuffle=True)
    cycled = itertools.chain.from_iterable(itertools.repeat(small))
    return zip(DataLoader(TensorDataset(x), BATCH, shuffle=True), cycled, strict=False)


def _tuned_torch(features: Array, targets: Array, labeled: Array) -> Iterator[Any]:
    """Each DataLoader reads a batch by one index, and the labeled one never starts again."""
    import torch
    from torch.utils.data import BatchSampler, DataLoader, RandomSampler, TensorDataset

    def loader(*arrays: Array) -> Any:
        rows = TensorDataset(*map(torch.from_numpy, arrays))
        order = RandomSampler(rows, num_samples=len(features))
        return DataLoader(rows, None, sampler=BatchSampler(order, BATCH, drop_last=False))

    return zip(loader(features), loader(features[labeled], targets[labeled]), strict=True)


def _h5py(path: Path, labeled: Array) -> Iterator[Any]:
    with h5py.File(path) as file:
        features, targets = file["features"], file["targets"]
        for rows in np.random.default_rng(0).permutation(len(features)).reshape(-1, BATCH):
            yield features[labeled], targets[labeled], features[np.sort(rows)]


def run(folder: Path) -> Iterator[Result]:
    features, targets = mnist()
    arrays, path = {"features": features, "targets": targets}, folder / "float32.h5"
    with h5py.File(path, "w") as file:
        file.update(arrays)
    in_memory, on_file = (streams.semi_supervised(d, labeled=100, seed=1) for d in (arrays, path))
    labeled = np.array(in_memory.selection.labeled)
    bare = bare_gather(features, targets, labeled)
    fast = {
        "bare gather": lambda: drain(bare()),
        "streams, from memory": lambda: drain(in_memory.train),
        "streams, from a contiguous file": lambda: drain(on_file.train),
        "BatchUp": lambda: drain(_batchup(features, targets, labeled)),
        "two PyTorch DataLoaders, tuned": lambda: drain(_tuned_torch(features, targets, labeled)),
    }
    slow = {
        "two PyTorch DataLoaders": lambda: drain(
            itertools.islice(_torch(features, targets, labeled), SLOW_STEPS)
        ),
        "h5py, sorted lists": lambda: drain(itertools.islice(_h5py(path, labeled), SLOW_STEPS)),
    }
    for package, peers, name in (
        ("batchup", fast, "BatchUp"),
        ("torch", fast, "two PyTorch DataLoaders, tuned"),
        ("torch", slow, "two PyTorch DataLoaders"),
    ):
        if importlib.util.find_spec(package) is None:
            print(f"{package} is not installed, so {name} is left out", file=sys.stderr)
            del peers[name]
    times = {name: t / len(in_memory.train) for name, t in medians(fast, rounds=41).items()}
    times |= {name: t / SLOW_STEPS for name, t in medians(slow, rounds=5).items()}
    for name, time in times.items():
        goal = 1.1 if name.startswith("streams") else None
        ratio = time / times["bare gather"]
        yield Result("MNIST step", name, time * 1e6, "µs", ratio, "x the bare gather", at_most=goal)
