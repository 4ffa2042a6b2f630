"""MATLAB files before v7.3. SciPy reads them, but for an array that is too large to hold."""

import io
import itertools
import math
import os
import struct
import warnings
import zlib
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import IO, Any, NamedTuple

import numpy as np
import scipy.io
import scipy.sparse

from streams.datasets import Column
from streams.datasets.derived import rows_reversed
from streams.datasets.scanned import ScannedColumn
from streams.errors import NeedsOption
from streams.formats.arrays import ArrayStore
from streams.formats.axes import RowAxis, checked_row_axis, oriented
from streams.formats.blocks import block_rows, has_room, reading, records, require_room
from streams.formats.entries import SOURCES, TEXT, Entry, Found, Location, Order, sound
from streams.formats.matrices import LoadedMatrix
from streams.spec import Array, Spec

_HEADER_BYTES, _COMPRESSED, _LONGEST_PREAMBLE = 128, 15, 256
_SPARSE_CLASS, _COMPLEX_FLAG = 5, 0x800
_NUMBERS = {"double": "f8", "single": "f4", "logical": "?", "sparse": "f8"}
_NUMBERS |= {
    f"{sign}int{bits}": f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64)
}
_SAVE_ANEW = "save the file with -v7.3, which is read in pieces"


class _Preamble(NamedTuple):
    """What `whosmat` leaves out: a variable's bytes, its flags, and a sparse one's values."""

    size: int
    flags: int
    nonzeros: int


class MatlabStore(ArrayStore):
    """The variables of a file, as MATLAB shows them. A struct's field is `struct/field`.

    Args:
        paths: The file.
        names: The variable that names the rows.
        row_axis: Whether the examples lie along the "first" or "last" axis, where the shapes don't
            tell.
    """

    def __init__(
        self, paths: Sequence[Path], *, names: str | None = None, row_axis: RowAxis | None = None
    ) -> None:
        [self.path] = self.paths = list(paths)
        super().__init__(self.path, names)
        self.row_axis = checked_row_axis(row_axis)
        self._variables = _through_scipy(scipy.io.whosmat, self.path)
        self._preambles = _preambles(self.path, [name for name, _, _ in self._variables])

    def listed(self) -> list[Entry]:
        return [entry for variable in self._variables for entry in self._described(*variable)]

    def stored(self, entry: Entry) -> Column:
        return self.turned(entry, Order.MATLAB_ROWS_LAST)

    def oriented(self, split: str, held: dict[str, Location], found: Found) -> dict[str, Location]:
        training = {} if split == "train" else sound(found.get("train", {}))
        return oriented(self, held, training, self.row_axis)

    def turned(self, entry: Entry, order: Order) -> Column:
        name, title = entry.path.partition("/")[0], f"{entry.path!r} in {self.title}"
        is_last = entry.matlab and order is Order.MATLAB_ROWS_LAST
        shape = (entry.shape[0], *entry.shape[:0:-1]) if is_last else entry.shape[::-1]
        spec = Spec(shape[1:], object if entry.is_text else np.dtype(entry.dtype))
        load = partial(self._loaded, entry, is_last)
        if is_last and spec.dtype == np.uint8 and name == entry.path and not has_room(entry.nbytes):
            scan = partial(_streamed, self.path, name, shape)
        else:
            require_room(title, max(entry.nbytes, self._preambles[name].size), _SAVE_ANEW)
            scan = partial(_in_blocks, load, spec)
        place = f"{entry.path!r} in {self.path.resolve()}"
        if entry.kind == "sparse":
            most = self._preambles[name].nonzeros or self._preambles[name].size // 5
            return LoadedMatrix(load, shape[0], spec, most, title, place)
        return ScannedColumn(spec, shape[0], scan, "MATLAB stores it in one piece", place)

    def _described(self, name: str, shape: tuple[int, ...], kind: str) -> Iterator[Entry]:
        size, flags, _ = self._preambles[name]
        if kind in _NUMBERS:
            dtype = np.result_type(_NUMBERS[kind], *["c8"] * bool(flags & _COMPLEX_FLAG))
            is_sparse = kind == "sparse" or flags & 0xFF == _SPARSE_CLASS
            yield self._numbers(name, shape, dtype, is_sparse)
        elif kind not in ("char", "cell", "struct"):
            yield self._unusable(name, f"is a MATLAB {kind}, not an array of numbers")
        elif not has_room(size):
            cause = f"is a MATLAB {kind} of {size >> 20:,} MB, over the budget of STREAMS_MEMORY_MB"
            yield self._unusable(name, cause)
        else:  # Only their contents tell what these are.
            yield from self._within(name, _with_classes(self.path, name))

    def _within(self, path: str, value: Any) -> Iterator[Entry]:
        if value.dtype.names and value.size == 1:
            for field in value.dtype.names:
                yield from self._within(f"{path}/{field}", value.flat[0][field])
        elif value.dtype.kind in "biufc":
            yield self._numbers(path, value.shape, value.dtype, scipy.sparse.issparse(value))
        elif (texts := _texts(value)) is not None:
            yield Entry(path, "array", texts.shape if len(texts) > 1 else (), TEXT, target=path)
        else:
            kind = (
                "an array of structs" if value.dtype.names else "a cell array, and no list of text"
            )
            yield self._unusable(path, f"is {kind}")

    def _numbers(self, path: str, shape: tuple[int, ...], dtype: Any, is_sparse: bool) -> Entry:
        if not math.prod(shape):
            return self._unusable(path, "is empty")
        kind, size = ("sparse", 0) if is_sparse else ("array", math.prod(shape) * dtype.itemsize)
        return Entry(path, kind, tuple(map(int, shape[::-1])), dtype, size, True, path)

    def _unusable(self, path: str, cause: str) -> Entry:
        problem = NeedsOption(
            f"{path!r} in {self.title} {cause}. Name another array with ",
            SOURCES,
            ", or store this one as plain numbers or text.",
        )
        return Entry(path, "array", problem=problem)

    def _loaded(self, entry: Entry, is_last: bool) -> Any:
        name, *fields = entry.path.split("/")
        value = whole(self.path, name)
        for field in fields:
            value = value.flat[0][field]
        if entry.is_text:
            return _texts(value)
        if entry.kind == "sparse":
            return value.T if is_last else value
        return np.moveaxis(value, -1, 0) if is_last else value


