"""The names of a dataset's rows: sequences of text that an array of rows can index too."""

from collections.abc import Callable, Iterator, Sequence
from functools import cached_property, partial
from typing import Any

import numpy as np

from streams.compat import VERSION, blank
from streams.datasets.column import Column
from streams.datasets.sharing import Once
from streams.spec import Array, Rows, Spec, enum_names, text

_SHOWN = 3


class Names(Sequence[str]):
    """So many names, which `read` gives at their first use. They compare as a tuple does.

    A row gives its name, a slice a tuple, and an array of rows an object array.
    """

    def __init__(self, length: int, read: Callable[[], Sequence[Any] | Array]) -> None:
        self.length, self._read = length, read
        self._all: Once[Array] = Once()

    @property
    def _array(self) -> Array:
        return self._all.get(lambda: np.fromiter(map(text, self._read()), object, self.length))

    def __len__(self) -> int:
        return self.length

    def __getitem__(self, rows: Any) -> Any:
        if isinstance(rows, slice):
            return tuple(self._array[rows])
        return self._array[np.asarray(rows, None if np.shape(rows) != (0,) else np.int64)]

    def __iter__(self) -> Iterator[str]:
        return iter(self._array)

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Array:
        return np.array(self._array, dtype)

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, Names | tuple | list):
            return NotImplemented
        return tuple(self) == tuple(other)

    def __hash__(self) -> int:
        return hash(tuple(self))

    def __repr__(self) -> str:
        shown = [*map(repr, self[:_SHOWN]), *["..."] * (len(self) > _SHOWN)]
        return f"<{len(self):,} names: {', '.join(shown)}>"


class ListedNames(tuple[str, ...]):
    """Names that are at hand: a tuple that an array of rows can index."""

    def __getitem__(self, rows: Any) -> Any:
        if isinstance(rows, slice) or not np.ndim(rows):
            return super().__getitem__(rows)
        return self._indexed[rows]

    @cached_property
    def _indexed(self) -> Names:
        return Names(len(self), partial(list, self[:]))

    def __reduce__(self) -> tuple[Any, ...]:
        return blank, (type(self).__name__, VERSION, self[:])


def picked(names: Sequence[str] | None, rows: Rows) -> Sequence[str] | None:
    """The `names` of some `rows`: a tuple, if they are one. Reads none."""
    if isinstance(names, tuple):
        return ListedNames(map(tuple(names).__getitem__, rows.tolist()))
    return None if names is None else Names(len(rows), partial(_picked, names, rows))


def chained(parts: Sequence[Sequence[str] | None]) -> Sequence[str] | None:
    """The names of `parts` in turn, if all have some. Reads none."""
    named = [part for part in parts if part is not None]
    if len(named) < len(parts):
        return None
    if all(isinstance(part, tuple) for part in named):
        return ListedNames(_chained(named))
    return Names(sum(map(len, named)), partial(_chained, named))


def names_in(column: Column) -> Names:
    """The values of `column`, or the classes that they stand for, as names. Reads none."""
    return Names(len(column), partial(_values, column))


def spelled(values: Array, spec: Spec) -> list[Any]:
    """The 1-D `values` of a source, with names in place of any codes, and "" for no name."""
    names = dict(enumerate(spec.class_names)) if spec.dtype.kind not in "OSU" else {}
    names = names or {code: name for name, code in enum_names(spec.dtype).items()}
    return [names.get(code, "") for code in values.tolist()] if names else list(values.tolist())


def pandas_index(values: object) -> Any:
    """The index of a Series or a DataFrame, or else `None`."""
    index = getattr(values, "index", None)
    return index if hasattr(index, "equals") else None


def are_reordered(one: list[Any], other: list[Any]) -> bool:
    """Whether two lists have the same names, each once, in different orders."""
    return one != other and len(one) == len(other) == len({*one}) and {*one} == {*other}


def _picked(names: Sequence[str], rows: Rows) -> Sequence[str] | Array:
    return names[rows] if isinstance(names, Names) else [names[row] for row in rows.tolist()]


def _chained(parts: Sequence[Sequence[str]]) -> list[str]:
    return [name for part in parts for name in part]


def _values(column: Column) -> list[Any]:
    column.check()
    return spelled(column.open()(np.arange(len(column))).ravel(), column.spec)
