"""What an order needs to know of rows: their weights, their lengths, and how they are stored."""

import numpy as np
from numpy.typing import ArrayLike

from streams.datasets import Column, Dataset, Extents, Subset, inputs_of
from streams.errors import unknown_name
from streams.progress import progress_bar
from streams.spec import Array, Rows, Spec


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


def extents_of(dataset: Dataset) -> Extents:
    """How the input with the most bytes is stored."""
    sources = inputs_of(dataset) or dataset.sources
    known = [found for s in sources if (found := _extents(dataset.stored_column(s))) is not None]
    if len(known) < len(sources):
        raise ValueError(
            "by_block needs to know the bytes of the rows without reading them, and this dataset "
            "doesn't tell. Use the usual shuffle, or store it in a format that does."
        )
    return max(known, key=lambda extents: int(extents.nbytes.sum()))


def _extents(column: Column) -> Extents | None:
    """A column that has no extents can give any row alone."""
    if (extents := column.extents()) is not None:
        return extents
    count, spec = len(column), column.spec
    if spec.nbytes is not None:
        return Extents(np.array([0, count]), np.array([count * spec.nbytes]), divisible=True)
    if (shapes := column.shapes()) is None:
        return None
    return Extents(np.arange(count + 1), shapes.prod(axis=1, dtype=np.int64) * spec.dtype.itemsize)
