"""Windows of recordings and slices of volumes, as the rows of a dataset.

A window is a *parent*, which is a row of the base, and a start. Both follow from its number, so
nothing is stored for each window:

    lengths 10, 3, 7; size 4, stride 3  ->  (0, 0) (0, 3) (0, 6) (2, 0) (2, 3)
"""

from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from streams.compat import Recipe
from streams.datasets.base import Dataset, Reader, SourceColumn
from streams.datasets.column import Column
from streams.datasets.concatenated import ChainedColumn
from streams.datasets.derived import Derived, Picked
from streams.datasets.names import Names
from streams.datasets.timelines import Timeline, annotates
from streams.errors import hearing
from streams.spec import Array, Batch, Rows, Spec, fresh, known, no_rows, truth_in

PARENT = "parent"

_FETCH_BYTES = 32 << 20  # Of whole parents at once, where they cannot be read in part.
_WORTH_A_GATHER = 32  # Windows of one parent, which are otherwise copied one by one.

Cutter = Callable[[Rows, Rows], Array]


class Cut(NamedTuple):
    """What a window takes of one source: `size` places of `axis`, or one and not the axis.

    It lies `offset` places after the window's start, and gives rows of `spec`.
    """

    axis: int
    offset: int
    size: int | None
    spec: Spec


