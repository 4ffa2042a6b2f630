"""AnnData's layout, alike in an `.h5ad` file, a Zarr store and an object: a cell is a row."""

from collections.abc import Sequence
from functools import partial

import numpy as np

from streams.datasets import Column
from streams.datasets.derived import Derived, masked_as
from streams.formats.entries import AmbiguousFileError, Entry, Found, Location, Locations, listing
from streams.formats.names import TARGETS
from streams.spec import Spec

MATRICES = {"X": "var", "raw/X": "raw/var", "raw.X": "raw.var"}
"""The main matrices, each with the table of its genes."""

ELEMENTS = {
    "csr_matrix": ("sparse", "data", "indices", "indptr"),
    "csc_matrix": ("sparse", "data", "indices", "indptr"),
    "categorical": ("categorical", "codes", "categories"),
    "nullable-integer": ("nullable", "values", "mask"),
    "nullable-boolean": ("nullable", "values", "mask"),
    "nullable-string-array": ("nullable", "values", "mask"),
}
"""The groups that stand for one array, by their `encoding-type`: the kind, and then the parts."""

_CELL_TYPES = ("cell_type", "celltype", "cell_types")


class NoLabelsError(AmbiguousFileError):
    """No column has a name for labels, though one of the others may hold some."""


def gene_table(path: str) -> str | None:
    """Return the table whose index names the columns of the matrix at `path`, if they are genes."""
    return "var" if path.startswith("layers/") else MATRICES.get(path)


def cell_splits(
    where: str, matrices: Sequence[Entry], columns: Sequence[Entry], classes: Sequence[Entry]
) -> Found:
    """Return `X` as the features, and as targets a column of `obs` only if its name says so.

    `classes` are those of the `columns` that hold text or categories.
    """
    named = [entry for entry in columns if _column(entry) in TARGETS]
    types = [entry for entry in columns if _column(entry) in _CELL_TYPES]
    if not named and len(classes) == 1 and classes[0] in types:
        named = list(classes)

    call = {"features": matrices[0].path if matrices else "PATH"}
    if named or classes:
        call["targets"] = (named or types or classes)[0].path
    held = f"Its matrices are {listing(matrices)}, and its columns {listing(columns)}."
    sources: Locations = {}
    if matrices and matrices[0].path == "X":
        sources["features"] = matrices[0].problem or Location("X")
    else:
        sources["features"] = AmbiguousFileError(f"{where} has no X. {held}", call)
    if len(named) == 1:
        sources["targets"] = named[0].problem or Location(named[0].path)
    elif named or classes:
        sources["targets"] = (AmbiguousFileError if named or types else NoLabelsError)(
            f"{where} is ambiguous: any column of obs could be the targets, or none, if "
            f"you name only the features. {held}",
            call,
        )
    return {"train": sources}


def unmasked(values: Column, mask: Column) -> Column:
    """Return a nullable column. What is masked becomes "no label": -1, or empty text."""
    is_text = values.spec.dtype.kind in "OSU"
    dtype = values.spec.dtype if is_text else np.result_type(values.spec.dtype, np.int8)
    return Derived(
        [values, mask], partial(masked_as, "" if is_text else -1, dtype), Spec((), dtype)
    )


def _column(entry: Entry) -> str:
    return entry.path.removeprefix("obs/").lower()
