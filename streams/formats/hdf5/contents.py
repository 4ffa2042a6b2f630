"""What a file holds: its arrays, its tables' fields and AnnData's elements, each under a path."""

import math
import posixpath
from collections import deque
from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import islice
from pathlib import Path
from typing import Any

import h5py
import numpy as np

from streams.errors import NeedsOption, Option, UnknownNameError, unknown_name
from streams.formats.annotated import ELEMENTS
from streams.formats.entries import PATH, SOURCES, Entry
from streams.formats.hdf5.dialects import cellranger
from streams.formats.hdf5.files import WordedOSError, stream_of
from streams.formats.hdf5.matrices import ENCODING, MATLAB, Compressed, compressed_in
from streams.formats.names import sparse_parts
from streams.formats.sparse import WIDEST_ROW
from streams.spec import Array, text

MOST_ENTRIES = 10_000
"""A search for sources gives up at this many. Paths that the user names need no search."""

_ELEMENTS = {name: parts for name, parts in ELEMENTS.items() if parts[0] != "sparse"}
_MATLAB_INSIDES = ("#refs#", "#subsystem#")
_MATLAB_NUMBERS = ("double", "single", "logical", "int", "uint")


def contents(file: h5py.File) -> list[Entry]:
    """List the entries of `file`, shallowest first. A link to a group above it isn't followed."""
    entries: list[Entry] = []
    groups: deque[tuple[str, tuple[h5py.Group, ...]]] = deque([("", (file["/"],))])
    seen = 0
    while groups:
        prefix, lineage = groups.popleft()
        for name in lineage[-1]:
            if name in _MATLAB_INSIDES:
                continue
            if (seen := seen + 1) > MOST_ENTRIES:
                raise NeedsOption(
                    f"{file.filename} holds more than {MOST_ENTRIES:,} arrays and groups, too many "
                    "to search. Name the arrays of all rows with ",
                    Option("sources", {"features": PATH, "targets": PATH}),
                    ".",
                )
            path = prefix + text(name)
            node = _followed(lineage[-1] if prefix else file, name, path)
            if isinstance(name, bytes):
                node = Entry(path, "array", problem=_unusable(file, path, "has no UTF-8 name"))
            if isinstance(node, Entry):
                entries.append(node)
            elif isinstance(node, h5py.Dataset):
                whole = _known(file)[path] = _array(node, path)
                entries.extend(_fields(whole, node) or [whole])
            elif isinstance(node, h5py.Group) and (element := _element(node, path)):
                entries.append(element)
            elif isinstance(node, h5py.Group) and node not in lineage:
                groups.append((path + "/", (*lineage, node)))
    return entries


def blocks_of(file: h5py.File, entry: Entry) -> Iterator[Array]:
    """Yield the rows of a plain array, a million at a time."""
    for start in range(0, entry.shape[0], 1 << 20):
        yield file[entry.path][start : start + (1 << 20)]


def entry_at(file: h5py.File, path: str) -> Entry | None:
    """Return the entry at `path`, if there is one. The open `file` remembers the answer."""
    known = _known(file)
    if path not in known:
        known[path] = _entry_at(file, path)
    return known[path]


def _known(file: h5py.File) -> dict[str, Entry | None]:
    return vars(file).setdefault("_streams_entries", {})


def _entry_at(file: h5py.File, path: str) -> Entry | None:
    parts = [part for part in path.split("/") if part]
    node: Any = file
    for depth, name in enumerate(parts, 1):
        if isinstance(node, h5py.Dataset):
            wanted = "/".join(parts)
            fields = _fields(_array(node, "/".join(parts[: depth - 1])), node)
            return next((field for field in fields if field.path == wanted), None)
        if not isinstance(node, h5py.Group):
            return None
        if not node.id.links.exists(name.encode()):
            return _of_cell_ranger(file, node, parts) if depth == len(parts) else None
        node = _followed(node, name, "/".join(parts[:depth]))
        if isinstance(node, Entry):
            return node
    if isinstance(node, h5py.Dataset):
        return _array(node, "/".join(parts))
    is_group = isinstance(node, h5py.Group) and parts
    return _element(node, "/".join(parts)) if is_group else None


