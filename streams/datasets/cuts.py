"""Copying windows out of one source, and no more of it than its storage forces."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from itertools import pairwise, repeat
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from streams.datasets.base import Dataset, Reader
from streams.datasets.column import Seekable
from streams.spec import Array, Rows, Spec, known, no_rows

Cutter = Callable[[Rows, Rows], Array]
"""From the parent and the start of each window to a batch."""

_FETCH_BYTES = 32 << 20  # Of whole parents at once, where they cannot be read in part.
_WORTH_A_GATHER = 32  # Windows of one parent, which are otherwise copied one by one.


@dataclass(frozen=True, eq=False)
class Cut:
    """What a window takes of `source`: `size` places of `axis`, or else one place and no axis.

    Attributes:
        whole: A row before it is cut.
        lengths: Each row's length along `axis`.
        offset: How far after the window's start the part begins.
    """

    source: str
    whole: Spec
    lengths: Rows
    axis: int
    size: int | None
    offset: int = 0

    def spec(self) -> Spec:
        """A row after it is cut."""
        row, axis = self.whole, self.axis
        shape, axes, kind = [*row.shape], [*row.axes], row.kind
        columns = row.columns if axis < len(shape) - 1 else ()
        shape[axis] = self.size
        if self.size is None:
            del shape[axis], axes[axis : axis + 1]
            kind = kind if shape and kind != "signal" else None
        return replace(row, shape=tuple(shape), axes=tuple(axes), columns=columns, kind=kind)

    def sliding(self, rows: Array) -> Array:
        """A view of equally long `rows`, in which `[parent, start]` is that window's part."""
        axis = self.axis + 1
        if self.size is None:
            return np.moveaxis(rows, axis, 1)[:, self.offset :]
        return np.moveaxis(sliding_window_view(rows, self.size, axis), (axis, -1), (1, axis + 1))

    def open(self, dataset: Dataset) -> Cutter:
        """Return the quickest way to copy these parts of `dataset`. It is thread-safe."""
        spec, column = self.spec(), dataset.stored_column(self.source)
        rows = column.in_place()
        if isinstance(rows, np.ndarray):
            windows = self.sliding(rows)
            return lambda parents, starts: np.ascontiguousarray(
                windows[parents, starts], spec.dtype
            )
        if rows is not None:
            return partial(self._by_parent, spec, partial(map, rows))
        largest = int(self.lengths.max()) * (spec.nbytes or 0) // (self.size or 1)
        at_once = max(1, _FETCH_BYTES // largest) if largest else 1
        return partial(self._by_parent, spec, _Fetcher(dataset.reader({"": self.source}), at_once))

    def _by_parent(
        self, spec: Spec, fetch: Callable[[list[int]], Iterable[Any]], parents: Rows, starts: Rows
    ) -> Array:
        """Cut the windows of one parent after another, each of which `fetch` gives once."""
        if not len(parents):
            return no_rows(spec)
        order = parents.argsort(kind="stable")
        parents, starts, slots = parents[order], starts[order], order.tolist()
        edges = [0, *((parents[1:] != parents[:-1]).nonzero()[0] + 1).tolist(), len(order)]
        distinct, axis, is_ragged = parents[edges[:-1]], self.axis, spec.ragged
        shape, dtype = ((), object) if is_ragged else (known(spec.shape), spec.dtype)
        batch, parts = np.empty((len(order), *shape), dtype), self._indices(starts)
        each = zip(fetch(distinct.tolist()), self.lengths[distinct].tolist(), strict=True)
        for (row, length), (low, high) in zip(each, pairwise(edges), strict=True):
            if row.shape[axis] != length:
                raise ValueError(
                    f"Row {parents[low]} of {self.source!r} has the length {row.shape[axis]:,}, "
                    f"and had {length:,} when its windows were counted. A dataset must give the "
                    "same row at every read."
                )
            if isinstance(row, Seekable):
                for n, part in self._sought(row, starts[low:high]):
                    batch[slots[low + n]] = (
                        np.array(part, spec.dtype, order="C") if is_ragged else part
                    )
            elif is_ragged:
                for n in range(low, high):
                    batch[slots[n]] = np.array(row[parts[n]], spec.dtype, order="C")
            elif high - low < _WORTH_A_GATHER:
                for n in range(low, high):
                    batch[slots[n]] = row[parts[n]]
            else:
                batch[order[low:high]] = self.sliding(row[None])[0, starts[low:high]]
        return batch

    def _sought(self, row: Seekable, starts: Rows) -> Iterator[tuple[int, Array]]:
        """Yield the place in `starts` and the part of each window. Near ones are read as one."""
        order, reach = starts.argsort(), self.offset + (self.size or 1)
        far = np.diff(starts[order]) >= reach + row.grains[self.axis]
        block = [slice(0, size) for size in row.shape]
        for near in np.split(order, np.flatnonzero(far) + 1):
            first = int(starts[near[0]])
            block[self.axis] = slice(first, int(starts[near[-1]]) + reach)
            windows = self.sliding(row.read(tuple(block))[None])[0]
            yield from ((n, windows[starts[n] - first]) for n in near.tolist())

    def _indices(self, starts: Rows) -> list[Any]:
        """For each of `starts`, what indexes its part of a row."""
        parts: list[Any] = (starts + self.offset).tolist()
        if self.size is not None:
            parts = list(map(slice, parts, (starts + self.size).tolist()))
        return (
            list(zip(*[repeat(slice(None))] * self.axis, parts, strict=False))
            if self.axis
            else parts
        )


class _Fetcher:
    """Reads whole parents, so many `at_once`. It keeps the last, for a pass in order."""

    def __init__(self, read: Reader, at_once: int) -> None:
        self.read, self.at_once = read, at_once
        self.last: tuple[int, Any] = (-1, None)

    def __call__(self, parents: list[int]) -> Iterator[Array]:
        last, row = self.last
        if parents[0] == last:
            yield row
            parents = parents[1:]
        for start in range(0, len(parents), self.at_once):
            some = parents[start : start + self.at_once]
            rows = self.read(np.array(some, np.int64))[""]
            self.last = some[-1], rows[-1]
            yield from rows
