"""What a selection knows of the targets: which rows have a label, and of which class."""

import numbers
import re
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from streams.compat import Recipe
from streams.errors import listed, warn
from streams.labels.values import as_text, encode, hot_columns, picked, recoded, tally, unpadded
from streams.spec import Array, Rows, is_ragged


@dataclass(frozen=True, eq=False, repr=False)
class Labels:
    """The labels of a dataset, whatever form they are stored in.

    Attributes:
        indices: Each row's class, from 0, or -1 for no label. `None` where targets aren't classes.
        classes: The stored value of each class that occurs, ascending. Text is decoded to `str`,
            and the class of a one-hot row is its column. A label book's new ones follow.
        names: Each class's name, or its value as text where the file gives no names.
        known: Whether each row has a label.
        fingerprint: A hash of the file's labels that ignores their dtype and padding.
        suspects: Each value that counts as a label and looks like a marker, with its rows.
    """

    indices: Array | None
    classes: Array
    names: tuple[str, ...]
    known: Array
    fingerprint: str
    suspects: tuple[tuple[int, Rows], ...] = ()

    def __post_init__(self) -> None:
        for array in (self.indices, self.classes, self.known):
            if array is not None:
                array.flags.writeable = False

    def __len__(self) -> int:
        return len(self.known)

    def counts(self, rows: Rows | None = None) -> Array:
        """How many of `rows`, or of all rows, each class has."""
        if self.indices is None:
            return np.zeros(0, np.int64)
        return tally(self.indices if rows is None else self.indices[rows], len(self.classes))

    def __repr__(self) -> str:
        classes = "" if self.indices is None else f" in {len(self.classes):,} classes"
        return f"<Labels of {len(self):,} rows: {np.count_nonzero(self.known):,} known{classes}>"


@dataclass(frozen=True)
class Classes(Recipe):
    """The classes' values, as plain ints or text, and their names. Users may give either."""

    values: tuple[int | str, ...]
    names: tuple[str, ...]

    @classmethod
    def of(cls, classes: Array, names: Iterable[str] | None = None) -> "Classes":
        """Describe stored `classes`, which are named by their values unless `names` says."""
        values = tuple(item if isinstance(item, str) else int(item) for item in classes.tolist())
        return cls(values, tuple(map(str, values) if names is None else names))

    def __len__(self) -> int:
        return len(self.values)

    def find(self, key: object) -> int | None:
        """The index of the class with this value or name, if there is one."""
        if isinstance(key, str | bytes):
            return self._lookup.get(as_text(key))
        if isinstance(key, numbers.Real | np.bool_):
            return self._lookup.get(key, self._lookup.get(str(key)) if self._is_text else None)
        return None

    def index(self, key: object, where: str) -> int:
        """Like `find`, but refuse an unknown class, which the argument `where` named."""
        index = self.find(key)
        if index is None:
            shown = key.item() if isinstance(key, np.generic) else key
            named = self.names != tuple(map(str, self.values))
            raise ValueError(
                f"{where} names class {shown!r}, but there is no such class to choose. "
                f"Choose from {listed(self.values)}"
                + (f", or their names, {listed(self.names)}." if named else ".")
            )
        return index

    def warn_of_codes(self, keys: Iterable[object], where: str) -> None:
        """Warn if a number among `keys` is one class's code, and another's name."""
        for doubt in mistakable(keys, dict(zip(self.values, self.names, strict=True)), where):
            warn(doubt)

    def title(self, index: int) -> str:
        """A class as messages name it."""
        value, name = self.values[index], self.names[index]
        return f"class {value!r}" + ("" if name == str(value) else f" ({name!r})")

    def only(self, indices: Iterable[int]) -> "Classes":
        """The classes at `indices`."""
        indices = list(indices)
        return Classes(
            tuple(self.values[n] for n in indices), tuple(self.names[n] for n in indices)
        )

    @property
    def _is_text(self) -> bool:
        return bool(self.values) and isinstance(self.values[0], str)

    @cached_property
    def _lookup(self) -> dict[Any, int]:
        # A name wins over a value typed as text, as on a command line.
        spellings = (map(str, self.values), self.names, self.values)
        return {key: index for keys in spellings for index, key in enumerate(keys)}


def mistakable(keys: Iterable[object], names: Mapping[Any, str], where: str) -> Iterator[str]:
    """Yield a warning if a number among `keys` is the name of a class that has another code."""
    codes: dict[float, int] = {
        int(name): code
        for code, name in names.items()
        if not isinstance(code, str) and re.fullmatch(r"[+-]?\d{1,18}", name)
    }
    for key in keys:
        if isinstance(key, int | float) and codes.get(key, key) != key:
            number, own = int(key), names.get(key)
            meant = f"the class named {own!r}" if own else "no class"
            yield (
                f"{where} has the number {number}, which is the code of {meant}, and the name of "
                f"the class with code {codes[number]}. A number counts as a code, so give the "
                f"name as text: {names[codes[number]]!r}" + (f", or {own!r}." if own else ".")
            )
            return


def class_indices(targets: ArrayLike, classes: Array, column: int | None = None) -> Rows:
    """Map a batch of stored targets to 0..K-1, and to -1 where a value is not among `classes`.

    Args:
        targets: Rows in any form that `select` reads as classes.
        classes: The stored values, as in `Labels.classes`.
        column: Where rows hold several values, the one that is the class.
    """
    values = class_values(np.asanyarray(targets), column)
    if not len(values) or not len(classes):
        return np.full(len(values), -1, np.int64)
    if values.dtype.kind in "biuf" and not np.ma.isMaskedArray(values):
        return _places(values, classes)
    distinct, codes = encode([values])
    return recoded(codes, _places(distinct, classes), len(classes)).astype(np.int64)


def class_values(targets: Array, column: int | None = None) -> Array:
    """Reduce stored targets to one value for each row."""
    rows = unpadded(targets)
    if rows.ndim == 1 and not is_ragged(rows):
        return rows
    if column is not None:
        return picked(rows, column, "targets")
    # Any row of one repeated value is a marker, whichever `no_label` named.
    if rows.ndim == 2 and rows.shape[1]:
        rows = np.ma.masked_array(rows, np.broadcast_to(_is_flat(rows), rows.shape), copy=True)
    hot = hot_columns(rows, ())
    if hot is None:
        raise ValueError(
            f"Targets of shape {targets.shape} are not classes: a row is neither one value nor "
            "one-hot. Give one class for each row; of probabilities, take the argmax."
        )
    return hot


def _is_flat(rows: Array) -> Array:
    data = np.ma.getdata(rows)
    return ((data == data[:, :1]) & (data != 1)).all(axis=1, keepdims=True)


def _places(values: Array, classes: Array) -> Rows:
    if (values.dtype.kind == "U") != (classes.dtype.kind == "U"):
        return np.full(len(values), -1, np.int64)
    order = classes.argsort()  # A label book's new classes come last, whatever their values.
    places = order.take(classes.searchsorted(values, sorter=order), mode="clip")
    return np.where(classes[places] == values, places, -1).astype(np.int64, copy=False)