def shapes(path: Path, *names: str) -> dict[str, tuple[int, ...]]:
    """Return the shape of each array, in the file's order. It must have those of these `names`."""
    found = {name: shape for name, shape, _ in _through_scipy(scipy.io.whosmat, path)}
    if missing := [name for name in names if name not in found]:
        raise ValueError(f"{path} has no numeric array {missing[0]!r}. Get the file again.")
    return found


def whole(path: Path, name: str) -> Array:
    """Return one array."""
    return _through_scipy(scipy.io.loadmat, path, variable_names=[name])[name]


def byte_records(path: Path, name: str, count: int, size: int) -> Iterator[Array]:
    """Yield a uint8 array as `count` records of `size` bytes, in stored order.

    `loadmat` would hold it twice over: 3 GB for SVHN. Its values are the end of its element.
    """
    place, padding = list(shapes(path)).index(name), -(count * size) % 8
    with reading(path), path.open("rb") as file:
        stream, length, _ = next(itertools.islice(_elements(file), place, None))
        if not 0 < length - count * size - padding < _LONGEST_PREAMBLE:
            raise ValueError(f"{name} in {path} is not an array of uint8. Get the file again.")
        stream.read(length - count * size - padding)
        yield from records(stream, path, count, size)
        stream.read(padding + 1)  # A compressed array ends with its checksum.


def _elements(file: IO[bytes]) -> Iterator[tuple[IO[bytes], int, str]]:
    """Yield a stream of each variable's bytes, how many they are, and their byte order."""
    order = "<" if file.read(_HEADER_BYTES).endswith(b"IM") else ">"
    last = os.fstat(file.fileno()).st_size
    while len(tag := file.read(8)) == 8:
        (kind, length), stream = struct.unpack(f"{order}II", tag), file
        if (end := file.tell() + length) > last:
            raise EOFError
        if kind == _COMPRESSED:
            stream = io.BufferedReader(_Inflated(file))
            length = struct.unpack(f"{order}II", stream.read(8))[1]
        yield stream, length, order
        file.seek(end)


def _preambles(path: Path, names: Sequence[str]) -> dict[str, _Preamble]:
    if not _through_scipy(scipy.io.matlab.matfile_version, path)[0]:  # Version 4 has none.
        return dict.fromkeys(names, _Preamble(path.stat().st_size, 0, 0))
    with reading(path), path.open("rb") as file:
        found = [
            _Preamble(size, *struct.unpack(f"{order}8xII", stream.read(16)))
            for stream, size, order in _elements(file)
        ]
    return dict(zip(names, found, strict=False))


def _with_classes(path: Path, name: str) -> Array:
    """Read a variable with its numbers in MATLAB's classes, unless that would make any real."""
    with warnings.catch_warnings(record=True) as lost:
        warnings.simplefilter("always")
        value = _through_scipy(scipy.io.loadmat, path, variable_names=[name], mat_dtype=True)[name]
    return whole(path, name) if lost else value


def _streamed(path: Path, name: str, shape: tuple[int, ...]) -> Iterator[Array]:
    for block in byte_records(path, name, shape[0], math.prod(shape[1:])):
        yield rows_reversed(block.reshape(-1, *shape[:0:-1]))


def _in_blocks(load: Callable[[], Array], spec: Spec) -> Iterator[Array]:
    """MATLAB stores whole numbers in the narrowest type that holds them, whatever their class."""
    rows, step = load(), block_rows(spec.nbytes or 0)
    for start in range(0, len(rows), step):
        yield rows[start : start + step].astype(spec.dtype)


def _texts(value: Array) -> Array | None:
    """The rows of a matrix of characters, or the cells of a vector if each is one line of text."""
    if value.dtype.kind == "U":
        return np.char.rstrip(value, " ").astype(object) if value.ndim == 1 else None
    if value.dtype != object or value.size != max(value.shape):
        return None
    cells = list(value.flat)
    if any(cell.size > 1 or (cell.size and cell.dtype.kind != "U") for cell in cells):
        return None
    return np.array([cell.item() if cell.size else "" for cell in cells], object)


def _through_scipy(read: Callable[..., Any], path: Path, **options: Any) -> Any:
    with path.open("rb") as file, warnings.catch_warnings():
        warnings.filterwarnings("ignore", ".*spmatrix", DeprecationWarning)  # Either kind serves.
        try:
            return read(file, **options)
        except Exception as error:  # A damaged file can raise nearly anything.
            raise ValueError(
                f"{path} is cut off, damaged or not a MATLAB file ({error}). Get the file again."
            ) from None


class _Inflated(io.RawIOBase):
    """The zlib stream that starts at the position of `file`."""

    def __init__(self, file: IO[bytes]) -> None:
        self._file, self._inflater = file, zlib.decompressobj()

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        data = b""
        while not data and not self._inflater.eof:
            packed = self._inflater.unconsumed_tail or self._file.read(1 << 16)
            data = self._inflater.decompress(packed, len(buffer))
            if not data and not packed:
                raise EOFError
        buffer[: len(data)] = data
        return len(data)
