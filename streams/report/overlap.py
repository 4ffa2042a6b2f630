"""Evaluated rows that training sees too: the very same stored rows, or equal copies."""

import hashlib
from collections.abc import Hashable, Iterable, Iterator, Mapping

import numpy as np

from streams.datasets import ArrayColumn, Column, ColumnDataset, Dataset, Subset
from streams.datasets.derived import Picked
from streams.datasets.wrappers import View
from streams.formats.hdf5.readers.base import StoredColumn
from streams.labels.values import BLOCK, as_text
from streams.progress import progress_bar
from streams.spec import Array, Rows, is_ragged

Trained = Mapping[str, tuple[Dataset, Rows]]
Counts = dict[str, dict[str, int]]


def shared_rows(trained: Trained, evaluated: Mapping[str, Dataset]) -> Counts:
    """Count, for each evaluated split, the rows that each side reads from the same place.

    It reads no rows, and knows slices of one array, splits of one file, and files of one name.
    """
    counts: Counts = {split: dict.fromkeys(trained, 0) for split in evaluated}
    nothing = np.zeros(0, np.int64)
    for split, dataset in evaluated.items():
        for side, (training, rows) in trained.items():
            if training.names is not None and dataset.names is not None:
                names = {training.names[row] for row in rows}
                counts[split][side] = sum(name in names for name in dataset.names)
            elif _locate(training, nothing)[0] == _locate(dataset, nothing)[0]:
                places = _locate(dataset, np.arange(len(dataset)))[1]
                blocks = (rows[start : start + BLOCK] for start in range(0, len(rows), BLOCK))
                trained_places = (_locate(training, block)[1] for block in blocks)
                counts[split][side] = _count_among(places, trained_places)
    return counts


def identical_rows(trained: Trained, evaluated: Mapping[str, Dataset]) -> Counts:
    """Count, for each evaluated split, the rows whose features equal one on each side.

    It reads each row once, and keeps 8 bytes of it. Dtype and shape are ignored.
    """
    if not evaluated:
        return {}
    sides = {side: _hashes(Subset(dataset, rows)) for side, (dataset, rows) in trained.items()}
    splits = {split: _hashes(dataset) for split, dataset in evaluated.items()}
    return {
        split: {side: _count_among(hashes, [seen]) for side, seen in sides.items()}
        for split, hashes in splits.items()
    }


def _count_among(values: Array, blocks: Iterable[Array]) -> int:
    """How many of `values` occur in any of the `blocks`."""
    distinct, repeats = np.unique(values, return_counts=True)
    found = np.zeros(len(distinct), bool)
    for block in blocks if len(values) else ():
        places = np.searchsorted(distinct[:-1], block)
        found[places[distinct[places] == block]] = True
    return int(repeats[found].sum())


def _source(dataset: Dataset) -> str:
    """The source that tells rows apart."""
    inputs = [source for source in dataset.sources if source != "targets"] or ["targets"]
    return "features" if "features" in inputs else inputs[0]


def _locate(dataset: Dataset, rows: Rows) -> tuple[Hashable, Rows]:
    """What finally stores `rows`, and where in it they lie."""
    if isinstance(dataset, View):
        subset = dataset.rows if isinstance(dataset, Subset) else None
        return _locate(dataset.base, rows if subset is None else subset[rows])
    if isinstance(dataset, ColumnDataset):
        return _locate_in(dataset.columns[_source(dataset)], rows)
    return id(dataset), rows


def _locate_in(column: Column, rows: Rows) -> tuple[Hashable, Rows]:
    if isinstance(column, Picked):
        return _locate_in(column.parts[0], column.rows[rows])
    if isinstance(column, StoredColumn):
        start = column.window.start
        return (
            column.array.holder.path.resolve(),
            column.array.path,
        ), rows + start if start else rows
    if isinstance(column, ArrayColumn) and column.array.strides[0] and column.array.size:
        owner = array = column.array
        while isinstance(owner.base, np.ndarray):
            owner = owner.base
        addresses = rows * array.strides[0]
        addresses += array.ctypes.data
        return id(owner), addresses
    return id(column), rows


def _hashes(dataset: Dataset) -> Array:
    source, found = _source(dataset), bytearray()
    with progress_bar("Comparing rows", len(dataset)) as bar:
        for block in dataset.blocks([source]):
            for row in _comparable(block[source]):
                found += hashlib.sha256(row).digest()[:8]
            bar.update(len(block[source]))
    return np.frombuffer(found, np.uint64)


def _comparable(block: Array) -> Iterator[bytes]:
    """The bytes of each row, alike for equal values of any dtype."""
    for rows in (row[None] for row in block) if is_ragged(block) else [block]:
        table = rows.reshape(len(rows), rows.size // len(rows))
        if table.dtype.kind in "biuf":
            # Adding zero turns -0.0 into 0.0.
            yield from (row.tobytes() for row in table + np.zeros(1))
        else:
            yield from ("\0".join(map(as_text, row)).encode() for row in table.tolist())
