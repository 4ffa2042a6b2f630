"""Fuel's file format: the table of splits, axis labels and ragged sources.

Files that this library writes add the root attributes `streams_format_version` and
`streams_provenance` (JSON), and on a source, where they apply, `class_names`, `column_names` and
`label_column`. The array `file_names` names the rows of all splits. Fuel ignores all of these, and
what `own` adds.
"""

import json
import numbers
from collections.abc import Mapping, Sequence
from functools import reduce
from itertools import accumulate
from typing import Any

import h5py
import numpy as np

from streams.formats.entries import Location
from streams.spec import Array, Rows, text, texts

FORMAT_VERSION = 2
"""The newest version. A file has the oldest one that can hold it, as `own` tells."""

VERSION = "streams_format_version"
PROVENANCE = "streams_provenance"
CLASS_NAMES = "class_names"
COLUMN_NAMES = "column_names"
FILE_NAMES = "file_names"
LABEL_COLUMN = "label_column"


def check_version(file: h5py.File) -> None:
    """Refuse a file that a later release of this library wrote in a format of its own."""
    version = file.attrs.get(VERSION, FORMAT_VERSION)
    if not isinstance(version, numbers.Integral) or int(version) > FORMAT_VERSION:
        raise ValueError(
            f"{file.filename} has format version {version}, and this release reads up to "
            f"{FORMAT_VERSION}. To read it, upgrade streams."
        )


def provenance(file: h5py.File) -> Any:
    """Return the record of how this library made `file`, or `None`."""
    try:
        return json.loads(text(file.attrs.get(PROVENANCE, "null")))
    except ValueError:
        return None


def has_split_table(file: h5py.File) -> bool:
    """Whether `file` is in Fuel's format."""
    if "split" not in file.attrs:
        return False
    fields = file.attrs.get_id("split").dtype.names or ()
    return {"split", "source", "start", "stop"} <= set(fields)


def split_table(file: h5py.File) -> dict[str, dict[str, Location]]:
    """Return `{split: {source: location}}` for the available sources, which are sorted by name.

    A location's `rows` is a range, or the sorted rows of the list that the table refers to.
    """
    entries = np.atleast_1d(file.attrs["split"])
    fields = entries.dtype.names or ()
    lists: dict[h5py.Dataset, Rows] = {}
    table: dict[str, dict[str, Location]] = {text(split): {} for split in entries["split"]}
    for entry in sorted(entries, key=lambda entry: text(entry["source"])):
        split, source = text(entry["split"]), text(entry["source"])
        if "available" in fields and not entry["available"]:
            continue
        rows: range | Rows = range(int(entry["start"]), int(entry["stop"]))
        if "indices" in fields and entry["indices"]:
            listing = _row_list(file, entry["indices"], split)
            if listing not in lists:
                lists[listing] = np.sort(listing[()]).astype(np.int64, copy=False)
            rows = lists[listing]
        elif entry["start"] > entry["stop"]:
            raise ValueError(
                f"Split {split!r} of {file.filename} runs backwards, from row {entry['start']} to "
                f"{entry['stop']}. Mend the file's 'split' attribute."
            )
        table[split][source] = Location(source, rows)
    return table


def split_array(splits: Mapping[str, Mapping[str, Sequence[Any]]], sources: Sequence[str]) -> Array:
    """Return the `split` attribute for `{split: {source: (start, stop)}}`.

    A reference to a list of rows may follow those two, and then a comment.
    """
    entries: list[tuple[Any, ...]] = []
    for split, held in splits.items():
        for source in sources:
            start, stop, rows, comment = (*held.get(source, (0, 0)), None, None)[:4]
            rest = (rows or h5py.Reference(), source in held, (comment or ".").encode())
            entries.append((split.encode(), source.encode(), start, stop, *rest))
    split, source, comment = (f"S{max(1, *(len(e[n]) for e in entries))}" for n in (0, 1, -1))
    fields = {"split": split, "source": source, "start": "i8", "stop": "i8"}
    fields |= {"indices": h5py.ref_dtype, "available": "?", "comment": comment}
    return np.array(entries, list(fields.items()))


def _row_list(file: h5py.File, reference: h5py.Reference, split: str) -> h5py.Dataset:
    try:
        listing = file[reference]
    except (KeyError, ValueError, OSError):
        listing = None
    is_list = isinstance(listing, h5py.Dataset) and listing.ndim == 1
    if is_list and (listing.dtype.kind in "iu" or not listing.size):
        return listing
    raise ValueError(
        f"Split {split!r} of {file.filename} refers to a list of rows that is missing or holds no "
        "whole numbers. Copying a file object by object breaks such references: build it again."
    )


def union(parts: Sequence[range | Rows]) -> range | Rows:
    """Return the sorted rows that are in any of `parts`: a range where they leave no gap."""
    if len(parts) == 1:
        return parts[0]
    ranges = sorted((part for part in parts if isinstance(part, range)), key=lambda r: r.start)
    if len(ranges) == len(parts):
        reached = list(accumulate((part.stop for part in ranges), max))
        if all(part.start <= stop for part, stop in zip(ranges[1:], reached, strict=False)):
            return range(ranges[0].start, reached[-1])
    arrays = [np.arange(p.start, p.stop) if isinstance(p, range) else p for p in parts]
    return reduce(np.union1d, arrays)


def scale(dataset: h5py.Dataset, name: str) -> h5py.Dataset | None:
    """Return a dimension scale of the first axis: `shapes` or `shape_labels` of a ragged source."""
    if "DIMENSION_LIST" not in dataset.attrs:
        return None
    return dict(dataset.dims[0].items()).get(name)


def axis_labels(dataset: h5py.Dataset) -> tuple[str, ...]:
    """Return Fuel's label for each axis, the batch axis first; `""` where there is none."""
    labels = tuple(text(axis.label) for axis in dataset.dims)
    row_labels = scale(dataset, "shape_labels")
    return labels if row_labels is None else labels + texts(row_labels[()])


def class_names(dataset: h5py.Dataset) -> tuple[str, ...]:
    """Return the names of a source's codes 0, 1 and so on, if it stores any."""
    names = dataset.attrs.get(CLASS_NAMES)
    return texts(names) if np.ndim(names) == 1 else ()
