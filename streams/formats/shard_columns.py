"""One source of many shards as one column."""

import copy
import hashlib
import itertools
import json
import sys
from collections.abc import Hashable, Iterator, Sequence
from dataclasses import replace
from functools import cached_property, partial
from typing import Any

import numpy as np

from streams.compat import changed
from streams.datasets import Column, Extents, Take
from streams.datasets.arrays import ArrayColumn
from streams.datasets.computed import no_label, with_room_for_none
from streams.datasets.scanned import ScannedColumn
from streams.formats.blocks import BLOCK_BYTES
from streams.formats.encoded import EncodedColumn
from streams.formats.members import Member, as_row
from streams.formats.ranges import ByteRanges
from streams.formats.shard_index import Headers, ShardIndex, Survey
from streams.formats.tars import fetch, unzipped
from streams.progress import tracked
from streams.spec import Array, Rows, Spec, ragged


class Gathered:
    """`members` of each row of `shards` that has one, in the order of the rows.

    They stand in for each other, as `wav` and `flac` do. With `labels`, JSON's values are held.

    Attributes:
        rows: The row of each, counted over all shards.
    """

    def __init__(
        self, shards: Sequence[ShardIndex], members: Sequence[Member], *, labels: bool
    ) -> None:
        self.shards, self.members = shards, members
        self.starts = np.cumsum([0, *(shard.length for shard in shards)])
        self._surveys: list[Survey] = []
        rows = []
        for start, shard in zip(self.starts, tracked("Opening", shards, len(shards), "files")):  # noqa: B905
            for member in members:
                if member.extension in shard.members:
                    self._surveys.append(survey := shard.survey(member, labels=labels))
                    rows.append(survey.members.rows.astype(np.int64) + start)
        self.rows = np.concatenate(rows)
        self._order = np.argsort(self.rows, kind="stable") if members[1:] else slice(None)
        self.rows = self.rows[self._order]

    def column(self) -> Column:
        """Return their values. Refuses members that are unlike the others, and reads none."""
        headers = self._headers().widened() if self.members[0].is_value else self._headers()
        fits = headers.codes == np.bincount(headers.codes).argmax()
        usual, odd = int(fits.argmax()), np.flatnonzero(~fits)
        like = headers.spec(usual)
        owners = self.starts[1:].searchsorted(self.rows, "right").astype(np.int32)
        offsets = self._joined([survey.members.offsets for survey in self._surveys])
        sizes = self._joined([survey.members.sizes for survey in self._surveys])
        files = [shard.file for shard in self.shards]
        codecs = [member.codec(self.shards[0].title, like) for member in self.members]
        codec = max(codecs, key=lambda codec: codec.compressed)
        shapes = None if codec.spec else headers.shapes[:, : len(like.shape)].astype(np.int64)
        column = EncodedColumn(
            codec,
            len(self.rows),
            lambda place: fetch(files[owners[place]], offsets.item(place), sizes.item(place)),
            self.name,
            sizes=sizes,
            headers=(like, shapes),
            address=self._address,
        )
        if len(odd):
            raise column._odd(odd[0], headers.spec(odd[0]), usual, like, len(odd))
        if self._surveys[0].values:
            return ArrayColumn(self._values(column.spec))
        if not any(shard.is_gzipped for shard in self.shards):
            column.files = ByteRanges(files, owners, offsets, sizes)
            if column.is_remote():
                column.parts = (column.files,)
                column.storage += f"; the shards are {column.files.storage}"
            return column
        scan = partial(self._scan, column, owners, offsets, sizes)
        reason = "a gzipped shard can only be read in order"
        stored = ScannedColumn(Spec((), object), len(column), partial(scan, raw=True), reason)
        stored.remote = any(file.is_remote for file in files)
        if codec.is_picture:
            return column.held_in(stored)
        rows = changed(ScannedColumn(column.spec, len(column), scan, reason), remote=stored.remote)
        return _Scanned(rows, column, stored)

    def name(self, place: int) -> str:
        """What messages call one of them."""
        shard, row = self.locate(self.rows[place])
        own = {member.extension for member in self.members}.intersection(shard.extensions(row))
        return shard.name(row, min(own))

    def locate(self, row: int) -> tuple[ShardIndex, int]:
        """The shard that has `row`, and the row's number there."""
        owner = int(self.starts[1:].searchsorted(row, "right"))
        return self.shards[owner], int(row - self.starts[owner])

    def _values(self, spec: Spec) -> Array:
        values = itertools.chain.from_iterable(json.loads(own.values) for own in self._surveys)
        if spec.dtype.hasobject:
            return ragged(sys.intern(as_row(value, spec)) for value in values)
        if spec.ragged:
            return ragged(as_row(value, spec) for value in values)
        return np.array(list(values), spec.dtype)

    def _joined(self, arrays: Sequence[Array]) -> Array:
        return np.concatenate(arrays)[self._order]

    def _headers(self) -> Headers:
        each = [survey.headers for survey in self._surveys]
        kinds: dict[Spec, int] = {}
        codes, shapes, width = [], [], max(own.shapes.shape[1] for own in each)
        for own in each:
            table = np.array([kinds.setdefault(kind, len(kinds)) for kind in own.kinds], np.int32)
            codes.append(table[own.codes])
            shapes.append(np.zeros((len(own.codes), width), own.shapes.dtype))
            shapes[-1][:, : own.shapes.shape[1]] = own.shapes
        return Headers(list(kinds), self._joined(codes), self._joined(shapes))

    def _scan(
        self, column: EncodedColumn, owners: Array, offsets: Array, sizes: Array, raw: bool = False
    ) -> Iterator[Array]:
        bounds = owners.searchsorted(np.arange(len(self.shards) + 1)).tolist()
        for shard, (low, high) in zip(self.shards, itertools.pairwise(bounds), strict=True):
            if low == high:
                continue
            with unzipped(shard.file) as stream:

                def from_stream(place: int, stream: Any = stream) -> Any:
                    stream.seek(offsets.item(place))
                    return stream.read(sizes.item(place))

                decoder = copy.copy(column)
                decoder.fetch = from_stream
                step = max(1, BLOCK_BYTES // (int(sizes[low:high].max()) + 512))
                for start in range(low, high, step):
                    rows = np.arange(start, min(start + step, high))
                    yield decoder.encoded(rows) if raw else decoder.open()(rows)

    def _address(self, places: Rows) -> tuple[Hashable, Rows]:
        """Two lists of shards share the rows of the shards that are in both."""
        rows = self.rows[places]
        return "tar shards", rows + self._shifts[self.starts[1:].searchsorted(rows, "right")]

    @cached_property
    def _shifts(self) -> Array:
        digests = (hashlib.sha256(bytes(s.file.path.resolve())).hexdigest() for s in self.shards)
        return np.array([int(digest[:15], 16) for digest in digests]) - self.starts[:-1]


class _Scanned(Column):
    """The rows of `scanned`, of which `known` tells the lengths and places, `stored` the bytes."""

    def __init__(self, scanned: ScannedColumn, known: EncodedColumn, stored: Column) -> None:
        self.parts, self.spec, self.storage = (scanned,), scanned.spec, scanned.storage
        self._known = known
        self.codec, self.sizes, self.encoded = known.codec, known.sizes, stored.open()
        self.decoded = known.decoded

    def address(self, rows: Rows) -> tuple[Hashable, Rows]:
        return self._known.address(rows)

    def lengths(self) -> Array | None:
        return self._known.lengths()

    def shapes(self) -> Array | None:
        return self._known.shapes()

    def __len__(self) -> int:
        return len(self.parts[0])

    def open(self) -> Take:
        return self.parts[0].open()


class WithGaps(Column):
    """`length` rows, of which only `rows` are in `column`.

    The others hold no label if the source is truth, and otherwise NaN, empty text or an empty row.
    """

    def __init__(self, column: Column, rows: Rows, length: int, *, is_truth: bool) -> None:
        dtype, self.is_truth = column.spec.dtype, is_truth
        if is_truth and not _is_signed(column):
            dtype = with_room_for_none(dtype)
        elif dtype.kind in "biu" and (is_truth or not column.spec.ragged):
            dtype = np.dtype(np.float64)
        self.parts, self.rows, self.length = (column,), rows, length
        self.spec, self.storage = replace(column.spec, dtype=dtype), column.storage

    def __len__(self) -> int:
        return self.length

    def open(self) -> Take:
        return self._filling(self.parts[0].open())

    def extents(self) -> Extents | None:
        if (own := self.parts[0].extents()) is None:
            return None
        firsts = np.r_[0, self.rows[1:], self.length]
        breaks = None if own.breaks is None else firsts[own.breaks]
        return Extents(firsts[own.bounds], own.nbytes, breaks)

    def fetched(self, start: int, stop: int) -> Take:
        (low, high), [column] = self.rows.searchsorted([start, stop]).tolist(), self.parts
        return self._filling(column.fetched(low, high) if low < high else column.open())

    def _filling(self, take: Take) -> Take:
        given, spec = self.rows, self.spec
        # An empty row of truth would be a label, such as "no boxes".
        shape = [int(self.is_truth) if size is None else size for size in spec.shape]
        blank = np.full(shape, no_label(spec.dtype) if all(shape) else 0, spec.dtype)

        def take_given(rows: Rows) -> Array:
            places = np.minimum(given.searchsorted(rows), len(given) - 1)
            is_given = given[places] == rows
            found = take(places[is_given])
            if spec.ragged:
                own = iter(found)
                return ragged((next(own) if has else blank).astype(spec.dtype) for has in is_given)
            batch = np.full((len(rows), *shape), blank, spec.dtype)
            batch[is_given] = found
            return batch

        return take_given


def _is_signed(column: Column) -> bool:
    """Whether -1 would pass for a label: among other negative numbers, or beside nothing but +1."""
    if not isinstance(column, ArrayColumn) or column.spec.dtype.kind != "i":
        return False
    values = np.concatenate(column.array, axis=None) if column.spec.ragged else column.array
    low = values.min(initial=0)
    return bool(low < -1 or (low == -1 and (abs(values) == 1).all()))
