"""Undoing HDF5's gzip, shuffle and Fletcher32 filters, without the HDF5 library and its lock."""

from collections.abc import Callable, Sequence
from itertools import repeat

import numpy as np

GZIP, SHUFFLE, FLETCHER32 = 1, 2, 3

Bytes = bytes | bytearray | memoryview


class DamagedChunkError(ValueError):
    """A chunk's bytes are not what its filters could have written."""


def can_undo(filters: Sequence[int]) -> bool:
    """Whether `undoing` handles this chain of filters."""
    return set(filters) <= {GZIP, SHUFFLE, FLETCHER32} and len(set(filters)) == len(filters)


def undoing(
    filters: Sequence[int], size: int, item_size: int
) -> Callable[[Sequence[Bytes]], Sequence[Bytes]]:
    """Return a function from chunks that went through `filters`, in order, to `size` bytes each."""
    import deflate

    checked_first = GZIP in filters and FLETCHER32 in filters[: filters.index(GZIP)]
    inflated_size = size + 4 * checked_first

    def undo(chunks: Sequence[Bytes]) -> Sequence[Bytes]:
        for code in reversed(filters):
            if code == GZIP:
                try:
                    chunks = list(map(deflate.zlib_decompress, chunks, repeat(inflated_size)))
                except deflate.DeflateError:
                    raise DamagedChunkError("its gzip stream fails to inflate") from None
            elif code == SHUFFLE:
                chunks = [_unshuffled(chunk, item_size) for chunk in chunks]
            else:
                chunks = list(map(_verified, chunks))
        if wrong := set(map(len, chunks)) - {size}:  # `deflate` returns short output silently.
            raise DamagedChunkError(f"a chunk has {wrong.pop():,} bytes in place of {size:,}")
        return chunks

    return undo


def _unshuffled(data: Bytes, item_size: int) -> Bytes:
    if item_size == 1:
        return data
    count = len(data) // item_size
    whole = count * item_size
    shuffled, plain = np.frombuffer(data, np.uint8), np.empty(len(data), np.uint8)
    planes, items = shuffled[:whole].reshape(item_size, count), plain[:whole].reshape(-1, item_size)
    if item_size <= 8:  # NumPy would run its inner loop along the few bytes of one item.
        for place, plane in enumerate(planes):
            items[:, place] = plane
    else:
        items[...] = planes.T
    plain[whole:] = shuffled[whole:]
    return plain.data


def _verified(data: Bytes) -> Bytes:
    body, stored = data[:-4], bytes(data[-4:])
    found = fletcher32(body).to_bytes(4, "little")
    # HDF5 before 1.6.3 swapped the bytes of each half, and still accepts that.
    if stored not in (found, found[1::-1] + found[:1:-1]):
        raise DamagedChunkError("its Fletcher32 checksum doesn't match")
    return body


def fletcher32(data: Bytes) -> int:
    """Return HDF5's checksum of `data`, in which a sum is 0 only if every byte is."""
    words = np.frombuffer(bytes(data) + b"\0" * (len(data) % 2), ">u2")
    running = np.cumsum(words, dtype=np.uint64)
    if not len(words) or not running[-1]:
        return 0
    first, second = int(running[-1]), int((running % np.uint64(65535)).sum())
    return ((second - 1) % 65535 + 1) << 16 | (first - 1) % 65535 + 1
