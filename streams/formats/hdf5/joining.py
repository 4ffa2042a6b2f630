"""Which sources of HDF5 files are decoded into one array, or one sparse matrix, for all the files.

A step then costs one gather, however many files and orders of columns its rows come from.
"""

from functools import partial

from streams.datasets import Column, Dataset
from streams.datasets.concatenated import ChainedColumn
from streams.datasets.passes import in_order
from streams.datasets.sparse import sparse_rows
from streams.formats.hdf5.readers.decoded import DecodedColumn
from streams.formats.kept import Keeper, Kept
from streams.formats.ranges import warn_if_fetched_whole
from streams.formats.sparse import kept_bytes

_LARGE_ROW_BYTES = 64 << 10  # Copying such a row takes longer than asking a file for it.
_LABEL_BYTES = 8


def joined(dataset: Dataset, keeper: Keeper, dense: bool) -> Dataset:
    """Return `dataset`, with its sparse sources joined, and perhaps its `dense` ones."""
    columns = {}
    for source, spec in sorted(dataset.spec.items(), key=lambda item: item[1].nbytes or 0):
        stored = dataset.stored_column(source)
        if (rows := sparse_rows(stored)) is not None:
            if rows.reason:
                title = f"{source!r} in {keeper.title}"
                warn_if_fetched_whole(rows, title, kept_bytes(rows), rows.reason)
                columns[source] = keeper.sparse(source, rows)
        elif dense and not stored.is_remote() and (reason := _reason_to_join(stored)):
            scan = partial(in_order, stored)
            columns[source] = keeper.column(source, spec, len(dataset), scan, reason)
        if source in columns:
            columns[source].parts = (stored,)
    return Kept(dataset, columns, keeper.files) if columns else dataset


def _reason_to_join(column: Column) -> str | None:
    size = column.spec.nbytes
    if not isinstance(column, ChainedColumn) or column.spec.dtype.hasobject or not size:
        return None
    filled = [part for part in column.parts if len(part)]
    decoded = [inner for part in filled for inner in part.innermost()]
    if size < _LARGE_ROW_BYTES and {type(inner) for inner in decoded} == {DecodedColumn}:
        return str(getattr(decoded[0], "reason"))  # noqa: B009
    if size <= _LABEL_BYTES and not all(hasattr(part, "view") for part in filled):
        return "it is matched across files"
    return None
