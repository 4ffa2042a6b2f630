"""How much of the loading one worker hides, and memory over a long run.

Loading is FixMatch's step (64 labeled and 448 unlabeled images of 3x32x32, two views with flip,
shift and normalisation). The training step sleeps for as long as loading takes with no worker, as
one on a GPU does. What is hidden is 1 minus the wait for batches over the wait with no worker.
That wait includes starting and ending the worker, which is also given alone.

A batch of photographs is 32 decoded ones of about 3x375x500, each of its own size, flipped and
jittered in colour.
"""

import itertools
import statistics
import time
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

import streams
from benchmarks.harness import Result, drain, private_bytes
from streams import transforms

STEPS = 1024  # An epoch of FixMatch.
GOALS = {"one thread": 0.9, "one process": 0.85}


def _loader(images: int, side: int, **options: Any) -> streams.Loader:
    rng = np.random.default_rng(0)
    arrays = {
        "features": rng.integers(256, size=(images, 3, side, side), dtype=np.uint8),
        "targets": np.arange(images) % 10,
    }
    weak = [transforms.Flip(), transforms.Shift(side // 8)]
    return streams.semi_supervised(
        arrays,
        labeled=40,
        augment={"labeled": weak},
        views={"first": weak, "second": weak},
        finish=transforms.Normalize(),
        **options,
    ).train


def _wait_per_step(loader: streams.Loader, training: float) -> float:
    waited, start = 0.0, time.perf_counter()
    for _batch in loader:
        waited += time.perf_counter() - start
        time.sleep(training)
        start = time.perf_counter()
    return (waited + time.perf_counter() - start) / len(loader)


def _photographs(**options: Any) -> streams.Loader:
    rng = np.random.default_rng(0)
    shapes = [(3, 375 + row, 500 - row) for row in range(-32, 32)]
    pixels = [rng.integers(256, size=shape, dtype=np.uint8) for shape in shapes]
    stream = streams.Stream(streams.ArrayDataset({"features": pixels}), streams.Shuffled(64, 32))
    stream = stream.map(transforms.Flip()).map(transforms.ColorJitter(0.4, 0.4, 0.4, 0.1))
    return streams.Loader(stream, steps_per_epoch=STEPS // 8, **options)


def _waits(case: str, make: Callable[..., streams.Loader]) -> Iterator[Result]:
    loaders = {
        "no worker": make(),
        "one thread": make(workers=1),
        "one process": make(workers=1, processes=True),
    }
    training = 0.0
    for _ in range(3):  # Loading is slower after a pause, so settle on a time that includes one.
        training = _wait_per_step(loaders["no worker"], training)
    rounds = [[_wait_per_step(loader, training) for loader in loaders.values()] for _ in range(3)]
    waits = dict(zip(loaders, map(statistics.median, zip(*rounds, strict=True)), strict=True))
    for name, wait in waits.items():
        hidden = None if name == "no worker" else 1 - wait / waits["no worker"]
        yield Result(case, name, wait * 1e3, "ms", hidden, "hidden", at_least=GOALS.get(name))


def run(folder: Path) -> Iterator[Result]:
    np.empty(31 << 20, np.uint8)  # As in `medians`.
    sizes = {"batch_size": 64, "unlabeled_batch_size": 448, "steps_per_epoch": STEPS}
    yield from _waits("Wait in a step", partial(_loader, 20_000, 32, **sizes))
    for name, processes in {"one thread": False, "one process": True}.items():
        short = _loader(
            20_000, 32, **sizes | {"steps_per_epoch": 1}, workers=1, processes=processes
        )
        waits = [_wait_per_step(short, 0) * 1e3 for _ in range(5)]
        yield Result("A loop of one step", name, statistics.median(waits), "ms")
    yield from _waits("Wait for ragged photographs", _photographs)

    batches = _loader(1000, 8, batch_size=4, workers=1).forever()
    drain(itertools.islice(batches, 5000))
    before = private_bytes()
    drain(itertools.islice(batches, 100_000))
    growth = (private_bytes() - before) / 2**20
    yield Result("Growth over 100,000 small steps", "one thread", growth, "MiB", at_most=1)
