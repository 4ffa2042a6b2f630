"""Windows of recordings and slices of volumes, as the rows of a dataset.

A window is a *parent*, which is a row of the base, and a start. Both follow from its number, so
nothing is stored for each window:

    lengths 10, 3, 7; size 4, stride 3  ->  (0, 0) (0, 3) (0, 6) (2, 0) (2, 3)
"""

from collections.abc import Hashable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from streams.compat import Recipe
from streams.datasets.base import Dataset, Reader, SourceColumn
from streams.datasets.column import Column
from streams.datasets.cuts import Cut
from streams.datasets.names import Names
from streams.datasets.timelines import Timeline, annotates
from streams.datasets.tracing import holders
from streams.errors import hearing
from streams.spec import Array, Batch, Rows, Spec, fresh, truth_in

PARENT = "parent"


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
        cut_specs = {source: cut.spec() for source, cut in self._cuts.items()}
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
        cuts = self._cuts
        cutters = {name: cuts[s].open(self.base) for name, s in wanted.items() if s in cuts}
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
        mask = self._cuts[source].sliding(np.ma.getmaskarray(stored))[parents, starts]
        return np.ma.masked_array(super().whole(source), mask)

    def split(self, name: str) -> Dataset:
        axis = self.timeline.axes[self.timeline.lead]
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
        timeline, row = self.timeline, self.base.spec[source]
        whole = replace(row, shape=timeline.shapes[source])
        masks = [other for other in timeline.axes if annotates(other, self.base.spec[other])]
        if self.size and not any(row.axes) and source not in masks:
            whole = replace(whole, axes=timeline.axis_names(source, whole, masks))
        cut = Cut(source, whole, timeline.lengths, timeline.axes[source], self.size)
        if self.centred and source != timeline.lead and source in masks:
            return replace(cut, size=None, offset=(self.size or 0) // 2)
        return cut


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
    for windows, own, _ in holders(column, rows):
        if isinstance(windows, WindowColumn) and windows.parts:
            parents, starts = windows.dataset.places(own)
            for stored, places, among in holders(windows.parts[0], parents):
                yield Spans(*stored.address(places), starts[among], windows.dataset.size or 1)


def windows_behind(dataset: Dataset, source: object) -> list[Windows]:
    """The windows whose parents `source` numbers, each from 0; none for any other source."""
    if not isinstance(source, str) or source != PARENT or source not in dataset.spec:
        return []
    columns = dataset.stored_column(source).innermost()
    return [column.dataset for column in columns if isinstance(column, WindowColumn)]


def parent_name(window: str) -> str:
    """The name of the recording in that of a window."""
    return window.rpartition("[")[0]


class WindowColumn(SourceColumn):
    """One source of some windows, by which the report finds where each lies."""

    dataset: Windows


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
