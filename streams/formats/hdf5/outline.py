"""All that a file of contiguous arrays holds, but for their numbers and how many rows they have.

Files with one outline have the same splits and sources, so only the first needs a search.
"""

import math
from collections.abc import Hashable
from typing import Any, NamedTuple

import h5py
import numpy as np

_MOST_LINKS = 64
_MOST_TEXTS = 100_000


class Outline(NamedTuple):
    """`key` is equal for files that are alike. `places` has each array's shape and first byte."""

    key: Hashable
    places: dict[str, tuple[tuple[int, ...], int]]


def outline_of(file: h5py.File, size: int) -> Outline | None:
    """Return the outline of a file of `size` bytes, unless it holds anything less plain."""
    links: list[tuple[bytes, int, int]] = [(b".", h5py.h5l.TYPE_HARD, 0)]

    def note(name: bytes, link: Any) -> bool | None:
        links.append((name, link.type, link.u))
        return len(links) > _MOST_LINKS or None

    if file.userblock_size or file.id.links.visit(note, info=True):
        return None
    addresses = [address for _, _, address in links]
    facts: list[Hashable] = []
    places = {}
    for name, kind, address in links:
        node = h5py.h5o.open(file.id, name) if kind == h5py.h5l.TYPE_HARD else None
        if node is None or (attributes := _attributes(file, node, name)) is None:
            return None
        facts += name, addresses.index(address), attributes
        if not isinstance(node, h5py.h5d.DatasetID):
            continue
        shape, offset, stored = node.shape, node.get_offset(), node.get_type()
        if offset is None or shape is None or offset + math.prod(shape) * stored.get_size() > size:
            return None
        places[name.decode(errors="surrogateescape")] = shape, offset
        facts += stored.encode(), len(shape), shape[1:]
        if stored.get_class() == h5py.h5t.STRING:  # It may name classes or columns.
            if math.prod(shape) > _MOST_TEXTS:
                return None
            facts.append(repr(np.asarray(file[name][()]).tolist()))
    # The search asks which arrays are as long as others, or as their rows are wide.
    shapes = [shape for shape, _ in places.values() if shape]
    sizes = [1, *(width for shape in shapes for width in shape[1:]), *(s[0] for s in shapes)]
    # Files of like size get the same share of the memory budget.
    return Outline((*facts, *map(sizes.index, sizes), size.bit_length()), places)


def _attributes(file: h5py.File, node: Any, name: bytes) -> str | None:
    """The attributes of `node`, if they are all numbers or text."""
    if not h5py.h5a.get_num_attrs(node):
        return ""
    attributes = file[name].attrs
    try:
        dtypes = {key: attributes.get_id(key).dtype for key in attributes}
    except (TypeError, ValueError):  # A type that NumPy lacks.
        return None
    if not all(own.kind in "biuf" or h5py.check_string_dtype(own) for own in dtypes.values()):
        return None
    return repr([(key, own, np.asarray(attributes[key]).tolist()) for key, own in dtypes.items()])
