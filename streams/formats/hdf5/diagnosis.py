"""How an open dataset's sources are stored, and what would make them faster to read."""

from collections.abc import Iterable, Iterator
from pathlib import Path

from streams.datasets import Column, ColumnDataset, Concatenated, Dataset
from streams.formats.hdf5.contents import contents
from streams.formats.hdf5.dialects.fuel import has_split_table
from streams.formats.hdf5.files import open_file
from streams.formats.hdf5.per_file import FileColumn
from streams.formats.hdf5.readers.base import StoredColumn
from streams.formats.hdf5.readers.decoded import DecodedColumn
from streams.formats.hdf5.readers.library import LibraryColumn
from streams.formats.hdf5.readers.row_chunks import RowChunksColumn
from streams.formats.hdf5.stored import StoredArray

# Below this size, decoding an array takes less time than starting Python.
_WORTH_REPACKING = 16 << 20


def readers(dataset: Dataset, source: str) -> Iterator[Column]:
    """Yield the columns that read the bytes of `source`, in every file."""
    if isinstance(dataset, Concatenated):
        for part in dataset.parts:
            yield from readers(part, source)
    elif isinstance(dataset, ColumnDataset):
        yield from _innermost(dataset.columns[source])


def stored_arrays(dataset: Dataset, source: str) -> Iterator[StoredArray]:
    """Yield the HDF5 arrays behind `source`, its values first."""
    for reader in readers(dataset, source):
        if isinstance(reader, FileColumn):
            yield from reader.arrays
        elif isinstance(reader, StoredColumn):
            yield reader.array


def unread_arrays(path: Path, splits: Iterable[Dataset]) -> list[str]:
    """The arrays of a file that are behind no source of `splits`. Fuel's format has none."""
    arrays = [a for split in splits for name in split.sources for a in stored_arrays(split, name)]
    read = {array.path.strip("/") for array in arrays}
    with open_file(path) as file:
        try:
            entries = [] if has_split_table(file) else contents(file)
        except ValueError:  # Too many to list.
            return []
    # A link is read with its target, and a sparse matrix or a categorical through its parts.
    targets = {entry.target for entry in entries if entry.path in read}
    read |= {part.rpartition("/")[0] for part in read}
    return [
        entry.path
        for entry in entries
        if entry.path not in read and entry.target not in targets
        if entry.kind != "field" or entry.path.rpartition("/")[0] not in read
    ]


def needs_disk_cache(dataset: Dataset, source: str) -> bool:
    """Whether reading any row of `source` writes a decoded copy of all of them."""
    return any(isinstance(r, DecodedColumn) and r.cache for r in readers(dataset, source))


def slowness(dataset: Dataset, source: str) -> str | None:
    """Say what reading `source` costs that contiguous storage would save, if anything."""
    if needs_disk_cache(dataset, source):
        return "has to be decoded into the disk cache before its first batch"
    reader = next(readers(dataset, source))
    if isinstance(reader, FileColumn):
        is_plain = all(array.offset is not None for array in reader.arrays if array.shape)
        return None if is_plain else "is decoded anew for every batch"
    if not isinstance(reader, StoredColumn) or reader.array.dtype.hasobject:
        return None
    if isinstance(reader, RowChunksColumn):
        return "is read chunk by chunk for every batch"
    if isinstance(reader, LibraryColumn):
        return "is read through h5py, one thread at a time"
    if isinstance(reader, DecodedColumn) and reader.array.nbytes >= _WORTH_REPACKING:
        return f"is decoded into {reader.array.nbytes / 1e6:,.0f} MB of memory in every run"
    return None


def _innermost(column: Column) -> Iterator[Column]:
    parts = getattr(column, "parts", ())
    if not parts:
        yield column
    for part in parts:
        yield from _innermost(part)
