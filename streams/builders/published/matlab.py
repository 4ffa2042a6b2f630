"""Numeric arrays in a MATLAB file before v7.3, as streams of bytes.

SciPy reads such an array only whole, which for SVHN's extra part takes gigabytes.
"""

import io
import math
import struct
import zlib
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Any

import numpy as np

from streams.builders.inputs import reading

_HEADER_BYTES = 128
_BYTE_ORDERS = {b"\x00\x01IM": "<", b"\x01\x00MI": ">"}
_MATRIX, _COMPRESSED = 14, 15
_NUMERIC_CLASSES = range(6, 16)
_DTYPES = {
    1: "i1",
    2: "u1",
    3: "i2",
    4: "u2",
    5: "i4",
    6: "u4",
    7: "f4",
    9: "f8",
    12: "i8",
    13: "u8",
}
_LONGEST_FIELD = 4096


@dataclass(frozen=True)
class Variable:
    """An array whose `stream` gives its elements with the first axis changing fastest."""

    shape: tuple[int, ...]
    dtype: np.dtype[Any]
    stream: IO[bytes]


def open_variable(file: IO[bytes], path: Path, name: str) -> Variable:
    """Find the numeric array `name` in `file`, which then serves that array alone."""
    order = _BYTE_ORDERS.get(file.read(_HEADER_BYTES)[-4:])
    if order is None:
        raise ValueError(f"{path} is not a MATLAB file of version 5 to 7. Get the file again.")
    end = path.stat().st_size
    with reading(path):
        while file.tell() < end:
            kind, size = struct.unpack(order + "II", _exactly(file, 8))
            following, stream = file.tell() + size, file
            if following > end:
                raise EOFError(f"it has {end:,} of at least {following:,} bytes")
            if kind == _COMPRESSED:
                stream = io.BufferedReader(_Inflated(file))
                kind, size = struct.unpack(order + "II", _exactly(stream, 8))
            if kind == _MATRIX and (variable := _matrix(stream, order, name)):
                return variable
            file.seek(following)
    raise ValueError(f"{path} has no numeric array {name!r}. Get the file again.")


def _matrix(stream: IO[bytes], order: str, name: str) -> Variable | None:
    flags = _field(stream, order)
    if len(flags) != 8 or struct.unpack(order + "II", flags)[0] & 0xFF not in _NUMERIC_CLASSES:
        return None
    sizes = _field(stream, order)
    if _field(stream, order) != name.encode():
        return None
    shape = struct.unpack_from(f"{order}{len(sizes) // 4}I", sizes)
    # MATLAB may store an array in a narrower type than its class, such as doubles as bytes.
    kind, size, _ = _tag(stream, order)
    if kind not in _DTYPES or size != math.prod(shape) * np.dtype(_DTYPES[kind]).itemsize:
        raise EOFError(f"{name} declares the shape {shape}, but has {size:,} bytes")
    return Variable(shape, np.dtype(order + _DTYPES[kind]), stream)


def _tag(stream: IO[bytes], order: str) -> tuple[int, int, int]:
    """The type, size and padding of the next field. One of up to 4 bytes has a short tag."""
    [word] = struct.unpack(order + "I", _exactly(stream, 4))
    if size := word >> 16:
        return word & 0xFFFF, size, -size % 4
    [size] = struct.unpack(order + "I", _exactly(stream, 4))
    return word, size, -size % 8


def _field(stream: IO[bytes], order: str) -> bytes:
    _, size, padding = _tag(stream, order)
    if size > _LONGEST_FIELD:
        raise EOFError(f"an array's header declares {size:,} bytes")
    return _exactly(stream, size + padding)[:size]


def _exactly(stream: IO[bytes], size: int) -> bytes:
    data = stream.read(size)
    if len(data) < size:
        raise EOFError
    return data


class _Inflated(io.RawIOBase):
    """The zlib stream that starts at the position of `file`."""

    def __init__(self, file: IO[bytes]) -> None:
        self._file = file
        self._inflater = zlib.decompressobj()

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