def _of_cell_ranger(file: h5py.File, group: h5py.Group, parts: list[str]) -> Entry | None:
    """Its features of one type, or its matrix as `X`, which scanpy calls it."""
    if parts == ["X"] and (path := cellranger.lone_matrix(file)):
        return entry_at(file, path)
    entry = _element(group, "/".join(parts)) if cellranger.is_matrix(group) else None
    if entry is None or entry.problem:
        return entry
    count = int((cellranger.types_in(group) == parts[-1]).sum())
    return replace(entry, shape=(entry.shape[0], count)) if count else None


def readable_entry(file: h5py.File, path: str) -> Entry:
    """Return the entry at `path`, or raise the reason why it cannot be read."""
    entry = entry_at(file, path)
    if entry is None:
        raise no_such_array(file, path)
    if entry.problem:
        raise entry.problem
    return entry


def is_sparse_part(file: h5py.File, entry: Entry) -> bool:
    """Whether `entry` makes a sparse matrix together with the arrays beside it."""
    group = posixpath.dirname(entry.path)
    names = islice(file[group or "/"], MOST_ENTRIES) if entry.kind == "array" else ()
    return entry.path in sparse_parts({posixpath.join(group, text(name)) for name in names})


def no_such_array(file: h5py.File, path: str, also: Iterable[str] = ()) -> KeyError:
    """Return the error for a `path` that is neither in `file` nor among the names in `also`."""
    try:
        paths = [entry.path for entry in contents(file) if not entry.path.startswith(".")]
    except ValueError:
        return UnknownNameError(f"There is no array {path!r} in {file.filename}. Check the path.")
    if home := cellranger.matrix_at(file, path):
        paths += [f"{home}/{kind}" for kind in np.unique(cellranger.types_in(file[home]))]
    return unknown_name("source or array", path, dict.fromkeys([*also, *paths]), file.filename)


def _followed(group: h5py.Group, name: str, path: str) -> Any:
    """The object that `name` leads to, or an entry that says why it leads nowhere."""
    if stream_of(group) and isinstance(link := group.get(name, getlink=True), h5py.ExternalLink):
        # HDF5 would look for that file's array in this one.
        cause = f"is a link to {link.filename}, which is not followed on a server. Open that file."
        problem = WordedOSError(f"{path!r} in {group.file.filename} {cause}")
        return Entry(path, "link", problem=problem)
    try:
        return group[name]
    except (KeyError, OSError, RuntimeError) as error:
        link = group.get(name, getlink=True)
        if isinstance(link, h5py.ExternalLink):
            cause = (
                f"is a broken link to {link.path!r} in {link.filename}. Put that file, with that "
                "array, beside this one."
            )
        elif isinstance(link, h5py.SoftLink):
            cause = f"is a broken link to {link.path!r}. Restore that array, or name another."
        else:
            cause = f"is damaged: {error}. Download, copy or build the file again."
        return Entry(
            path, "link", problem=WordedOSError(f"{path!r} in {group.file.filename} {cause}")
        )


