"""Files that differ only in their numbers, as the shards of one dataset do.

Examining a file costs ten times as much as opening it. But if every byte outside its contiguous
arrays equals another file's, then all that was learned of that one holds for it too. So it does if
the two have one outline, which takes longer to tell, but allows for other numbers of rows.
"""

from collections.abc import Callable, Hashable, Sequence
from contextlib import AbstractContextManager
from pathlib import Path

from streams.compat import changed
from streams.datasets import ColumnDataset
from streams.errors import printable
from streams.formats.hdf5.catalog import Catalog
from streams.formats.hdf5.files import open_file
from streams.formats.hdf5.outline import Outline, outline_of
from streams.formats.hdf5.readers.mapped import MappedColumn
from streams.formats.local import StoredFile
from streams.formats.remote import Address

_MOST_BYTES = 1 << 20
_VAIN_OUTLINES = 16  # After so many more misses than hits, the files are taken to differ.

Examining = Callable[[int], AbstractContextManager[Catalog]]


class Twins:
    """Which of the files at `paths` are twins of an earlier one."""

    def __init__(self, paths: Sequence[Path]) -> None:
        self.paths = paths
        self.sizes = [path.stat().st_size if path.is_file() else 0 for path in paths]
        self._firsts: dict[int, int] = {}
        self._skeletons: dict[int, _Skeleton] = {}
        self._models: dict[int, int] = {}
        self._outlines: dict[int, Outline] = {}
        self._outlined: dict[Hashable, int] = {}
        self._tries = _VAIN_OUTLINES if len(paths) > 1 else 0

    def model(self, number: int, examining: Examining) -> int:
        """Return an earlier file of which file `number` is a twin, or else `number`."""
        if isinstance(self.paths[number], Address):  # Its layout is kept in the cache folder.
            return number
        if number not in self._models:
            first = self._by_bytes(number, examining)
            self._models[number] = self._by_outline(number, examining) if first == number else first
        return self._models[number]

    def part(self, part: ColumnDataset, number: int) -> ColumnDataset:
        """Return the plain `part` of its model, as file `number` holds it."""
        model, path = self.paths[self._models[number]], self.paths[number]
        file, outline, columns = StoredFile(path), self._outlines.get(number), {}
        for source, column in part.columns.items():
            assert isinstance(column, MappedColumn)
            title = _retitled(column.array.title, column.array.holder.path, file.path)
            array = changed(column.array, holder=file, files=[file], title=title)
            if outline:
                shape, offset = outline.places[array.path.strip("/")]
                array = changed(array, shape=shape, offset=offset)
            window = range(array.shape[0]) if outline else column.window
            columns[source] = changed(column, array=array, window=window)
        title = _retitled(part.title, model, path)
        return ColumnDataset(columns, title, on_disk=True, label_column=part.label_column)

    def _by_bytes(self, number: int, examining: Examining) -> int:
        size = self.sizes[number]
        if (first := self._firsts.setdefault(size, number)) == number:
            return number
        if size not in self._skeletons:
            with examining(first) as catalog:
                self._skeletons[size] = _Skeleton(catalog, size)
        return first if self._skeletons[size].fits(self.paths[number]) else number

    def _by_outline(self, number: int, examining: Examining) -> int:
        if not self._tries:
            return number
        with examining(number) as catalog:
            outline = outline_of(catalog.file, self.sizes[number])
        first = self._outlined.setdefault(outline.key, number) if outline else number
        self._tries += -1 if first == number else 1
        if outline and first != number:
            self._outlines[number] = outline
        return first


class _Skeleton:
    """The bytes of a file of `size` bytes, without the numbers of its contiguous arrays."""

    def __init__(self, catalog: Catalog, size: int) -> None:
        arrays = [catalog.file.get(entry.path) for entry in catalog.entries]
        # What lies behind a link to another file depends on the folder.
        is_alone = all(a is not None and a.file.filename == catalog.file.filename for a in arrays)
        numbers = set()  # Two links may lead to one array.
        for entry, array in zip(catalog.entries, arrays, strict=True):
            if is_alone and entry.kind == "array" and not entry.problem:
                stored = array.id.get_storage_size() if array.dtype.kind in "biuf" else 0
                if stored and (offset := array.id.get_offset()) is not None:
                    numbers.add((offset, offset + stored))
        edges = sorted([0, size, *(edge for span in numbers for edge in span)])
        self.spans = [(low, high - low) for low, high in zip(edges[::2], edges[1::2], strict=True)]
        is_small = sum(length for _, length in self.spans) <= _MOST_BYTES
        self.bytes = self._read(catalog.path) if arrays and is_alone and is_small else None

    def fits(self, path: Path) -> bool:
        """Whether the file at `path`, which has the same size, has these bytes too."""
        if self.bytes is None:
            return False
        open_file(path).close()  # It refuses a file that is being written.
        return self._read(path) == self.bytes

    def _read(self, path: Path) -> list[bytes]:
        with open(path, "rb", buffering=0) as stream:
            return [stream.read(length) for low, length in self.spans if stream.seek(low) == low]


def is_plain(part: ColumnDataset) -> bool:
    """Whether `part` was made without a look at any array's numbers, and only maps its file."""
    return part.names is None and all(
        type(column) is MappedColumn and not column.spec.class_names
        for column in part.columns.values()
    )


def _retitled(title: str, old: Path, new: Path) -> str:
    return printable(str(new)).join(title.rsplit(printable(str(old)), 1))
