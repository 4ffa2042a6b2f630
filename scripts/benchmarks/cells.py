"""Sparse rows: 40,000 cells of 5,000 genes, in memory, in one `.h5ad` file and in 20 gzipped ones.

Each of the 20 has its genes in an order of its own. scDataset cannot match genes, so it reads
the same cells from files in one order.
"""

import multiprocessing
import os
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import h5py
import numpy as np
import scipy.sparse

import streams
from benchmarks.harness import Result, drain, medians, peak_megabytes
from streams.formats.hdf5.writer import Split, write_hdf5

CELLS, GENES, PER_CELL, FILES, BATCH = 40_000, 5_000, 400, 20, 128
STEPS = -(-CELLS // BATCH)
COPIES, BUDGET_MB = 3, 36  # Three copies of the matrix take ten times this budget.


def run(folder: Path) -> Iterator[Result]:
    if not find_spec("anndata"):
        return
    matrix = _counts()
    plain = _write(folder / "plain.h5ad", matrix)
    gzipped = _write_parts(folder, matrix, shuffled=True)
    write_hdf5(folder / "repacked.hdf5", {"train": Split.of(streams.open_dataset(plain))})
    cases = {
        "a SciPy matrix in a mapping": {"features": matrix, "targets": np.arange(CELLS) % 10},
        "one plain .h5ad file": plain,
        "that file, repacked": folder / "repacked.hdf5",
        "20 gzipped .h5ad files": gzipped,
    }
    loaders = {case: _loader(given) for case, given in cases.items()}
    epochs = {case: partial(drain, loader) for case, loader in loaders.items()}
    times = medians({"SciPy": lambda: drain(_by_hand(matrix)), **epochs})
    for case in cases:
        step, ratio = times[case] / STEPS * 1e3, times[case] / times["SciPy"]
        yield Result("A step of sparse rows", case, step, "ms", ratio, "x SciPy's time", 1.3)
    if find_spec("scdataset"):
        yield from _beside_scdataset(_write_parts(folder, matrix, shuffled=False))
    by_columns = _write(folder / "columns.h5ad", matrix.tocsc())
    for case, paths in (("gzipped", gzipped), ("stored by columns", [by_columns])):
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
            peak = process.submit(_peak, paths * COPIES, folder).result()
        title = f"Private memory, at ten times a budget of {BUDGET_MB} MiB"
        yield Result(title, case, peak, "MiB", at_most=BUDGET_MB)


def _counts() -> Any:
    random = np.random.default_rng(0)
    places = random.integers(1, 2 * (GENES // PER_CELL) - 1, (CELLS, PER_CELL)).cumsum(1) % GENES
    values = random.geometric(0.5, places.size).astype(np.float32)
    arrays = values, places.astype(np.int32).ravel(), np.arange(CELLS + 1) * PER_CELL
    return scipy.sparse.csr_matrix(arrays, (CELLS, GENES))


def _write(path: Path, matrix: Any, genes: Any = range(GENES), **options: Any) -> Path:
    import anndata
    import pandas as pd

    cells = [f"{path.stem}-{number}" for number in range(matrix.shape[0])]
    obs = pd.DataFrame({"cell_type": pd.Categorical(np.arange(len(cells)) % 10)}, cells)
    var = pd.DataFrame(index=[f"gene{number}" for number in genes])
    anndata.AnnData(matrix, obs, var).write_h5ad(path, **options)
    return path


def _write_parts(folder: Path, matrix: Any, shuffled: bool) -> list[Path]:
    paths, random = [], np.random.default_rng(1)
    for number, rows in enumerate(np.array_split(np.arange(CELLS), FILES)):
        genes = random.permutation(GENES) if shuffled and number else np.arange(GENES)
        part, path = matrix[rows][:, genes].sorted_indices(), folder / f"{shuffled}-{number}.h5ad"
        paths.append(_write(path, part, genes, compression="gzip"))
    return paths


def _loader(given: Any) -> streams.Loader:
    dataset = streams.open_dataset(given)
    return streams.Loader(streams.Stream(dataset, streams.Shuffled(len(dataset), BATCH)))


def _by_hand(matrix: Any) -> Iterator[object]:
    order, targets = np.random.default_rng(0).permutation(CELLS), np.arange(CELLS) % 10
    for start in range(0, CELLS, BATCH):
        rows = order[start : start + BATCH]
        yield matrix[rows].toarray(), targets[rows]


def _beside_scdataset(paths: list[Path]) -> Iterator[Result]:
    """It shuffles blocks of rows and reads them in every epoch. Its fastest setting counts."""
    import anndata
    from scdataset import BlockShuffling, scDataset

    matrices = [anndata.io.sparse_dataset(h5py.File(path)["X"]) for path in paths]

    def fetch(_: object, rows: Any) -> Any:  # Quicker than through an AnnCollection.
        files, places = np.divmod(rows, CELLS // FILES)
        return scipy.sparse.vstack([matrices[n][places[files == n]] for n in np.unique(files)])

    def epoch(block: int, factor: int) -> None:
        hooks = {"fetch_callback": fetch, "batch_transform": lambda rows: rows.toarray()}
        drain(scDataset(range(CELLS), BlockShuffling(block_size=block), BATCH, factor, **hooks))

    loader, settings = _loader(paths), [(16, 256), (1024, 64), (1024, 256)]
    theirs = {f"blocks of {b:,}, {f} batches a fetch": partial(epoch, b, f) for b, f in settings}
    ours = {"first epoch": lambda: drain(_loader(paths)), "later": lambda: drain(loader)}
    times = medians(theirs | ours, rounds=2)
    best, case = min(theirs, key=times.__getitem__), "An epoch of 20 gzipped files"
    yield Result(case, f"scDataset, {best}", times[best], "s")
    for name in ours:
        ratio = times[best] / times[name]
        yield Result(case, f"streams, {name}", times[name], "s", ratio, "x as fast as scDataset")


def _peak(paths: list[Path], folder: Path) -> float:
    """How many megabytes of private memory opening `paths` and an epoch add at most."""
    os.environ.update(STREAMS_MEMORY_MB=str(BUDGET_MB), STREAMS_CACHE=str(folder / "cache"))
    return peak_megabytes(lambda: drain(_loader(paths)))
