"""Where a file keeps the names of an array's columns, and of a split's rows."""

import posixpath
from collections.abc import Iterator, Sequence

import h5py
import numpy as np

from streams.formats.hdf5.contents import MOST_ENTRIES, entry_at
from streams.formats.hdf5.dialects import anndata
from streams.formats.names import COLUMN_NAMES, FEATURES, parse
from streams.spec import Array


def column_lists(file: h5py.File, source: str, path: str) -> Iterator[str | Array]:
    """Yield what may name the columns of `path`, likeliest first: a list's path, or the list."""
    if genes := anndata.genes_of(file, path):
        yield genes
        return
    name = parse(path)
    is_features = source == "features" or name.word in FEATURES
    groups = dict.fromkeys([posixpath.dirname(path), ""]) if is_features else {}
    for holder in dict.fromkeys([path, *groups]):
        if (node := file.get(holder or "/")) is None:  # A table's field.
            continue
        for key in node.attrs:
            if str(key).lower() in COLUMN_NAMES and np.ndim(names := node.attrs[key]) == 1:
                yield from [names] * (names.dtype.kind in "OSU")
        if holder in groups and isinstance(node, h5py.Group) and len(node) <= MOST_ENTRIES:
            paths = (posixpath.join(holder, key) for key in node if isinstance(key, str))
            lists = [other for other in paths if parse(other).word in COLUMN_NAMES]
            for split in dict.fromkeys([name.split or "train", None]):
                fitting = (entry_at(file, other) for other in lists if parse(other).split == split)
                yield from (e.path for e in fitting if e and e.is_text and not e.problem)


def leaf_names(file: h5py.File, paths: Sequence[str]) -> list[str]:
    """Name columns that go side by side by their paths' ends, which are alike in every split."""
    leaves = []
    for path in paths:
        leaf = posixpath.basename(path)
        names_split = parse(leaf).split and path in file and not anndata.is_anndata(file)
        leaves.append(parse(path).leaf if names_split else leaf)
    return [
        "/".join([*parse(path).group, leaf]) if leaves.count(leaf) > 1 else leaf
        for path, leaf in zip(paths, leaves, strict=True)
    ]
