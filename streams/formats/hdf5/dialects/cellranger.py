"""Cell Ranger's `.h5` files, read as `scanpy.read_10x_h5` reads them: a barcode is a row.

Version 3 and later keep one group `matrix`, and version 2 a group for each genome. A group's path
stands for its genes, and a path such as `matrix/Antibody Capture` for the features of that type.
"""

from collections import Counter
from dataclasses import replace

import h5py
import numpy as np

from streams.datasets.repeats import made_unique
from streams.datasets.sparse import Reordered, SparseRows
from streams.errors import listed, warn
from streams.formats.hdf5.files import WordedOSError
from streams.spec import Array, texts

GENES = "Gene Expression"


def is_matrix(node: object) -> bool:
    """Whether `node` is the group of a feature-barcode matrix."""
    if not isinstance(node, h5py.Group):
        return False
    has = node.id.links.exists
    return all(map(has, (b"barcodes", b"indptr", b"shape"))) and (
        has(b"features") or has(b"gene_names")
    )


def lone_matrix(file: h5py.File) -> str | None:
    """The path of the matrix, if `file` is Cell Ranger's and has one."""
    name = next(iter(file)) if len(file) == 1 else "matrix"
    return name if is_matrix(file.get(name)) else None


def matrix_at(file: h5py.File, path: str) -> str | None:
    """The group of the matrix that `path` stands for, or for some features of."""
    groups = (path, path.rpartition("/")[0])
    return next((group for group in groups if group and is_matrix(file.get(group))), None)


def types_in(group: h5py.Group) -> Array:
    """The type of each of the features."""
    width = int(group["shape"][0])
    if (types := group.get("features/feature_type")) is None:
        return np.full(width, GENES)
    distinct, places = np.unique(_one_each(types, width), return_inverse=True)
    return np.array(texts(distinct))[places]


def default_type(types: Array) -> str:
    """The type that the matrix's own path stands for: genes, unless there are none."""
    return GENES if GENES in types or not len(types) else str(types[0])


def features_of(rows: SparseRows, group: h5py.Group, kind: str) -> SparseRows:
    """Return the features of one `kind` among all `rows`, named, with the counts as float32."""
    types = types_in(group)
    wanted = kind or default_type(types)
    if not kind and (others := Counter(types[types != wanted].tolist())):
        path = group.name.lstrip("/")
        example = {"features": f"{path}/{wanted}", "more": f"{path}/{next(iter(others))}"}
        warn(
            f"Only the features of the type {wanted!r} in {group.file.filename} are read, and not "
            f"the {others.total():,} of {listed(others)}. Name the types that you mean, as in "
            f"open_dataset(..., sources={example})."
        )
    places = np.flatnonzero(types == wanted)
    symbols = group.get("features/name", group.get("gene_names"))
    names = () if symbols is None else texts(_one_each(symbols, len(types))[places])
    dtype = np.dtype(np.float32) if rows.spec.dtype.kind in "iu" else rows.spec.dtype
    spec = replace(rows.spec, shape=places.shape, dtype=dtype, columns=made_unique(names))
    return Reordered(rows, spec, None if len(places) == len(types) else places.tolist())


def _one_each(array: h5py.Dataset, width: int) -> Array:
    if array.shape != (width,):
        raise WordedOSError(
            f"{array.file.filename} is damaged: {array.name!r} has the shape {array.shape}, for "
            f"{width:,} features. Download, copy or write the file again."
        )
    return np.asarray(array[()])
