"""MATLAB files before v7.3. SciPy reads them, but for an array that is too large to hold."""

import io
import struct
import zlib
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import IO, Any

import scipy.io

from streams.formats.blocks import reading, records
from streams.spec import Array

_HEADER_BYTES, _COMPRESSED, _LONGEST_PREAMBLE = 128, 15, 256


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
    """Yield a uint8 array as `count` records of `size` bytes, a multiple of 8, in stored order.

    `loadmat` would hold it twice over: 3 GB for SVHN. Its values are the end of its element.
    """
    place = list(shapes(path)).index(name)
    with reading(path), path.open("rb") as file:
        tag = struct.Struct("<II" if file.read(_HEADER_BYTES).endswith(b"IM") else ">II")
        for _ in range(place):
            file.seek(tag.unpack(file.read(8))[1], io.SEEK_CUR)
        kind, length = tag.unpack(file.read(8))
        stream: IO[bytes] = file
        if kind == _COMPRESSED:
            stream = io.BufferedReader(_Inflated(file))
            length = tag.unpack(stream.read(8))[1]
        if not 0 < length - count * size < _LONGEST_PREAMBLE:
            raise ValueError(f"{name} in {path} is not an array of uint8. Get the file again.")
        stream.read(length - count * size)
        yield from records(stream, path, count, size)
        stream.read(1)  # A compressed array ends with its checksum.


def _through_scipy(read: Callable[..., Any], path: Path, **options: Any) -> Any:
    with path.open("rb") as file:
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
