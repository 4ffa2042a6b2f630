"""A table's columns as the rows of a source: one alone, or several side by side."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import cache, partial
from typing import Any

import numpy as np

from streams.datasets import Column, Extents
from streams.datasets.computed import no_label, with_room_for_none
from streams.datasets.names import Names, spelled
from streams.datasets.passes import in_order
from streams.datasets.scanned import ScannedColumn
from streams.errors import warn
from streams.formats.blocks import block_rows
from streams.formats.encoded import IMAGE, SOUND, EncodedColumn, in_mode
from streams.formats.images.overlays import masks_over
from streams.formats.ranges import Ranged, holding, warn_if_fetched_whole
from streams.formats.tables.survey import Survey, called
from streams.formats.tables.table import IMAGES, Coded, Table, Values, coded
from streams.spec import Array, Spec, known, ragged

Convert = Callable[[Values], Array]

_DAY = np.timedelta64(1, "D")
_EPOCH = np.datetime64("1970-01-01")
_COLUMNS_TURNED_AT_ONCE = 32


class Columns:
    """Makes sources of `table`, in the types that `survey` finds for all its parts."""

    def __init__(self, table: Table, survey: Survey) -> None:
        self.table, self.survey = table, survey

    def lone(self, column: str, *, is_truth: bool = False, exact: bool = False) -> Column:
        """One column in its own type, with room for any missing values.

        If it should be `exact`, reading it warns of whole numbers that this room has rounded.
        """
        field = self.survey.field(column)
        convert: Convert
        if field.kind == "other":
            raise ValueError(
                f"The column {column!r} of {self.table.title} holds {called(field)}, which cannot "
                "be read. Store numbers, text or lists of them, or leave the column out."
            )
        if field.kind == "category":
            classes = self._classes([column])[column]
            spec, convert = Spec((), np.int64, class_names=classes), _coding(classes)
        elif field.kind == "list":
            field = self.survey.facts([column])[column].field
            shape = field.shape or ()
            has_gaps = bool(field.gaps) and (is_truth or None not in shape)
            dtype = _holding_gaps(field.dtype, is_truth) if has_gaps else field.dtype
            spec = Spec(shape, dtype, class_names=self.table.fields[column].classes or ())
            convert = partial(self._lists, column, spec, is_truth)
        elif field.kind in ("text", "bytes", "file"):
            spec, convert = Spec((), object), partial(_texts, "" if field.kind == "text" else b"")
        else:
            spec = Spec((), self._dtype(column, is_truth))
            convert = partial(_filled, spec.dtype)
            if exact and spec.dtype == np.float64:
                convert = self._watched(column, convert, spec.dtype, "Store it as text")
        lone = self._scanned(spec, (column,), lambda block: convert(block[column]), _gap(spec))
        lone.heading = column
        if is_truth and field.kind == "number" and spec.dtype.kind == "i":
            lone.has_gaps = bool(self.survey.facts([column])[column].field.gaps)
        return lone

    def files(self, column: str, mode: str | None) -> EncodedColumn:
        """A column of files' bytes, as their samples or pixels."""
        table, stored = self.table, holding(self.lone(column), False)
        codec = IMAGE if table.fields[column].what == IMAGES else SOUND
        codec = in_mode(codec, mode, table.title) or codec
        direct = table.fetcher(column)
        take = stored.open()

        @cache
        def first() -> bytes:
            """A cursor that is left at the first row would keep the file open."""
            values: Any = next(table.scan([column]))[column]
            return bytes(values[0] or b"")

        def fetch(row: int) -> bytes:
            if not row:
                return table.remembered(f"first {column}", first)
            return (direct(row) or b"") if direct else take(np.array([row]))[0]  # type: ignore[no-any-return]

        def name(row: int) -> str:
            return f"Row {row:,} of {column!r} in {table.title}"

        files = EncodedColumn(codec, table.length, fetch, name, address=stored.address)
        files.parts = () if direct else (stored,)
        files.files = None if table.bounds is None else stored
        if (rate := table.fields[column].rate) not in (None, files.spec.rate):
            raise ValueError(
                f"{name(0)} has {files.spec.rate:,} samples a second, but the column asks for "
                f"{rate:,}, and sounds are not resampled on reading. Resample the files, or cast "
                "the column to Audio() without a rate."
            )
        return files

    def masks(self, column: str, images: Any) -> Column:
        """A column of masks' bytes, as the classes that lie over the column `images`."""
        if not isinstance(images, str) or self.table.fields[images].what != IMAGES:
            raise ValueError(
                f"The column {column!r} of {self.table.title} holds masks, but the features are no "
                "column of images. Name that column as the source 'features'."
            )
        stored = holding(self.lone(column), False)
        size = int(self.table.sizes([column]).sum()) if self.table.is_remote else 0
        title = f"{column!r} in {self.table.title}"
        warn_if_fetched_whole(stored, title, size, "only that tells which rows have a mask")
        labeled = np.concatenate([block.astype(bool) for block in in_order(stored)])
        return masks_over(self.files(images, None), labeled, self.files(column, None))

    def numbers(self, columns: Sequence[str], *, exact: bool) -> Column:
        """Numbers, booleans and dates as float32, with NaN where one is missing. See `lone`."""
        spec = Spec((len(columns),), np.float32, ("feature",), columns=columns)
        way_out = "Make it a source of its own or, to accept that, list the columns in sources="
        converts = {
            column: self._watched(column, _measured, spec.dtype, way_out) if exact else _measured
            for column in columns
        }
        numbers = self._side_by_side(spec, converts, np.nan)
        numbers.kinds = {column: self.survey.field(column).kind for column in columns}
        return numbers

    def categories(self, columns: Sequence[str]) -> Column:
        """Text and categories as int32 codes, with -1 where one is missing."""
        classes = self._classes(columns)
        names = [classes[column] for column in columns]
        spec = Spec((len(columns),), np.int32, ("feature",), columns=columns, categories=names)
        return self._side_by_side(spec, {c: _coding(classes[c]) for c in columns}, -1)

    def names(self, columns: Sequence[str]) -> Names:
        """The text of `columns`, joined by slashes. Reads none until it is used."""

        def read() -> list[str]:
            return list(map("/".join, zip(*map(self._spelled, columns), strict=True)))

        return Names(self.table.length, read)

    def _spelled(self, name: str) -> list[str]:
        column = self.lone(name)
        words: list[str] = []
        for block in in_order(holding(column, True)):
            if block.dtype.kind == "M":
                words += np.datetime_as_string(block, "auto").tolist()
            elif block.dtype.kind == "f" and (np.abs(block) >= np.float64(2**53)).any():
                raise ValueError(
                    f"The column {name!r} of {self.table.title} cannot name the rows: its numbers "
                    "are read as floats, and are too long to keep their digits. Store them as text."
                )
            else:
                words += map(_name, spelled(block, column.spec))
        return words

    def _watched(self, column: str, convert: Convert, dtype: Any, way_out: str) -> Convert:
        """`convert`, with one warning for all parts if `dtype` rounds its whole numbers."""

        def watched(values: Any) -> Array:
            if column not in self.survey.rounded and (number := _rounded(values, dtype)):
                self.survey.rounded.add(column)
                warn(
                    f"The column {column!r} of {self.table.title} is read as {dtype}, which rounds "
                    f"{number} to {int(dtype.type(number))}. {way_out}."
                )
            return convert(values)

        return watched

    def _classes(self, columns: Sequence[str]) -> dict[str, tuple[str, ...]]:
        return {c: facts.field.classes or () for c, facts in self.survey.facts(columns).items()}

    def _dtype(self, column: str, is_truth: bool) -> np.dtype[Any]:
        field = self.survey.field(column)
        if field.kind == "empty":
            return np.dtype(np.float32)
        if field.dtype.kind in "fmM":
            return field.dtype
        facts = self.survey.facts([column])[column]
        # Among negative labels, -1 could not mean "none".
        is_marked = is_truth and not facts.negative
        return _holding_gaps(field.dtype, is_marked) if facts.field.gaps else field.dtype

    def _lists(self, column: str, spec: Spec, is_truth: bool, values: Any) -> Array:
        def typed(rows: Array) -> Array:
            if rows.dtype.kind == "f" and spec.dtype.kind in "biu" and np.isnan(rows).any():
                if not (is_truth and spec.dtype.kind == "i"):
                    raise ValueError(
                        f"The lists of whole numbers in the column {column!r} of "
                        f"{self.table.title} have gaps. Fill them, or store the lists as floats."
                    )
                rows = np.nan_to_num(rows, nan=-1)
            return rows.astype(spec.dtype, copy=False)

        if values.ndim > 1 and spec.ragged:
            return ragged(typed(values))
        if values.ndim > 1 and values.shape[1:] == spec.shape:
            return typed(values)
        # An empty list of labels is a label, so a missing one holds one mark of "none".
        shape = tuple(int(is_truth) if size is None else size for size in spec.shape)
        gap = np.full(shape, _gap(spec) if spec.dtype.kind not in "bu" else 0, spec.dtype)
        rows = [gap if row is None else typed(row) for row in values]
        if spec.ragged:
            return ragged(rows)
        if any(row.shape != spec.shape for row in rows):
            raise ValueError(
                f"The lists in the column {column!r} of {self.table.title} differ in length, "
                "though the file's counts suggest one length. Write it with smaller row groups."
            )
        return np.stack(rows)

    def _side_by_side(self, spec: Spec, converts: Mapping[str, Convert], gap: Any) -> Column:
        @np.errstate(over="raise")
        def convert(block: Mapping[str, Values]) -> Array:
            first = next(iter(block.values()))
            count = len(first.codes if isinstance(first, Coded) else first)
            rows = np.empty((count, len(spec.columns)), spec.dtype)
            # Writing one column at a time would touch every cache line of `rows` for each.
            turned = np.empty((min(_COLUMNS_TURNED_AT_ONCE, len(spec.columns)), count), spec.dtype)
            for start in range(0, len(spec.columns), len(turned)):
                columns = spec.columns[start : start + len(turned)]
                for place, column in enumerate(columns):
                    try:
                        turned[place] = converts[column](block[column]) if column in block else gap
                    except FloatingPointError:
                        raise ValueError(
                            f"The column {column!r} of {self.table.title} has a number that is too "
                            "large for float32. Rescale it, or make it a source of its own."
                        ) from None
                rows[:, start : start + len(columns)] = turned[: len(columns)].T
            return rows

        return self._scanned(spec, spec.columns, convert, gap)

    def _scanned(
        self, spec: Spec, columns: tuple[str, ...], convert: Callable[[Any], Array], gap: Any
    ) -> Column:
        table = self.table
        stored = [c for c in dict.fromkeys(columns) if self.survey.fields(c)[table].kind != "empty"]

        def scan(table: Table = table) -> Iterator[Array]:
            if stored:
                yield from map(convert, table.scan(stored))
                return
            step = block_rows(spec.nbytes or 8)
            for start in range(0, table.length, step):
                count = min(step, table.length - start)
                if spec.ragged:
                    yield convert({columns[0]: np.full(count, None)})
                else:
                    yield np.full((count, *known(spec.shape)), gap, spec.dtype)

        def groups() -> Extents:
            bounds: Any = table.bounds
            is_fixed = spec.nbytes is not None and not spec.dtype.hasobject
            return Extents(
                bounds, np.diff(bounds) * spec.nbytes if is_fixed else table.sizes(stored)
            )

        def column(keeps: bool) -> ScannedColumn:
            facts = spec, table.length, scan, table.reason, (table.place, columns)
            if table.bounds is None:
                whole = ScannedColumn(*facts)
                whole.locate = partial(table.located, stored[0]) if stored else None
                return whole
            return ScannedColumn(*facts, groups, lambda a, b: scan(table.within(a, b, keeps)))

        return Ranged(column(False), column(True)) if table.is_remote else column(False)


