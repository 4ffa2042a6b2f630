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
    yield _opening("200 files that all differ in length", _written(folder, 200, growth=1), None)


def _opening(case: str, paths: list[Path], goal: float | None) -> Result:
    times = medians({"h5py": lambda: _look(paths), "streams": lambda: streams.open_dataset(paths)})
    ratio = times["streams"] / times["h5py"]
    return Result(case, "opening", times["streams"] * 1e3, "ms", ratio, "x h5py's time", goal)


def _written(folder: Path, count: int, growth: int = 0) -> list[Path]:
    random = np.random.default_rng(0)
    paths = [folder / f"part-{count}-{growth}-{number}.h5" for number in range(count)]
    for number, path in enumerate(paths):
        features = random.random((ROWS // count + growth * number, WIDTH), np.float32)
        with h5py.File(path, "w") as file:
            file["X"], file["y"] = features, np.arange(len(features)) % 10
    return paths


def _look(paths: list[Path]) -> list[list[tuple[np.dtype, int, tuple[int, ...]]]]:
    """Learn from h5py what it takes to map both arrays of each file."""
    found = []
    for path in paths:
        with h5py.File(path) as file:
            found.append([(a.dtype, a.id.get_offset(), a.shape) for a in (file["X"], file["y"])])
    return found


def _step(case: str, paths: list[Path]) -> Result:
    stream = streams.Stream(streams.open_dataset(paths), streams.Shuffled(ROWS, BATCH))
    loader, steps = streams.Loader(stream), ROWS // BATCH
    if len(paths) != 200:  # One file needs no loop, and 2,000 maps pass the usual limit.
        seconds = medians({"streams": lambda: drain(loader)}, rounds=1)["streams"]
        return Result(case, "a step", seconds / steps * 1e3, "ms")
    maps = []
    for path, arrays in zip(paths, _look(paths), strict=True):
        whole = np.memmap(path, mode="r")
        maps.append([np.ndarray(shape, dtype, whole, offset) for dtype, offset, shape in arrays])
    features, targets = zip(*maps, strict=True)

    def by_hand() -> Iterator[object]:
        for rows in np.random.default_rng(0).permutation(ROWS).reshape(-1, BATCH):
            files, places = np.divmod(rows, ROWS // len(paths))
            pairs = list(zip(files.tolist(), places.tolist(), strict=True))
            yield [np.array([own[n][row] for n, row in pairs]) for own in (features, targets)]

    times = medians({"maps": lambda: drain(by_hand()), "streams": lambda: drain(loader)})
    ratio, peer = times["streams"] / times["maps"], "x a loop over open maps"
    return Result(case, "a step", times["streams"] / steps * 1e3, "ms", ratio, peer, 1.5)
