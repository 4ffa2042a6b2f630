"""MNIST as float32 in each storage layout, on two cores: speed, private memory and bytes fetched.

Automatic chunks are h5py's choice for gzip, for rows of 784 and for images of (1, 28, 28). A first
epoch includes opening the file and selecting 100 labels. With one row to a chunk, both sides read
the same batches of 128 random rows from the system's cache, and keep none. Private memory is the
growth of the anonymous resident size in a new process, sampled each millisecond, over an epoch with
a budget of a tenth of the data, or over a repack of a quarter of the rows and of all. Bytes fetched
are those that Linux reads from the disk for 5 batches, after the file was dropped from its cache.
"""

import mmap
import multiprocessing
import os
import sys
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any

import h5py
import numpy as np

import streams
from benchmarks.harness import Result, drain, medians, mnist, peak_megabytes
from benchmarks.step import bare_gather
from streams.cli.repack import repack
from streams.formats.hdf5.store import HDF5Store
from streams.spec import Array

BUDGET_MB = 18


def run(folder: Path) -> Iterator[Result]:
    features, targets = mnist()

    def write(name: str, rows: Array, chunks: Any = None) -> Path:
        with h5py.File(folder / f"{name}.h5", "w") as file:
            compression = "gzip" if chunks else None
            file.create_dataset("features", data=rows, chunks=chunks, compression=compression)
            file["targets"] = targets[: len(rows)]
        return folder / f"{name}.h5"

    files = {
        "contiguous": write("contiguous", features),
        "one row to a chunk": write("rows", features, (1, 784)),
        "automatic chunks": write("automatic", features, True),
    }
    images = write("images", features.reshape(-1, 1, 28, 28), True)
    cores = os.sched_getaffinity(0)
    os.sched_setaffinity(0, sorted(cores)[:2])
    try:
        yield from _first_epoch("gzip, automatic chunks", files["automatic chunks"])
        yield from _first_epoch("gzip, automatic chunks of images", images)
        yield from _later_epochs(files["automatic chunks"], features, targets)
        yield from _row_chunks(files["one row to a chunk"])
        for name, path in files.items():
            peak = _in_new_process(_epoch_peak, path, folder)
            case = f"{features.nbytes >> 20} MB within a budget of {BUDGET_MB}"
            yield Result(case, name, peak, "MB", peak / BUDGET_MB, "x the budget", at_most=1)
        yield from _cold_rows(files["contiguous"], folder)
        quarter = write("quarter", features[:15_000], True)
        small, large = (
            _in_new_process(_repack_peak, path, folder)
            for path in (quarter, files["automatic chunks"])
        )
        yield Result(
            "repack", "private memory", large, "MB", large / small, "x a quarter of the rows", 1.2
        )
    finally:
        os.sched_setaffinity(0, cores)


def _first_epoch(case: str, path: Path) -> Iterator[Result]:
    def whole_read() -> None:
        with h5py.File(path) as file:
            file["features"][()]

    def first_epoch() -> None:
        drain(streams.semi_supervised(path, labeled=100, seed=1).train)

    peer, ours = medians({"h5py": whole_read, "streams": first_epoch}, rounds=5).values()
    yield Result(case, "h5py, one read of the array", peer, "s")
    name = "streams, opening and a first epoch"
    yield Result(case, name, ours, "s", peer / ours, "x as fast as h5py", at_least=2)


def _later_epochs(path: Path, features: Array, targets: Array) -> Iterator[Result]:
    data = streams.semi_supervised(path, labeled=100, seed=1)
    bare = bare_gather(features, targets, np.array(data.selection.labeled))
    contenders = {"bare": lambda: drain(bare()), "streams": lambda: drain(data.train)}
    peer, ours = medians(contenders, rounds=31).values()
    case, step = "gzip, automatic chunks", ours / len(data.train) * 1e6
    yield Result(case, "streams, a later step", step, "µs", ours / peer, "x the bare gather", 1.1)


def _row_chunks(path: Path) -> Iterator[Result]:
    dataset = streams.open_dataset(path, sources=["features"])
    batches = np.random.default_rng(0).permutation(len(dataset))[: 50 * 128].reshape(50, 128)
    loader = streams.Loader(streams.Stream(dataset, streams.Shuffled(batches.ravel(), 128)))
    with h5py.File(path) as file:
        array = file["features"]
        contenders = {
            "h5py": lambda: drain(
                np.stack([array[row] for row in rows]) for rows in batches.tolist()
            ),
            "streams": lambda: drain(loader),
        }
        peer, ours = (time / len(batches) for time in medians(contenders, rounds=11).values())
    case = "gzip, one row to a chunk, 128 rows"
    yield Result(case, "h5py, a loop over the rows", peer * 1e3, "ms")
    yield Result(case, "streams", ours * 1e3, "ms", peer / ours, "x as fast as h5py", at_least=3)


def _cold_rows(path: Path, folder: Path) -> Iterator[Result]:
    ours, plain = (_in_new_process(_fetched, path, folder, mapped) for mapped in (False, True))
    if not plain:
        print(f"{folder} is not on a disk, so bytes fetched are left out", file=sys.stderr)
        return
    # A row that straddles two pages needs both.
    needed = 500 * (784 * 4 + mmap.PAGESIZE) / 2**20
    case = "500 rows not in the system's cache"
    yield Result(case, "numpy.memmap", plain, "MB", plain / needed, "x their pages")
    yield Result(case, "streams", ours, "MB", ours / needed, "x their pages", at_most=1.2)


def _in_new_process(work: Callable[..., float], path: Path, folder: Path, *rest: Any) -> float:
    context = multiprocessing.get_context("spawn")
    with ProcessPoolExecutor(1, context, _with_small_budget, (folder,)) as process:
        return process.submit(work, path, *rest).result()


def _with_small_budget(folder: Path) -> None:
    os.environ.update(STREAMS_MEMORY_MB=str(BUDGET_MB), STREAMS_CACHE=str(folder / "cache"))


def _epoch_peak(path: Path) -> float:
    open_data = streams.semi_supervised
    return peak_megabytes(lambda: drain(open_data(path, labeled=100, seed=1).train))


def _repack_peak(path: Path) -> float:
    return peak_megabytes(lambda: repack(HDF5Store(path), path.with_name("repacked.hdf5")))


def _fetched(path: Path, plain_map: bool) -> float:
    """The megabytes read from the disk for random rows of a file that is not cached."""

    def read_bytes() -> int:
        return int(Path("/proc/self/io").read_text().split("read_bytes:")[1].split()[0])

    dataset = streams.open_dataset(path, sources=["features"])
    batches = np.random.default_rng(0).permutation(len(dataset))[:500].reshape(5, 100)
    with h5py.File(path) as file:
        offset, shape = file["features"].id.get_offset(), file["features"].shape
    with path.open("rb") as stream:
        os.fsync(stream.fileno())
        os.posix_fadvise(stream.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)
    read = (
        np.memmap(path, np.float32, "r", offset, shape).__getitem__ if plain_map else dataset.read
    )
    before = read_bytes()
    drain(map(read, batches))
    return (read_bytes() - before) / 2**20