def _holding_gaps(dtype: np.dtype[Any], is_marked: bool) -> np.dtype[Any]:
    if dtype.kind not in "biu":
        return dtype
    return with_room_for_none(dtype) if is_marked else np.dtype(np.float64)


def _gap(spec: Spec) -> Any:
    return np.array("NaT", spec.dtype)[()] if spec.dtype.kind in "mM" else no_label(spec.dtype)


def _filled(dtype: np.dtype[Any], values: Any) -> Array:
    values = values.astype(dtype, copy=False)
    return values.filled(no_label(dtype)) if np.ma.is_masked(values) else np.ma.getdata(values)


def _rounded(values: Array, dtype: np.dtype[Any]) -> int:
    """One of `values` that the float `dtype` cannot hold, if they are all whole numbers. Else 0."""
    if values.dtype.kind not in "iuf" or values.dtype == dtype or values.itemsize < 4:
        return 0
    values, limit = np.ma.filled(values, 0), 2 << np.finfo(dtype).nmant
    large = values[(values > limit) | (values < -limit)]
    # pandas keeps whole numbers with gaps as floats. Larger floats are whole whatever they measure.
    if (
        values.dtype.kind == "f"
        and len(large)
        and (abs(large).max() > 2**53 or (values % 1 > 0).any())
    ):
        return 0
    with np.errstate(invalid="ignore"):  # The largest integers round up, beyond their type.
        return int(next(iter(large[large.astype(dtype).astype(large.dtype) != large]), 0))


def _measured(values: Any) -> Array:
    if values.dtype.kind in "mM":
        return (values - _EPOCH if values.dtype.kind == "M" else values) / _DAY
    return _filled(np.dtype(np.float32), values) if np.ma.isMaskedArray(values) else values


def _texts(gap: str | bytes, values: Values) -> Array:
    if isinstance(values, Coded):
        return ragged([*(gap if word is None else word for word in values.words), gap])[
            values.codes
        ]
    return ragged(gap if value is None else value for value in values)


def _coding(classes: Sequence[str]) -> Convert:
    places: dict[str | None, int] = {name: code for code, name in enumerate(classes)}

    def convert(values: Values) -> Array:
        codes, words = coded(values)
        return np.array([*(places.get(word, -1) for word in words), -1], np.int32)[codes]

    return convert


def _name(value: object) -> str:
    if isinstance(value, float):  # Whole numbers become floats where some are missing.
        return "" if value != value else str(value).removesuffix(".0")
    return value.hex() if isinstance(value, bytes) else str(value)
