"""Sparse matrices that are saved as several named arrays, or that can only be loaded whole."""

import re
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass

import numpy as np

from streams.datasets import Column
from streams.datasets.sharing import Once
from streams.datasets.sparse import Matrix, SparseRows, SparseTake
from streams.formats.blocks import require_room
from streams.formats.entries import Entry
from streams.formats.sparse import StoredSparse
from streams.spec import Array, Rows, Spec, text

_VALUES = re.compile(r"(|.*[/_.])(?:data|values)")
_PARTS = ("indices", "indptr", "row", "col", "coords", "offsets", "shape", "format", "_is_array")
_PLACES = {"csr": ("indices", "indptr"), "csc": ("indices", "indptr"), "coo": ("row", "col")}


@dataclass(eq=False)
class LoadedMatrix(SparseRows):
    """The matrix of `length` rows and at most `stored` values that `load` gives, at first use.

    `place` is the same however the path of its file was written, and `title` is not.
    """

    load: Callable[[], Matrix]
    length: int
    spec: Spec
    stored: int
    title: str
    place: Hashable

    storage = "sparse rows made dense for each batch; loaded once into memory"

    def __post_init__(self) -> None:
        self._matrix: Once[Matrix] = Once()

    def __len__(self) -> int:
        return self.length

    def matrices(self) -> SparseTake:
        return self._matrix.get(self._loaded).__getitem__  # type: ignore[no-any-return]

    def address(self, rows: Rows) -> tuple[Hashable, Rows]:
        return self.place, rows

    def _loaded(self) -> Matrix:
        try:
            matrix = self.load()
            if hasattr(matrix, "check_format"):  # SciPy would write outside its arrays.
                matrix.check_format()
            return matrix.tocsr().astype(self.spec.dtype, copy=False)
        except ValueError as error:
            raise OSError(f"The sparse {self.title} cannot be read: {error}") from None


class Matrices:
    """The `listed` arrays of `where`, with one entry in place of the parts of each sparse matrix.

    The parts are named as SciPy's attributes are, after any prefix, which then names the matrix:
    `X_data`, `X_indices`, `X_indptr` and `X_shape` are `X`. `stored` reads one.
    """

    def __init__(
        self, where: str, listed: Sequence[Entry], stored: Callable[[Entry], Column]
    ) -> None:
        self.where, self.stored = where, stored
        self._matrices: dict[str, tuple[str, Entry, dict[str, Entry]]] = {}
        entries = {entry.path: entry for entry in listed}
        for values in listed:
            if not (match := _VALUES.fullmatch(values.path)) or values.matlab:
                continue
            parts = {
                part: entries[match[1] + part] for part in _PARTS if match[1] + part in entries
            }
            has_places = any(set(places) <= set(parts) for places in _PLACES.values())
            if {"format", "shape"} <= set(parts) or (has_places and len(values.shape) == 1):
                for part in (values, *parts.values()):
                    entries.pop(part.path, None)
                path = match[1][:-1] if match[1][:-1] not in {"", *entries} else values.path
                entries[path] = self._matrix(path, values, parts)
        self.entries = list(entries.values())

    def column(self, entry: Entry) -> Column | None:
        """Return the rows of `entry`, if it is one of these matrices."""
        if entry.path not in self._matrices:
            return None
        layout, values, parts = self._matrices[entry.path]
        data, first, second = map(self.stored, [values, *map(parts.__getitem__, _PLACES[layout])])
        title = f"{entry.path!r} in {self.where}"
        if layout != "coo":
            return StoredSparse(data, first, second, entry.shape, title, by_columns=layout == "csc")

        def load() -> Matrix:
            import scipy.sparse

            return scipy.sparse.coo_array((whole(data), (whole(first), whole(second))), entry.shape)

        size = len(data) * (data.spec.dtype.itemsize + 8)
        require_room(f"The COO matrix {title}", size, "save it as CSR, with .tocsr()")
        spec, (place, _) = Spec(entry.shape[1:], data.spec.dtype), data.address(np.arange(0))
        return LoadedMatrix(load, entry.shape[0], spec, len(data), title, place)

    def _matrix(self, path: str, values: Entry, parts: dict[str, Entry]) -> Entry:
        if broken := [part.problem for part in (values, *parts.values()) if part.problem]:
            return Entry(path, "sparse", problem=broken[0])
        size = parts.get("shape")
        has_shape = size and size.shape == (2,) and size.dtype and size.dtype.kind in "iu"
        shape = tuple(whole(self.stored(size)).tolist()) if size and has_shape else ()
        if "format" in parts:
            layouts = [text(name) for name in whole(self.stored(parts["format"]))]
        elif "indptr" in parts:
            sizes = zip(("csr", "csc"), shape, strict=False)
            layouts = [name for name, count in sizes if parts["indptr"].shape == (count + 1,)]
        else:
            layouts = ["coo"]
        if not shape:
            cause = "no 'shape' of two numbers beside it"
        elif len(layouts) != 1:
            cause = f"no 'format', and its 'indptr' and its shape {shape} don't tell CSR from CSC"
        elif not set(_PLACES.get(layouts[0], "?")) <= set(parts):
            cause = f"the format {layouts[0]!r}, and not the arrays of CSR, CSC or COO"
        else:
            self._matrices[path] = layouts[0], values, parts
            return Entry(path, "sparse", shape, values.dtype, target=path)
        problem = ValueError(
            f"{values.path!r} in {self.where} is one part of a sparse matrix, with {cause}. "
            "Convert it with .tocsr(), and save its data, indices, indptr, shape and format."
        )
        return Entry(path, "sparse", shape, problem=problem)


def whole(column: Column) -> Array:
    """Read all of `column`."""
    return column.open()(np.arange(len(column)))