def _array(dataset: h5py.Dataset, path: str) -> Entry:
    try:
        dtype = dataset.dtype
    except (TypeError, ValueError) as error:
        cause = f"has a type that NumPy lacks ({error})"
        return Entry(path, "array", problem=_unusable(dataset, path, cause))
    matlab = text(dataset.attrs.get("MATLAB_class", ""))
    problem = None
    if dataset.shape is None or "MATLAB_empty" in dataset.attrs:
        problem = _unusable(dataset, path, "is empty")
    elif matlab and not matlab.startswith(_MATLAB_NUMBERS):
        problem = _unusable(dataset, path, f"is a MATLAB {matlab}, not an array of numbers")
    elif h5py.check_ref_dtype(dtype.base):
        problem = _unusable(dataset, path, "holds references to other objects, not values")
    elif dtype.names and dtype.hasobject:
        cause = f"is a table whose fields vary in length; they read as '{path}/FIELD'"
        problem = _unusable(dataset, path, cause)
    shape = (dataset.shape or ()) + dtype.shape
    nbytes = math.prod(shape) * dtype.base.itemsize
    is_matlab = bool(shape) and bool(matlab or _has_matlab_header(dataset.file))
    is_scale = "CLASS" in dataset.attrs and not problem and dataset.is_scale
    return Entry(
        path, "array", shape, dtype.base, nbytes, is_matlab, hash(dataset), problem, is_scale
    )


def _has_matlab_header(file: h5py.File) -> bool:
    if not file.userblock_size:
        return False
    with (remote.address if (remote := stream_of(file)) else Path(file.filename)).open(
        "rb"
    ) as stream:
        return stream.read(6) == b"MATLAB"


def _fields(whole: Entry, table: h5py.Dataset) -> list[Entry]:
    if whole.dtype is None or whole.matlab or not whole.shape:
        return []
    entries = []
    for name in whole.dtype.names or ():
        dtype, inner = whole.dtype[name], posixpath.join(whole.path, name)
        problem = None
        if h5py.check_ref_dtype(dtype.base) or (dtype.base.names and dtype.hasobject):
            problem = _unusable(table, inner, "holds references or nested objects, not values")
        shape, target = whole.shape + dtype.shape, (whole.target, name)
        entries.append(
            Entry(inner, "field", shape, dtype.base, whole.nbytes, False, target, problem)
        )
    return entries


def _element(group: h5py.Group, path: str) -> Entry | None:
    """The entry of a group whose arrays make one source together."""
    if matrix := compressed_in(group):
        kind, parts = "sparse", list(matrix.arrays)
    elif (encoding := text(group.attrs.get(ENCODING, ""))) in _ELEMENTS:
        kind, *parts = _ELEMENTS[encoding]
    else:
        return None
    needed = h5py.Dataset if matrix else h5py.HLObject  # Categories may be a group.
    if missing := [part for part in parts if not isinstance(group.get(part), needed)]:
        return Entry(path, kind, problem=_unusable(group, path, f"lacks its {missing[0]!r}"))
    values, cause = group[parts[0]], matrix and _flaw(group, matrix)
    shape, problem = matrix.shape if matrix else values.shape, None
    if cause:
        problem = _unusable(group, path, cause)
    nbytes = sum(getattr(group[part], "nbytes", 0) for part in parts)
    is_matlab = tuple(parts) == MATLAB
    return Entry(path, kind, shape, values.dtype, nbytes, is_matlab, hash(group), problem)


def _flaw(group: h5py.Group, matrix: Compressed) -> str | None:
    shape, starts = matrix.shape, matrix.arrays[2]
    if matrix.by_columns is None:
        return "is a square sparse matrix, and lacks the attribute 'format' to say 'csr' or 'csc'"
    if len(shape) != 2 or group[starts].shape != (shape[matrix.by_columns] + 1,):
        return f"has an {starts!r} that doesn't fit its shape {shape}"
    if cellranger.is_matrix(group) and getattr(group["barcodes"], "shape", ()) != shape[:1]:
        return f"has {shape[0]:,} rows, and not as many 'barcodes'"
    if shape[1] > WIDEST_ROW and matrix.arrays != MATLAB:
        return f"declares rows of {shape[1]:,}, too wide to be dense"
    return None


def _unusable(node: h5py.HLObject, path: str, cause: str) -> ValueError:
    return NeedsOption(
        f"{path!r} in {node.file.filename} {cause}. Name another array with ",
        SOURCES,
        ", or store this one as plain numbers or text.",
    )
