"""Groups that hold a sparse matrix: as AnnData, Cell Ranger, MATLAB or a user of SciPy wrote it."""

from typing import Any, NamedTuple

import h5py
import numpy as np

from streams.formats.hdf5.dialects import cellranger
from streams.spec import text

SCIPY = ("data", "indices", "indptr")
MATLAB = ("data", "ir", "jc")
ENCODING = "encoding-type"


class Compressed(NamedTuple):
    """How a matrix is stored.

    Attributes:
        arrays: The names of its values, their places, and the starts of its rows or columns.
        shape: Its rows and columns. MATLAB's are reversed, as those of all its arrays are.
        by_columns: Whether it is CSC, or `None` if the file doesn't tell.
    """

    arrays: tuple[str, str, str]
    shape: tuple[int, ...]
    by_columns: bool | None


def compressed_in(group: h5py.Group) -> Compressed | None:
    """Say how `group` stores a sparse matrix, if it is one."""
    if form := declared_form(group):
        shape = group.attrs.get("shape", group.attrs.get("h5sparse_shape"))
        return Compressed(SCIPY, _sizes(shape), form == "csc")
    if "MATLAB_sparse" in group.attrs and "jc" in group:
        return Compressed(MATLAB, (len(group["jc"]) - 1, int(group.attrs["MATLAB_sparse"])), False)
    if not group.id.links.exists(b"indptr") or not (shape := _sizes(_fact(group, "shape"))):
        return None
    if cellranger.is_matrix(group):
        return Compressed(SCIPY, shape[::-1], False)
    if (form := _fact(group, "format")) is not None:
        form = text(np.ravel(form)[0])
        return Compressed(SCIPY, shape, form == "csc") if form in ("csr", "csc") else None
    fits = [getattr(group["indptr"], "shape", ()) == (size + 1,) for size in shape]
    return Compressed(SCIPY, shape, None if fits == [True, True] else fits == [False, True])


def declared_form(group: h5py.Group) -> str | None:
    """ "csr" or "csc", if `group` is marked so as AnnData does, or did before 0.7."""
    form = text(group.attrs.get("h5sparse_format", group.attrs.get(ENCODING, "")))
    return form[:3] if form.removesuffix("_matrix") in ("csr", "csc") else None


def _fact(group: h5py.Group, name: str) -> Any:
    """A few values that are stored as an attribute of `group`, or as an array in it."""
    array = group.get(name)
    is_small = isinstance(array, h5py.Dataset) and (array.size or 0) in (1, 2)
    return array[()] if is_small else group.attrs.get(name)


def _sizes(shape: Any) -> tuple[int, ...]:
    sizes = np.ravel(shape)
    return tuple(map(int, sizes)) if sizes.dtype.kind in "iuf" else ()