class Windows(Recipe, Dataset):
    """The rows of `base` along `timeline`, as windows of `size` that begin `stride` apart.

    Args:
        base: The recordings.
        timeline: The sources that are cut. The others repeat.
        size: The length of a window; `None` for slices.
        stride: From one window's start to the next.
        centred: Whether targets and masks give only their middle value.
    """

    _learned = ("_doubts",)

    def __init__(
        self, base: Dataset, timeline: Timeline, size: int | None, stride: int, centred: bool
    ) -> None:
        self.base, self.timeline = base, timeline
        self.size, self.stride, self.centred = size, stride, centred
        counts = np.maximum((timeline.lengths - (size or 1)) // stride + 1, 0)
        self._firsts = np.concatenate([[0], counts.cumsum()])
        self._cuts = {source: self._cut(source) for source in timeline.axes}
        cut_specs = {source: cut.spec for source, cut in self._cuts.items()}
        self.spec = {**base.spec, **cut_specs, PARENT: Spec((), np.int64)}
        self.names = Names(len(self), partial(_names, base.names, self._firsts, size, stride))
        self.label_column = None if "targets" in self._cuts else base.label_column
        self.on_disk, self._doubts, self._inner = base.on_disk, base._doubts, base._inner

    def __len__(self) -> int:
        return int(self._firsts[-1])

    def places(self, rows: Rows) -> tuple[Rows, Rows]:
        """The parent and the start of each of `rows`."""
        parents = self._firsts.searchsorted(rows, "right") - 1
        return parents, (rows - self._firsts[parents]) * self.stride

    def _open(self, wanted: Mapping[str, str]) -> Reader:
        cutters = {name: self._cutter(s) for name, s in wanted.items() if s in self._cuts}
        repeated = {n: s for n, s in wanted.items() if n not in cutters and s != PARENT}
        read_repeated = self.base.reader(repeated) if repeated else None

        def read(rows: Rows) -> Batch:
            parents, starts = self.places(rows)
            batch = _once_each(read_repeated, parents, self.on_disk) if read_repeated else {}
            for name, cutter in cutters.items():
                batch[name] = cutter(parents, starts)
            return {name: batch[name] if name in batch else parents.copy() for name in wanted}

        return read

    def whole(self, source: str) -> Array:
        if source == PARENT or self.on_disk or not self._is_masked(source):
            return super().whole(source)
        # Reading rows would drop the mask.
        stored, (parents, starts) = self.base.whole(source), self.places(np.arange(len(self)))
        if source not in self._cuts:
            return stored[parents]
        cut = self._cuts[source]
        mask = _sliding(np.ma.getmaskarray(stored), cut)[parents, starts]
        return np.ma.masked_array(super().whole(source), mask)

    def split(self, name: str) -> Dataset:
        axis = next(iter(self.timeline.axes.values()))
        return cut(self.base.split(name), self.size, self.stride, axis, self.centred)

    def _siblings(self) -> tuple[str, ...]:
        return self.base._siblings()

    def check(self) -> None:
        self.base.check()

    def storage(self, source: str) -> str:
        if source == PARENT:
            return "computed"
        how = "cut from" if source in self._cuts else "repeated from"
        return f"{how} {len(self.base):,} longer rows; {self.base.storage(source)}"

    def stored_column(self, source: str) -> Column:
        stored = [] if source == PARENT else [self.base.stored_column(source)]
        return WindowColumn(self, source, stored)

    def _is_masked(self, source: str) -> bool:
        return self._known([source]) == ("targets",) and np.ma.is_masked(self.base.whole(source))

    def _cut(self, source: str) -> Cut:
        row, axis = self.base.spec[source], self.timeline.axes[source]
        is_centred = (
            self.centred and annotates(source, row) and source != next(iter(self.timeline.axes))
        )
        size = None if is_centred else self.size
        shape, axes = [*self.timeline.shapes[source]], [*row.axes]
        columns = row.columns if axis < len(shape) - 1 else ()
        shape[axis] = size
        kind = row.kind
        if size is None:
            del shape[axis], axes[axis : axis + 1]
            kind = kind if shape and kind != "signal" else None
        spec = replace(row, shape=tuple(shape), axes=tuple(axes), columns=columns, kind=kind)
        return Cut(axis, (self.size or 0) // 2 if is_centred else 0, size, spec)

    def _cutter(self, source: str) -> Cutter:
        """The quickest way to copy windows of `source`, and no more than its storage forces."""
        cut, row, column = (
            self._cuts[source],
            self.base.spec[source],
            self.base.stored_column(source),
        )
        is_as_stored = (column.spec.shape, column.spec.dtype) == (row.shape, row.dtype)
        rows = column.in_place() if is_as_stored else None
        if isinstance(rows, np.ndarray):
            windows, dtype = _sliding(rows, cut), cut.spec.dtype
            return lambda parents, starts: np.ascontiguousarray(windows[parents, starts], dtype)
        if rows is not None:
            return partial(self._by_parent, source, partial(map, rows))
        largest = int(self.timeline.lengths.max()) * (cut.spec.nbytes or 0) // (cut.size or 1)
        at_once = max(1, _FETCH_BYTES // largest) if largest else 1
        return partial(self._by_parent, source, _Fetcher(self.base.reader({"": source}), at_once))

    def _by_parent(
        self,
        source: str,
        fetch: Callable[[list[int]], Iterator[Array]],
        parents: Rows,
        starts: Rows,
    ) -> Array:
        """Cut the windows of one parent after another, each of which `fetch` gives once."""
        axis, offset, size, spec = cut = self._cuts[source]
        if not len(parents):
            return no_rows(spec)
        order = parents.argsort(kind="stable")
        edges = [0, *(np.flatnonzero(np.diff(parents[order])) + 1).tolist(), len(order)]
        distinct = parents[order[edges[:-1]]].tolist()
        batch = np.empty(len(order), object) if spec.ragged else _blank(len(order), spec)
        before, is_ragged = (slice(None),) * axis, spec.ragged
        slots, begins = order.tolist(), (starts + offset).tolist()
        for parent, row, (low, high) in zip(
            distinct, fetch(distinct), pairwise(edges), strict=True
        ):
            if row.shape[axis] != self.timeline.lengths[parent]:
                raise self._other_length(source, parent, row.shape[axis])
            if high - low >= _WORTH_A_GATHER and not is_ragged:
                own = order[low:high]
                batch[own] = _sliding(row[None], cut)[0][starts[own]]
                continue
            for slot in slots[low:high]:
                begin = begins[slot]
                part = row[(*before, begin if size is None else slice(begin, begin + size))]
                batch[slot] = np.array(part, spec.dtype, order="C") if is_ragged else part
        return batch

    def _other_length(self, source: str, parent: int, length: int) -> ValueError:
        return ValueError(
            f"Row {parent} of {source!r} has the length {length:,}, but had "
            f"{self.timeline.lengths[parent]:,} when its windows were counted. A dataset must give "
            "the same row at every read."
        )


def cut(base: Dataset, size: int | None, stride: int, axis: Any, centred: bool) -> Windows:
    """Return the windows of `base`, with the warnings that finding them gave."""
    if PARENT in base.spec:
        raise ValueError(
            f"The dataset has a source called {PARENT!r}, a name that windows() needs. Leave it "
            "out, or give it another name, with open_dataset(..., sources=)."
        )
    if not len(base):
        raise ValueError("The dataset has no rows to cut. Check its split and its file.")
    with hearing() as heard:
        timeline = Timeline.of(base, axis, size or 1)
    lead, *others = timeline.axes
    has_labels = any(annotates(source, base.spec[source]) for source in others)
    if centred and not has_labels and truth_in(base.spec):
        raise ValueError(
            f'label="centre" needs a target for each instant, but no target or mask is as long as '
            f"{lead!r}. Leave label= out, and each window gets the target of its whole row."
        )
    windows = Windows(base, timeline, size, stride, centred)
    windows._doubts += tuple(heard)
    return windows


class Spans(NamedTuple):
    """Where some windows lie: in which `store`, at which of its rows, and from where to where."""

    store: Hashable
    parents: Rows
    starts: Rows
    size: int


def spans(column: Column, rows: Rows) -> Iterator[Spans]:
    """Yield the places of those `rows` of `column` that are windows. Reads none."""
    if isinstance(column, WindowColumn) and column.parts:
        parents, starts = column.dataset.places(rows)
        yield Spans(*column.parts[0].address(parents), starts, column.dataset.size or 1)
    elif isinstance(column, Picked):
        yield from spans(column.parts[0], column.rows[rows])
    elif isinstance(column, Derived):
        yield from spans(column.parts[0], rows)
    elif isinstance(column, ChainedColumn):
        for part in column.parts:
            yield from spans(part, rows[(rows >= 0) & (rows < len(part))])
            rows = rows - len(part)


class WindowColumn(SourceColumn):
    """One source of some windows, by which the report finds where each lies."""

    dataset: Windows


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


def _sliding(rows: Array, cut: Cut) -> Array:
    """A view of equally long `rows`, in which `[parent, start]` is what `cut` takes."""
    axis = cut.axis + 1
    if cut.size is None:
        return np.moveaxis(rows, axis, 1)[:, cut.offset :]
    return np.moveaxis(sliding_window_view(rows, cut.size, axis), (axis, -1), (1, axis + 1))


def _blank(count: int, spec: Spec) -> Array:
    return np.empty((count, *known(spec.shape)), spec.dtype)


def _once_each(read: Reader, parents: Rows, on_disk: bool) -> Batch:
    """Read `parents`, and each only once where that costs more than a copy."""
    if not on_disk:
        return read(parents)
    distinct, places = np.unique(parents, return_inverse=True)
    return {
        name: fresh(rows[places]) if rows.dtype == object else rows[places]
        for name, rows in read(distinct).items()
    }


def _names(own: Sequence[str] | None, firsts: Rows, size: int | None, stride: int) -> list[str]:
    """Each window's parent and its place there, as in `walk.wav[64:192]` or `3[17]`."""
    counts = np.diff(firsts).tolist()
    return [
        f"{parent}[{start}:{start + size}]" if size else f"{parent}[{start}]"
        for parent, count in zip(own or range(len(counts)), counts, strict=True)
        for start in range(0, count * stride, stride)
    ]
