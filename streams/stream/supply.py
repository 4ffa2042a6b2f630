"""What a fetcher gets of a dataset, and the way from its blocks to a batch.

The loader's process holds the blocks, and puts each step's rows into the request. Images go as
their files' bytes, so that whoever loads the request decodes them.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from typing import Any

import numpy as np

from streams.datasets import Column, Dataset, Take
from streams.datasets.arrays import Held
from streams.datasets.base import Reader
from streams.datasets.extents import extents_in, picked
from streams.errors import warn
from streams.formats.ranges import gathered
from streams.formats.undecoded import undecoded
from streams.sampling.measures import extents_of
from streams.schemes import Scheme
from streams.schemes.blocks import ByBlock
from streams.schemes.layout import DEFAULT_WINDOW, SMALLEST_BLOCK, layout_of
from streams.schemes.orders import Sequential
from streams.schemes.routes import Along, Route, Whole
from streams.schemes.share import Share
from streams.settings import memory_budget
from streams.spec import Array, Batch, Rows, known, ragged
from streams.stream.shelf import Shelf


@dataclass(frozen=True)
class Carried:
    """A request's `rows`, with some `sources` of them as they are stored."""

    rows: Rows
    sources: Batch

    def __len__(self) -> int:
        return len(self.rows)


class Supply:
    """The `columns` of `dataset` that are fetched in blocks, for the rows of `scheme`."""

    def __init__(self, dataset: Dataset, scheme: Scheme, columns: Mapping[str, Column]) -> None:
        self.dataset, self.scheme = dataset, scheme
        self.sources = {source: _holder_of(column) for source, column in columns.items()}

    @classmethod
    def of(cls, dataset: Dataset, scheme: Scheme, sources: Sequence[str]) -> "Supply | None":
        """The supply of those `sources` that are remote, or local and read by block, if any."""
        if not (dataset.on_disk and scheme.size):
            return None
        is_streamed = isinstance(scheme, ByBlock) and not scheme.fits
        columns = {
            source: column
            for source in sources
            if (column := dataset.stored_column(source)).is_remote() or is_streamed
            if (extents_in(column) if column.is_remote() else column.extents()) is not None
        }
        return cls(dataset, scheme, columns) if columns else None

    def route(self, share: Share) -> Route | None:
        """The way through the blocks, or `None` if each step must fetch its own rows."""
        scheme, rows = self.scheme, self.scheme.chosen
        if isinstance(scheme, ByBlock):
            return scheme
        room = memory_budget() // (1 if share.training else 4)
        ascends = rows is None or bool((rows[1:] > rows[:-1]).all())
        is_along = isinstance(scheme, Sequential) and ascends
        if not (fits := self._nbytes <= room) and not is_along:
            return None
        extents, rows = self._extents, rows if ascends else np.unique(scheme.rows)
        if rows is not None or scheme.size < len(self.dataset):
            extents = picked(extents, scheme.rows if rows is None else rows)
        # Ranks take turns along the file, and small blocks leave them less to share.
        is_shared = is_along and not fits and share.world_size > 1
        layout = layout_of(extents, SMALLEST_BLOCK if is_shared else DEFAULT_WINDOW)
        return Whole(layout, rows) if fits else Along(layout, scheme)

    def warn_if_fetched_again(self) -> None:
        """Say so if every pass over these rows, which cycle, asks the server for each anew."""
        if not isinstance(self.scheme, ByBlock) and self._nbytes > memory_budget():
            warn(
                f"The labeled rows take {self._nbytes / 1e6:,.0f} MB on the server, more than the "
                "memory budget, so each step asks for its own and waits. Pass "
                "labeled_sampling=sampling.by_block(), or raise STREAMS_MEMORY_MB."
            )

    @property
    def is_remote(self) -> bool:
        return any(source.column.is_remote() for source in self.sources.values())

    def fetched(self, rows: Rows) -> list[Any]:
        """Fetch a block of ascending `rows`, on any thread."""
        return [source.held(rows) for source in self.sources.values()]

    def carried(self, rows: Rows, blocks: Rows, places: Rows, held: Sequence[Any]) -> Carried:
        """Copy `rows` from their `places` in their `blocks`, as `held` for each source."""
        pairs = zip(self.sources.items(), held, strict=True)
        return Carried(rows, {name: own.taken(its, blocks, places) for (name, own), its in pairs})

    def reader(self, wanted: Mapping[str, str]) -> Reader:
        """As `Dataset.reader`, for rows that may be `Carried`."""
        own = {name: source for name, source in wanted.items() if source in self.sources}
        others = {name: source for name, source in wanted.items() if name not in own}
        read_others = self.dataset.reader(others) if others else lambda rows: {}

        def read(given: Any) -> Batch:
            rows, carried = (given.rows, given.sources) if type(given) is Carried else (given, {})
            batch = read_others(rows)
            for name, source in own.items():
                batch[name] = self.sources[source].loaded(rows, carried.get(source))
            return {name: batch[name] for name in wanted}

        return read

    @cached_property
    def _extents(self) -> Any:
        return extents_of(self.dataset, self.sources)

    @cached_property
    def _nbytes(self) -> int:
        """About what the scheme's rows take in memory."""
        total = sum(source.nbytes for source in self.sources.values())
        return total * min(self.scheme.size, len(self.dataset)) // len(self.dataset)


