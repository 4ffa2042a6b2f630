"""The same 64,000 rows in 1, 200 and 2,000 files: a step, and opening them."""

from collections.abc import Iterator
from pathlib import Path

import h5py
import numpy as np

import streams
from benchmarks.harness import Result, drain, medians

ROWS, WIDTH, BATCH = 64_000, 64, 256


def run(folder: Path) -> Iterator[Result]:
    for count in (1, 200, 2000):
        paths, case = _written(folder, count), f"64,000 rows in {count:,} file{'s' * (count > 1)}"
        yield _opening(case, paths, 3 if count > 1 else None)
        yield _step(case, paths)
    uneven = _written(folder, 200, growth=1)
    yield _opening("200 files that all differ in length", uneven, 3)
    yield _step("200 files that all differ in length", uneven)
    yield _decoded_step("200 gzipped files", _written(folder, 200, growth=2, compression="gzip"))


def _opening(case: str, paths: list[Path], goal: float | None) -> Result:
    times = medians({"h5py": lambda: _look(paths), "streams": lambda: streams.open_dataset(paths)})
    ratio = times["streams"] / times["h5py"]
    return Result(case, "opening", times["streams"] * 1e3, "ms", ratio, "x h5py's time", goal)


def _written(folder: Path, count: int, growth: int = 0, **storage: str) -> list[Path]:
    random = np.random.default_rng(0)
    paths = [folder / f"part-{count}-{growth}-{number}.h5" for number in range(count)]
    for number, path in enumerate(paths):
        features = random.random((ROWS // count + growth * number, WIDTH), np.float32)
        with h5py.File(path, "w") as file:
            file.create_dataset("X", data=features, **storage)
            file.create_dataset("y", data=np.arange(len(features)) % 10, **storage)
    return paths


def _look(paths: list[Path]) -> list[list[tuple[np.dtype, int, tuple[int, ...]]]]:
    """Learn from h5py what it takes to map both arrays of each file."""
    found = []
    for path in paths:
        with h5py.File(path) as file:
            found.append([(a.dtype, a.id.get_offset(), a.shape) for a in (file["X"], file["y"])])
    return found


def _loader(paths: list[Path]) -> streams.Loader:
    """An epoch has as many rows, however many the files have."""
    dataset = streams.open_dataset(paths)
    rows = np.sort(np.random.default_rng(0).permutation(len(dataset))[:ROWS])
    scheme = streams.Shuffled(rows if len(dataset) > ROWS else ROWS, BATCH)
    return streams.Loader(streams.Stream(dataset, scheme))


def _decoded_step(case: str, paths: list[Path]) -> Result:
    loader, dataset = _loader(paths), streams.open_dataset(paths)
    arrays = [dataset.whole(source) for source in dataset.sources]

    def by_hand() -> Iterator[object]:
        for rows in np.random.default_rng(0).permutation(len(dataset))[:ROWS].reshape(-1, BATCH):
            yield [array.take(rows, 0) for array in arrays]

    times = medians({"gather": lambda: drain(by_hand()), "streams": lambda: drain(loader)})
    step, ratio = times["streams"] / (ROWS // BATCH) * 1e3, times["streams"] / times["gather"]
    return Result(case, "a step", step, "ms", ratio, "x a bare gather in memory")


def _step(case: str, paths: list[Path]) -> Result:
    loader, steps = _loader(paths), ROWS // BATCH
    if len(paths) != 200:  # One file needs no loop, and 2,000 maps pass the usual limit.
        seconds = medians({"streams": lambda: drain(loader)}, rounds=1)["streams"]
        return Result(case, "a step", seconds / steps * 1e3, "ms")
    maps = []
    for path, arrays in zip(paths, _look(paths), strict=True):
        whole = np.memmap(path, mode="r")
        maps.append([np.ndarray(shape, dtype, whole, offset) for dtype, offset, shape in arrays])
    features, targets = zip(*maps, strict=True)
    starts = np.cumsum([0, *map(len, targets)])

    def by_hand() -> Iterator[object]:
        for rows in np.random.default_rng(0).permutation(starts[-1])[:ROWS].reshape(-1, BATCH):
            files = np.asarray(starts.searchsorted(rows, "right") - 1)
            pairs = list(zip(files.tolist(), (rows - starts[files]).tolist(), strict=True))
            yield [np.array([own[n][row] for n, row in pairs]) for own in (features, targets)]

    times = medians({"maps": lambda: drain(by_hand()), "streams": lambda: drain(loader)})
    ratio, peer = times["streams"] / times["maps"], "x a loop over open maps"
    return Result(case, "a step", times["streams"] / steps * 1e3, "ms", ratio, peer, 1.5)
