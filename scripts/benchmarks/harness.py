"""Timing contenders in turn, and the results that the benchmark prints."""

import gc
import os
import statistics
import threading
import time
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np


@dataclass(frozen=True)
class Result:
    """One line of the table: a median and, where there is one, a ratio and its goal."""

    case: str
    contender: str
    value: float
    unit: str
    ratio: float | None = None
    ratio_to: str = ""
    """What the ratio means, such as "x the bare gather's time" or "x as fast as h5py"."""
    at_most: float | None = None
    at_least: float | None = None


def medians(
    contenders: Mapping[str, Callable[[], object]],
    rounds: int = 7,
    clock: Callable[[], float] = time.perf_counter,
) -> dict[str, float]:
    """Time the contenders in turn, after one warm-up each, and return their median seconds."""
    # glibc trims its heap, which slows fresh batches by page faults. One large discarded
    # allocation raises its threshold, for every contender alike.
    np.empty(31 << 20, np.uint8)
    times: dict[str, list[float]] = {name: [] for name in contenders}
    for _ in range(rounds + 1):
        for name, work in contenders.items():
            gc.collect()
            start = clock()
            work()
            times[name].append(clock() - start)
    return {name: statistics.median(taken[1:]) for name, taken in times.items()}


def drain(batches: Iterable[Any]) -> None:
    """Run through `batches`, holding each until the next, as a training loop does."""
    for _batch in batches:
        pass


def private_bytes() -> int:
    """This process's resident memory, without mapped files. Linux only."""
    status = Path("/proc/self/status").read_text()
    return int(status.split("RssAnon:")[1].split()[0]) << 10


def peak_megabytes(work: Callable[[], object]) -> float:
    """How many megabytes of private memory `work` adds at most."""
    sizes, done = [private_bytes()], threading.Event()

    def watch() -> None:
        while not done.wait(0.001):
            sizes.append(private_bytes())

    watcher = threading.Thread(target=watch)
    watcher.start()
    try:
        work()
    finally:
        done.set()
        watcher.join()
    return (max(sizes) - sizes[0]) / 2**20


def mnist_folder() -> Path | None:
    """The folder of MNIST's IDX files that `--mnist` named; `None` means download them."""
    folder = os.environ.get("BENCHMARK_MNIST")
    return Path(folder) if folder else None


def mnist() -> tuple[np.ndarray, np.ndarray]:
    """MNIST's training rows: float32 features of shape (60000, 784) in 0..1, and the labels."""
    import streams

    dataset = streams.open_dataset("mnist")
    features = dataset.whole("features").reshape(len(dataset), -1) / np.float32(255)
    return features, dataset.whole("targets").ravel().copy()