class _Holder:
    """Holds a block as its column fetched it. So sparse rows stay sparse until their step."""

    def __init__(self, column: Column) -> None:
        self.column = column

    @property
    def nbytes(self) -> int:
        return _nbytes_of(self.column)

    def shelf(self, count: int) -> Any:
        """What holds, by their numbers, those of `count` blocks that are in use."""
        return {}

    def held(self, rows: Rows) -> Any:
        take = self._fetched(rows)
        return lambda places: take(rows[places])

    def taken(self, held: Mapping[int, Any], blocks: Rows, places: Rows) -> Array:
        order = np.argsort(blocks, kind="stable")
        edges = [0, *(np.flatnonzero(np.diff(blocks[order])) + 1).tolist(), len(order)]
        owners, places = blocks[order].tolist(), places[order]
        parts = [held[owners[low]](places[low:high]) for low, high in pairwise(edges)]
        rows = np.concatenate(parts) if parts[1:] else parts[0]
        return rows if (order[1:] > order[:-1]).all() else rows[order.argsort()]

    def loaded(self, rows: Rows, carried: Array | None) -> Array:
        """The batch of `rows`, from what was `taken` of them, or else by requests of its own."""
        if carried is not None:
            return carried
        column = self.column
        return column.open()(rows) if column.is_remote() else gathered(column, rows)

    def _fetched(self, rows: Rows) -> Take:
        return self.column.fetched(int(rows[0]), int(rows[-1]) + 1)


class _Plain(_Holder):
    """Holds rows of one size end to end, since a batch may have each from another block."""

    def shelf(self, count: int) -> Shelf:
        return Shelf(count, self.column.spec.nbytes or 0)

    def held(self, rows: Rows) -> Any:
        take = self._fetched(rows)
        block = take.rows if isinstance(take, Held) and take.is_just(rows) else take(rows)
        return np.ascontiguousarray(block, self.column.spec.dtype).reshape(-1).view(np.uint8)

    def taken(self, held: Any, blocks: Rows, places: Rows) -> Array:
        spec = self.column.spec
        return held.taken(blocks, places).view(spec.dtype).reshape(-1, *known(spec.shape))


class _Files(_Holder):
    """Holds each row's bytes, which are decoded when the step is loaded."""

    def __init__(self, column: Column, files: Column, decode: Any) -> None:
        super().__init__(column)
        self._files, self._decode = files, decode

    def held(self, rows: Rows) -> Any:
        return self._files.fetched(int(rows[0]), int(rows[-1]) + 1)(rows).tolist()

    def taken(self, held: Mapping[int, Any], blocks: Rows, places: Rows) -> Array:
        pairs = zip(blocks.tolist(), places.tolist(), strict=True)
        return ragged(held[block][place] for block, place in pairs)

    def loaded(self, rows: Rows, carried: Array | None) -> Array:
        return super().loaded(rows, None) if carried is None else self._decode(rows, carried)


def _holder_of(column: Column) -> _Holder:
    if stored := undecoded(column):
        return _Files(column, *stored)
    spec = column.spec
    is_plain = spec.nbytes and not spec.dtype.hasobject
    takes_no_more = (spec.nbytes or 0) * len(column) <= _nbytes_of(column)
    return _Plain(column) if is_plain and takes_no_more else _Holder(column)


def _nbytes_of(column: Column) -> int:
    return int(extents.nbytes.sum()) if (extents := extents_in(column)) else 0
