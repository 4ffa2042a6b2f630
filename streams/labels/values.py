"""The stored forms of a column: padded, masked, one-hot, or text in any of its dtypes."""

import enum
import numbers
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import numpy as np

from streams.datasets import Dataset
from streams.spec import Array, text

BLOCK = 1 << 18
"""How many values are worked on at once, so that no temporary array grows with the dataset."""


class Default(enum.Enum):
    """Stands for an option that was left out, where `None` has a meaning of its own."""

    AUTO = "auto"

    def __repr__(self) -> str:
        return "AUTO"


AUTO = Default.AUTO


def column_blocks(dataset: Dataset, source: str, column: int | None = None) -> Iterator[Array]:
    """Yield the rows of `source` in order, without padding axes. Masked arrays stay masked."""
    blocks: Iterable[Array]
    if dataset.on_disk:
        blocks = (block[source] for block in dataset.blocks([source]))
    else:
        blocks = [dataset.whole(source)]
    for block in map(unpadded, blocks):
        if column is not None:
            block = picked(block, column, source)
        step = max(1, BLOCK * len(block) // max(block.size, 1))
        for start in range(0, len(block), step):
            yield block[start : start + step]


def unpadded(rows: Array) -> Array:
    """Drop the axes of size 1 from each row."""
    return rows.reshape(len(rows), *(size for size in rows.shape[1:] if size != 1))


def picked(rows: Array, column: int, source: str) -> Array:
    """Return one column of unpadded rows."""
    table = rows[:, None] if rows.ndim == 1 else rows
    if table.ndim != 2 or column >= table.shape[1]:
        raise ValueError(
            f"There is no column {column} in {source!r}, whose rows have shape {rows.shape[1:]}. "
            "Columns count from 0, in a source whose rows are flat lists."
        )
    return table[:, column]


def as_text(value: object) -> str:
    """Return a stored value as text, without the blanks that pad it. Missing values are empty."""
    return "" if _is_absent(value) else text(value).strip()


def plain(values: Array) -> Array:
    """Return 1-D `values` as numbers, with NaN where one is missing, or as `str`, with ""."""
    if values.dtype.kind in "biuf":
        return values
    items = values.tolist()
    numeric = (_is_absent(item) or isinstance(item, numbers.Real | np.bool_) for item in items)
    if values.dtype == object and all(numeric):
        return np.array([np.nan if _is_absent(item) else item for item in items])
    return np.array([as_text(item) for item in items], dtype=str)


def is_blank(values: Array) -> Array:
    """Which of the `plain` values are NaN or empty text."""
    return values == "" if values.dtype.kind == "U" else values != values


def encode(blocks: Iterable[Array]) -> tuple[Array, Array]:
    """Return the distinct `plain` values of 1-D blocks, ascending, and each row's place among them.

    Masked, NaN and empty values get place -1. Integers in a narrow range take linear time.
    """
    parts = [_encode_block(block) for block in blocks]
    found = plain(np.concatenate([distinct for distinct, _ in parts]))
    values, places = _encode_block(np.ma.masked_array(found, is_blank(found)))
    tables = np.split(places, np.cumsum([len(distinct) for distinct, _ in parts]))
    pairs = zip(parts, tables, strict=False)
    return values, np.concatenate([recoded(own, table, len(values)) for (_, own), table in pairs])


def recoded(codes: Array, table: Array, count: int) -> Array:
    """Look `codes` up in `table`, keeping -1, in the narrowest dtype that holds `count` codes."""
    return np.append(table, -1).astype(code_dtype(count))[codes]


def code_dtype(count: int) -> np.dtype[Any]:
    """The narrowest dtype for -1 and `count` codes. The fingerprint of labels depends on it."""
    return np.min_scalar_type(-count - 1)


def tally(codes: Array, count: int) -> Array:
    """Count each of the codes 0 to `count - 1`, passing over -1."""
    totals = np.zeros(count + 1, np.int64)
    step = max(BLOCK, count)
    for start in range(0, len(codes), step):
        totals += np.bincount(codes[start : start + step] + 1, minlength=count + 1)
    return totals[1:]


def marked(rows: Array, length: int) -> Array:
    """Return a mask of `length` that is true at `rows`."""
    mask = np.zeros(length, bool)
    mask[rows] = True
    return mask


def among(values: Array, numbers: Sequence[float]) -> Array:
    """Which `values` are one of `numbers`. NumPy 1.24's usual way fails on uint64."""
    return np.isin(values, numbers, kind="sort")


def hot_columns(rows: Array, markers: Sequence[float]) -> Array | None:
    """Return the column of each one-hot row, masked where it has none; `None` if not one-hot."""
    if rows.ndim != 2 or rows.dtype.kind not in "biuf" or not rows.shape[1]:
        return None
    data = np.ma.getdata(rows)
    missing = np.ma.getmaskarray(rows) | (data != data) | among(data, markers)
    given = ~missing.all(axis=1)
    hot = (data == 1) & given[:, None]
    if (hot.sum(axis=1) > 1).any() or not (hot | (data == 0))[given].all():
        return None
    return np.ma.masked_array(hot.argmax(axis=1), ~hot.any(axis=1))


def _is_absent(value: object) -> bool:
    # pandas's NA refuses to be a truth value, so its missing values are known by their names.
    if value is None or value is np.ma.masked or type(value).__name__ in ("NAType", "NaTType"):
        return True
    return isinstance(value, numbers.Real) and value != value


def _encode_block(block: Array) -> tuple[Array, Array]:
    if not np.ma.isMaskedArray(block):
        return _encode_values(block)
    given = ~np.ma.getmaskarray(block)
    distinct, found = _encode_values(np.ma.getdata(block)[given])
    codes = np.full(len(block), -1, found.dtype)
    codes[given] = found
    return distinct, codes


def _encode_values(values: Array) -> tuple[Array, Array]:
    if values.dtype == object:  # Mixed objects don't sort, but they hash.
        seen: dict[object, int] = {}
        codes = [seen.setdefault(item, len(seen)) for item in values.tolist()]
        return np.fromiter(seen, object), np.array(codes, code_dtype(len(seen)))
    if values.dtype.kind in "biu" and len(values):
        low, high = int(values.min()), int(values.max())
        if high - low < 4 * len(values) and high < 1 << 63:
            offsets = np.subtract(values, low, dtype=np.int64, casting="unsafe")
            present = np.bincount(offsets) > 0
            distinct = (np.flatnonzero(present) + low).astype(values.dtype)
            return distinct, (present.cumsum() - 1).astype(code_dtype(len(distinct))).take(offsets)
    distinct = np.unique(values)
    return distinct, np.searchsorted(distinct, values).astype(code_dtype(len(distinct)))
