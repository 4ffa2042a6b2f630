"""The shapes, dtypes and lengths that datasets and streams declare."""

import copy
import enum
import math
from collections.abc import Collection, Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

Array = NDArray[Any]
Rows = NDArray[np.int64]
Batch = dict[str, Array]

_UNCHANGING = frozenset([str, bytes, int, float, bool, type(None)])

IMAGE_AXES = ("channel", "height", "width")


class Cardinality(enum.Enum):
    """The length of a stream that has no number of steps."""

    INFINITE = "infinite"
    UNKNOWN = "unknown"

    def __repr__(self) -> str:
        return self.name

    __str__ = __repr__


INFINITE = Cardinality.INFINITE
UNKNOWN = Cardinality.UNKNOWN
Length = int | Cardinality


@dataclass(frozen=True, init=False)
class Spec:
    """One row of a source.

    Attributes:
        shape: Its sizes, with `None` for an axis that differs between rows.
        dtype: The type of its elements, in native byte order.
        axes: A name for each axis, such as `("channel", "height", "width")`; empty if unknown.
        class_names: Where the values are class codes, the name of code 0, 1 and so on.
        columns: The name of each place along the last axis, such as a table's columns or genes.
        kind: `"mask"`, `"boxes"` or `"signal"`, where the source was declared as one.
        hidden: Whether it is truth, which is withheld wherever `targets` are.
        categories: Where each of the `columns` holds codes of its own, the names of each one's.
        rate: The samples in a second, of a sound.
    """

    shape: tuple[int | None, ...]
    dtype: np.dtype[Any]
    axes: tuple[str, ...]
    class_names: tuple[str, ...]
    columns: tuple[str, ...] = ()
    kind: str | None = None
    hidden: bool = False
    categories: tuple[tuple[str, ...], ...] = ()
    rate: int | None = None

    def __init__(
        self,
        shape: Iterable[int | None],
        dtype: DTypeLike,
        axes: Iterable[str] = (),
        class_names: Iterable[str] = (),
        *,
        columns: Iterable[str] = (),
        kind: str | None = None,
        hidden: bool = False,
        categories: Iterable[Iterable[str]] = (),
        rate: int | None = None,
    ) -> None:
        object.__setattr__(self, "shape", tuple(n if n is None else int(n) for n in shape))
        object.__setattr__(self, "dtype", native(np.dtype(dtype)))
        object.__setattr__(self, "axes", tuple(axes))
        object.__setattr__(self, "class_names", tuple(class_names))
        object.__setattr__(self, "columns", tuple(columns))
        object.__setattr__(self, "kind", kind)
        object.__setattr__(self, "hidden", hidden)
        object.__setattr__(self, "categories", tuple(map(tuple, categories)))
        object.__setattr__(self, "rate", rate)

    @classmethod
    def of(cls, batch: Array) -> "Spec":
        """Describe a row of `batch`. Every axis of a ragged batch counts as unknown."""
        if is_ragged(batch):
            return cls((None,) * batch[0].ndim, batch[0].dtype)
        return cls(batch.shape[1:], batch.dtype)

    @property
    def ragged(self) -> bool:
        """Whether rows differ in shape, so that a batch is a 1-D object array."""
        return None in self.shape

    @property
    def nbytes(self) -> int | None:
        """The size of a row, or `None` where it varies."""
        if self.ragged:
            return None
        return self.dtype.itemsize * math.prod(known(self.shape))

    def __str__(self) -> str:
        return f"{self.shape} {self.dtype}"


def native(dtype: np.dtype[Any]) -> np.dtype[Any]:
    """Return `dtype` in this machine's byte order."""
    return dtype if dtype.isnative else dtype.newbyteorder("=")


def truth_in(specs: Mapping[str, Spec]) -> list[str]:
    """The sources that an unlabeled row never shows: `targets`, and those that are hidden."""
    return [source for source, spec in specs.items() if source == "targets" or spec.hidden]


def enum_names(dtype: np.dtype[Any]) -> dict[str, int]:
    """The code of each name, where `dtype` is one of HDF5's enums."""
    return dict(dtype.metadata.get("enum", {}) if dtype.metadata else {})


def is_ragged(batch: Array) -> bool:
    """Whether `batch` is an object array whose rows are arrays."""
    return (
        batch.dtype == object
        and batch.ndim == 1
        and len(batch) > 0
        and isinstance(batch[0], np.ndarray)
    )


def ragged(rows: Iterable[Any]) -> Array:
    """Put `rows` in a 1-D object array, even if they happen to share a shape."""
    return np.fromiter(rows, dtype=object)


def as_ragged(rows: Iterable[Any]) -> Array:
    """Make a ragged batch of one dtype, which an empty list has no say in."""
    arrays = [np.asarray(row) for row in rows]
    dtype = np.result_type(*({row.dtype for row in arrays if row.size} or {arrays[0].dtype}))
    return ragged(np.asarray(row, dtype) for row in arrays)


def as_array(values: Any, objects: Collection[type] = ()) -> Array:
    """Return a user's `values` as an array, without a copy where they already are one.

    Rows that differ in shape give a ragged array. Values of a type among `objects` stay Python's:
    NumPy would pad text to the longest, and strip the zeros from the end of bytes.
    """
    is_list = isinstance(values, list | tuple)
    if objects and any(kind in objects for kind in set(map(type, values if is_list else [values]))):
        return ragged(values) if is_list else np.array(values, object)
    if hasattr(getattr(values, "type", None), "index_type"):
        values = values.cast(values.type.value_type)  # NumPy would fill an Arrow category's nulls.
    try:
        array = np.asarray(values)
    except ValueError:  # NumPy refuses to stack rows of different shapes.
        return as_ragged(values)
    first = array[0] if array.dtype == object and array.ndim == 1 and len(array) else None
    if isinstance(first, list | tuple) or getattr(first, "ndim", 0) > 0:
        return as_ragged(array)
    return array


def text(value: object) -> str:
    """Return a stored string as `str`. Bytes that aren't UTF-8 stay distinct, as escapes."""
    return value.decode(errors="backslashreplace") if isinstance(value, bytes) else str(value)


def texts(values: Iterable[object]) -> tuple[str, ...]:
    """Return stored strings as `str`."""
    return tuple(map(text, values))


def fresh(array: Any) -> Array:
    """Copy `array`, and any objects in it that can change: writable, C-contiguous, native."""
    array = np.asarray(array)
    if is_ragged(array):
        return ragged(fresh(row) for row in array)
    if array.dtype == object and not _UNCHANGING.issuperset(map(type, array.flat)):
        with suppress(TypeError):  # An open file, for one, cannot be copied.
            return ragged(map(copy.deepcopy, array.flat)).reshape(array.shape)
    return array.astype(native(array.dtype), order="C")


def row_count(batch: Batch) -> int:
    """The number of rows in one side's batch."""
    return len(next(iter(batch.values())))


def known(shape: tuple[int | None, ...]) -> tuple[int, ...]:
    """Return `shape` with 0 for each size that varies."""
    return tuple(size or 0 for size in shape)


def no_rows(spec: Spec) -> Array:
    """Return a batch of no rows of `spec`."""
    return np.empty(0, object) if spec.ragged else np.empty((0, *known(spec.shape)), spec.dtype)


def emptied(batch: Batch) -> Batch:
    """Return a batch like `batch`, with no rows. Users' code is never run on none, but on one."""
    return {name: rows[:0].copy() if rows.ndim else rows for name, rows in batch.items()}
