"""What an order needs to know of rows: their weights, their lengths, and how they are stored."""

import math
from collections.abc import Iterable, Sequence

import numpy as np
from numpy.typing import ArrayLike

from streams.datasets import Dataset, Extents, Subset, inputs_of
from streams.datasets.extents import extents_in
from streams.errors import unknown_name
from streams.progress import progress_bar
from streams.spec import Array, Rows, Spec

_RUN_BYTES = 64 << 10
_FEWEST_RUNS = 16


def amounts(values: ArrayLike, title: str, noun: str, rows: Rows | None = None) -> Array:
    """Return a float64 copy of `values`, which are one finite `noun`, 0 or more, for each row."""
    array = np.asarray(values)
    if array.dtype.kind not in "biuf" or not array.ndim or array.shape[1:] not in ((), (1,)):
        raise TypeError(
            f"{title} must be one number for each row, but has shape {array.shape} and dtype "
            f"{array.dtype}. Pass a flat array of numbers."
        )
    array = np.where(np.ma.getmask(values), np.nan, array).astype(np.float64, copy=False).ravel()
    if len(bad := np.flatnonzero(~np.isfinite(array) | (array < 0))):
        row = bad[0] if rows is None else rows[bad[0]]
        raise ValueError(
            f"{title} has {array[bad[0]]:g} for row {row}"
            + f", and {len(bad) - 1:,} more like it" * (len(bad) > 1)
            + f". Give each row a finite {noun} of 0 or more."
        )
    return array


def lengths_of(dataset: Dataset, source: str, rows: Rows) -> Array:
    """The length of `source` in each of `rows`. They are read only if their column doesn't know."""
    if source not in dataset.spec:
        raise unknown_name("source", source, dataset.spec, "what that side shows")
    spec = dataset.spec[source]
    if spec.ragged and (shapes := dataset.stored_column(source).shapes()) is not None:
        sizes = shapes[rows]
    elif spec.ragged or (spec.shape in ((), (1,)) and spec.dtype.kind in "iufUSOT"):
        sizes = _measured(Subset(dataset, rows, [source]), source, spec)
    else:
        raise ValueError(
            f"by_length finds no lengths in {source!r}, whose rows are all {spec}. Name a source "
            "of ragged rows or of text or, for rows that are padded already, one of their lengths."
        )
    if len(sizes):
        sizes = sizes[:, np.ptp(sizes, axis=0).argmax() if np.ptp(sizes, axis=0).any() else -1]
    return amounts(sizes.ravel(), f"The source {source!r}", "length", rows)


def _measured(dataset: Dataset, source: str, spec: Spec) -> Array:
    """Read all rows, and return a line of sizes for each."""
    sizes: list[Array] = []
    with progress_bar(f"Measuring {source!r}", len(dataset)) as bar:
        for block in dataset.blocks():
            values = block[source]
            if spec.ragged:
                values = np.array([row.shape for row in values])
            elif spec.dtype.kind in "USOT":
                try:
                    values = np.fromiter(map(len, values.ravel().tolist()), np.int64, len(values))
                except TypeError as error:
                    raise ValueError(
                        f"by_length cannot measure a row of {source!r}: {error}. "
                        "Give a row without text the empty text, or name another source."
                    ) from None
            sizes.append(values.reshape(len(values), -1))
            bar.update(len(values))
    return np.concatenate(sizes) if sizes else np.zeros(0)


def extents_of(dataset: Dataset, sources: Iterable[str] = ()) -> Extents | None:
    """How the one with the most bytes is stored, of `sources` or the inputs, if all can tell."""
    sizes: dict[float, Extents] = {}
    for source in sources or _shown(dataset):
        if (extents := extents_in(column := dataset.stored_column(source))) is None:
            return None
        # Small rows far apart have extents that are mostly holes.
        own = math.inf if column.spec.dtype.hasobject else column.spec.nbytes or math.inf
        sizes.setdefault(min(int(extents.nbytes.sum()), own * len(column)), extents)
    return sizes[max(sizes)]


def is_remote(dataset: Dataset) -> bool:
    """Whether any of its inputs come from a server."""
    return any(dataset.stored_column(source).is_remote() for source in _shown(dataset))


def sample_of(dataset: Dataset, rows: Rows | None, nbytes: int) -> Rows | None:
    """Runs of about `nbytes` in all, from all over the ascending `rows`, each of one request.

    They follow from how the rows are stored alone. `None` stands for all rows, here too.
    """
    count = len(dataset if rows is None else rows)
    if not count or (extents := extents_of(dataset)) is None:
        return rows
    bounds, sizes = extents.bounds, extents.nbytes
    if (total := int(sizes.sum())) * count <= nbytes * len(dataset):
        return rows
    divisible = np.broadcast_to(extents.divisible, len(sizes))
    each = max(total // len(dataset), 1)
    height = max(_RUN_BYTES // each, 1)
    cost = int(np.where(divisible, height * each, sizes) @ (sizes / total))
    runs = np.arange(min(max(nbytes // cost, _FEWEST_RUNS), count))
    # One from each equal stretch, at a place that drifts, so that no period of the file hides.
    places = ((runs + runs * 0.618 % 1) * (count / len(runs))).astype(np.int64)
    firsts = places if rows is None else rows[places]
    owners = bounds.searchsorted(firsts, "right") - 1
    # Of a large extent, only as many rows are read as the run's share of the bytes holds.
    heights = np.where(divisible[owners], height, max(nbytes // len(runs) // each, 1))
    lows = np.maximum(np.minimum(firsts, bounds[owners + 1] - heights), bounds[owners])
    ends = np.array([lows, np.minimum(lows + heights, bounds[owners + 1])])
    ends = ends if rows is None else rows.searchsorted(ends)
    chosen = np.unique(np.concatenate(list(map(np.arange, *ends))))
    return chosen if rows is None else rows[chosen]


def _shown(dataset: Dataset) -> Sequence[str]:
    return inputs_of(dataset) or dataset.sources
