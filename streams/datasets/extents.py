"""Arithmetic on `Extents`: of rows that are joined, picked or wanted for one batch."""

from collections.abc import Sequence
from itertools import pairwise

import numpy as np

from streams.datasets.column import Column, Extents
from streams.spec import Array, Rows

GRAIN = 32 << 10
"""So many bytes cost less than a request. Smaller rows share an extent."""

_LARGEST_RUN = 4 << 20


def extents_in(column: Column) -> Extents | None:
    """The extents of `column`. One that has none can give any row alone, if it knows their size."""
    if (extents := column.extents()) is not None:
        return extents
    count, spec = len(column), column.spec
    if spec.nbytes is not None:
        return evenly(count, spec.nbytes)
    if (shapes := column.shapes()) is None:
        return None
    return of_sizes(shapes.prod(axis=1, dtype=np.int64) * spec.dtype.itemsize)


def evenly(count: int, size: int, height: int = 0, first: int = 0) -> Extents:
    """Rows of `size` bytes: contiguous, or from row `first` of chunks that have `height` rows."""
    if not height:
        return Extents(np.array([0, count]), np.array([count * size]), divisible=True)
    height *= max(1, GRAIN // max(1, height * size))
    bounds = np.unique(np.arange(-(first % height), count + height, height).clip(0, count))
    return Extents(bounds, np.diff(bounds) * size)


def of_sizes(sizes: Array, breaks: Rows | None = None) -> Extents:
    """Rows of `sizes` bytes, which lie end to end but for the `breaks`."""
    ends = np.append(0, np.cumsum(sizes, dtype=np.int64))
    cuts = np.flatnonzero(np.diff(ends // GRAIN)) + 1
    bounds = np.unique(np.concatenate([[0, len(sizes)], cuts, [] if breaks is None else breaks]))
    bounds = bounds.astype(np.int64)
    return Extents(bounds, np.diff(ends[bounds]), breaks)


def joined(each: Sequence[Extents]) -> Extents:
    """The extents of columns that follow each other."""
    starts = np.cumsum([0, *(own.bounds[-1] for own in each)])
    pairs = list(zip(each, starts, strict=False))
    bounds = np.concatenate([[0], *(own.bounds[1:] + start for own, start in pairs)])
    breaks = [own.breaks + start for own, start in pairs if own.breaks is not None]
    return Extents(
        bounds,
        np.concatenate([own.nbytes for own in each]),
        np.unique(np.concatenate([starts[1:-1], *breaks])),
        np.concatenate([np.broadcast_to(own.divisible, len(own.nbytes)) for own in each]),
    )


def picked(extents: Extents, rows: Rows) -> Extents:
    """The extents of some ascending `rows`. Each has the bytes of the holes within it too."""
    edges = _runs(extents, rows, GRAIN)
    firsts, lasts = rows[edges[:-1]], rows[edges[1:] - 1]
    low, high = _span(extents, firsts)[0], _span(extents, lasts)[1]
    homes = np.zeros(len(firsts), int) if extents.breaks is None else _homes(extents, firsts)
    is_apart = (low[1:] - high[:-1] > GRAIN) | (np.diff(homes) > 0)
    low[1:] = np.where(is_apart, low[1:], high[:-1])
    return Extents(edges, (high - low).astype(np.int64), edges[1:-1][is_apart])


def runs_of(extents: Extents, rows: Rows) -> list[Rows]:
    """Share some ascending `rows` among requests. Each fetches from its first row to its last."""
    return [rows[low:high] for low, high in pairwise(_runs(extents, rows, _LARGEST_RUN).tolist())]


def _runs(extents: Extents, rows: Rows, most: int) -> Rows:
    """Where to cut `rows` into runs of about `most` bytes, without a wide gap or a break."""
    if not len(rows):
        return np.zeros(1, np.int64)
    low, high = _span(extents, rows)
    is_cut = (low[1:] - high[:-1] > GRAIN) | (np.diff(low // most) > 0)
    if extents.breaks is not None:
        is_cut |= np.diff(_homes(extents, rows)) > 0
    return np.concatenate([[0], np.flatnonzero(is_cut) + 1, [len(rows)]])


def _span(extents: Extents, rows: Rows) -> tuple[Rows, Rows]:
    """The first byte that each row needs, and the end of the last, counted over all extents."""
    bounds, nbytes = extents.bounds, np.asarray(extents.nbytes, np.int64)
    owners = bounds.searchsorted(rows, "right") - 1
    divisible = np.broadcast_to(extents.divisible, len(nbytes))[owners]
    sizes = nbytes[owners] // np.where(divisible, bounds[owners + 1] - bounds[owners], 1)
    low = nbytes.cumsum()[owners] - nbytes[owners] + (rows - bounds[owners]) * sizes * divisible
    return low, low + sizes


def _homes(extents: Extents, rows: Rows) -> Rows:
    return np.sort(extents.breaks).searchsorted(rows, "right")  # type: ignore[arg-type]
