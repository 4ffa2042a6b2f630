"""Rows that are stored as the bytes of a file, and decoded on reading.

Encoding is a matter of storage, like gzip. A format says where each row's bytes are:

    EncodedColumn(codec_of("wav"), len(paths), lambda row: paths[row].read_bytes(), name)

A new kind of file is one entry in `CODECS`.
"""

import io
import math
import time
import tokenize
import weakref
from collections import Counter
from collections.abc import Callable, Hashable, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache, partial
from typing import Any, BinaryIO

import numpy as np

from streams.datasets.column import Column, Seekable, Take
from streams.datasets.sharing import Once, Pace, Threads
from streams.errors import NeedsOption, Option, many, printable
from streams.formats.images.decoding import decode_image, image_spec
from streams.formats.waves import decode_mono, decode_sound, mono_spec, sound_part, sound_spec
from streams.progress import tracked
from streams.settings import thread_count
from streams.spec import Array, Rows, Spec, known, ragged

_NPY_START = 12  # An npy file has told the length of its header by here.
_LONG_BYTES = 1 << 20  # A shorter row is decoded whole, even for a part of it.
_GRAIN = 1 << 14  # So many samples cost as much as opening the file again.


@dataclass(frozen=True)
class Codec:
    """How to read one kind of file. Its functions raise `ValueError` with the bare cause.

    Attributes:
        what: What messages call one. Codecs that agree in this read each other's files.
        header: Describes the row in an open file, reading as little as it can.
        decode: From the bytes to a fresh row, and its rate if it has one.
        steady: How many leading axes are the same in all rows, such as the channels.
        compressed: Whether decoding is worth threads, and rows of one size may differ in shape.
        packed: What an HDF5 file that keeps the bytes calls it. Without this, it keeps the rows.
        remedy: The option that settles rows whose steady axes differ, where a store has one.
        part: Decodes only a block of the row in an open file.
    """

    what: str
    header: Callable[[BinaryIO], Spec]
    decode: Callable[[bytes], tuple[Any, int | None]]
    steady: int = 0
    compressed: bool = False
    packed: str = ""
    remedy: Option | None = None
    part: Callable[[tuple[slice, ...], BinaryIO], Array] | None = None


def _array_spec(file: BinaryIO) -> Spec:
    start = file.read(_NPY_START)
    header = start + file.read(max(0, _header_length(start) - _NPY_START))
    return _array_layout(header, file.seek(0, io.SEEK_END))[0]


def _decode_array(data: bytes) -> tuple[Array, None]:
    start = _header_length(data)
    spec, stored, order = _array_layout(data[:start], len(data))
    row = np.ndarray(spec.shape, stored, data, start, order=order)  # type: ignore[arg-type]
    return row.astype(spec.dtype, order="C"), None


def _header_length(start: bytes) -> int:
    end = 10 if start[6:7] == b"\x01" else _NPY_START
    return end + min(int.from_bytes(start[8:end], "little"), 1 << 16)


@lru_cache(4096)
def _array_layout(header: bytes, size: int) -> tuple[Spec, np.dtype[Any], Any]:
    """Parsing a header takes far longer than copying a small row, and most are alike."""
    file = io.BytesIO(header)
    try:
        version = 1 if np.lib.format.read_magic(file) == (1, 0) else 2
        shape, by_columns, dtype = getattr(np.lib.format, f"read_array_header_{version}_0")(file)
    except (SyntaxError, RuntimeError, tokenize.TokenError):
        raise ValueError("its header is damaged") from None
    if dtype.hasobject:
        raise ValueError("it holds pickled Python objects, which are not safe to load")
    if dtype.kind not in "biufc":
        raise ValueError(f"it holds {dtype}, not numbers")
    declared, held = math.prod(shape) * dtype.itemsize, size - len(header)
    if held < declared:
        raise ValueError(f"it is cut off after {held:,} of {declared:,} bytes")
    return Spec(shape, dtype), dtype, "F" if by_columns else "C"


def _text_spec(file: BinaryIO) -> Spec:
    return Spec((), object)


def _decode_text(data: bytes) -> tuple[str, None]:
    try:
        return str(data, "utf-8-sig"), None
    except UnicodeError:
        raise ValueError("it is not in UTF-8") from None


SOUND = Codec(
    "a sound", sound_spec, decode_sound, steady=1, compressed=True, packed="sound", part=sound_part
)
MONO = replace(
    SOUND, header=mono_spec, decode=decode_mono, packed="mono", part=partial(sound_part, mono=True)
)
ARRAY = Codec("a NumPy array", _array_spec, _decode_array)
IMAGE = Codec("an image", image_spec, decode_image, steady=1, compressed=True)
TEXT = Codec("text", _text_spec, _decode_text)

CODECS = {
    "wav": replace(SOUND, compressed=False),
    "flac": SOUND,
    "npy": ARRAY,
    "txt": TEXT,
    "text": TEXT,
}

PACKED = {codec.packed: codec for codec in (SOUND, MONO)}

# One set for all columns, since a dataset may have a thousand parts.
_threads: "weakref.WeakValueDictionary[int, Threads]" = weakref.WeakValueDictionary()


def codec_of(name: str) -> Codec | None:
    """The codec for a file's name, or for its extension alone."""
    return CODECS.get(name.rpartition(".")[2].lower())


class EncodedColumn(Column):
    """`length` rows, each decoded from its bytes when it is read.

    The first row's header gives the spec, and rows count as ragged unless `sizes` or `peek` show
    that they aren't. A row that is damaged, or doesn't fit the spec, is refused by its name.

    Args:
        codec: Reads the rows.
        length: How many there are, at least one.
        fetch: Gives the bytes of a row. Each reading thread calls it, for its own rows in turn.
        name: Gives what messages call a row, such as `"'a.wav' in shard-0.tar"`.
        sizes: The bytes in each row, where those are known.
        peek: Opens a row as a file. With it, every header is read now, so that odd rows are refused
            at once and `shapes` knows the rows.
        headers: The spec of any row and the shape of each, where those are stored apart.
        address: As `Column.address`, where other columns may read the same stored rows.
    """

    def __init__(
        self,
        codec: Codec,
        length: int,
        fetch: Callable[[int], bytes],
        name: Callable[[int], str],
        *,
        sizes: Sequence[int] | Array | None = None,
        peek: Callable[[int], BinaryIO] | None = None,
        headers: tuple[Spec, Array] | None = None,
        address: Callable[[Rows], tuple[Hashable, Rows]] | None = None,
    ) -> None:
        self.codec, self.length, self.fetch, self.name = codec, length, fetch, name
        self.storage = f"each row stored as {codec.what}, and decoded on reading"
        self.sizes, self._address = sizes, address
        self._helpers: Once[tuple[Threads, Pace]] = Once()
        self._shapes: Array | None = None
        self._peek = peek
        if headers := self._surveyed(peek) if peek else headers:
            first, self._shapes = headers
            shape = [axis[0] if len(axis) and not np.ptp(axis) else None for axis in self._shapes.T]
        else:
            first = self._parsed(0, codec.header, io.BytesIO(fetch(0)))
            are_alike = sizes is not None and not codec.compressed and not np.ptp(sizes)
            shape = [
                n if are_alike or a < codec.steady else None for a, n in enumerate(first.shape)
            ]
        self.spec = replace(first, shape=tuple(shape))

    def __len__(self) -> int:
        return self.length

    def open(self) -> Take:
        return self._take

    def encoded(self, rows: Rows) -> Array:
        """The bytes of `rows` as they are stored, in an object array."""
        return ragged(bytes(self.fetch(row)) for row in rows.tolist())

    def shapes(self) -> Array | None:
        return self._shapes if self.spec.ragged else None

    def lengths(self) -> Array | None:
        shapes = self.shapes()
        return None if shapes is None else shapes[:, self.spec.shape.index(None)]

    def in_place(self) -> Callable[[int], Seekable] | None:
        shapes, peek, part = self._shapes, self._peek, self.codec.part
        if shapes is None or peek is None or part is None:
            return None
        if shapes.prod(axis=1).mean() * self.spec.dtype.itemsize < _LONG_BYTES:
            return None

        def read(row: int, block: tuple[slice, ...]) -> Any:
            with peek(row) as file:
                return self._parsed(row, partial(part, block), file)

        return lambda row: Seekable(tuple(shapes[row]), (_GRAIN, _GRAIN), partial(read, row))

    def address(self, rows: Rows) -> tuple[Hashable, Rows]:
        return self._address(rows) if self._address else super().address(rows)

    def _take(self, rows: Rows) -> Array:
        return self.decoded(rows, map(self.fetch, rows.tolist()))

    def decoded(self, rows: Rows, files: Iterable[bytes]) -> Array:
        """The batch of `rows`, from their bytes. This thread takes those, in order."""
        spec, tasks = self.spec, enumerate(zip(rows.tolist(), files, strict=True))
        shape, dtype = ((), object) if spec.ragged else (known(spec.shape), spec.dtype)
        batch = np.empty((len(rows), *shape), dtype)

        def fill(task: tuple[int, tuple[int, bytes]]) -> None:
            batch[task[0]] = self._row(*task[1])

        if not self.codec.compressed or len(rows) < 2:
            for task in tasks:
                fill(task)
            return batch
        threads, pace = self._helpers.get(
            lambda: (_threads.setdefault(thread_count(), Threads()), Pace())
        )
        threaded, began = pace.threaded(), time.perf_counter()
        threads.each(fill, tasks, alone=not threaded)
        pace.record(threaded, (time.perf_counter() - began) / len(rows))
        return batch

    def _row(self, row: int, data: bytes) -> Any:
        (value, rate), spec = self._parsed(row, self.codec.decode, data), self.spec
        if isinstance(value, np.ndarray) and not (
            (rate, value.dtype, value.ndim) == (spec.rate, spec.dtype, len(spec.shape))
            and all(size in (None, own) for size, own in zip(spec.shape, value.shape, strict=True))
        ):
            raise self._odd(row, Spec(value.shape, value.dtype, rate=rate), 0, spec)
        return value

    def _parsed(self, row: int, parse: Callable[[Any], Any], stored: Any) -> Any:
        try:
            return parse(stored)
        except (ValueError, EOFError) as error:
            size = stored.seek(0, io.SEEK_END) if isinstance(stored, io.IOBase) else len(stored)
            cause = str(error).partition("\n")[0][:200] if size else "it is empty"
            message = f"{self.name(row)} cannot be read as {self.codec.what} ({cause})."
            raise ValueError(printable(f"{message} Replace it, or leave it out.")) from None

    def _surveyed(self, peek: Callable[[int], BinaryIO]) -> tuple[Spec, Array]:
        """Read every header, and refuse the rows that are unlike most."""
        specs = []
        for row in tracked("Checking", range(self.length), self.length, "files"):
            with peek(row) as file:
                specs.append(self._parsed(row, self.codec.header, file))
        traits = [(s.rate, s.dtype, len(s.shape), s.shape[: self.codec.steady]) for s in specs]
        [(usual, count)] = Counter(traits).most_common(1)
        model = traits.index(usual)
        if count < self.length:
            row = next(row for row, own in enumerate(traits) if own != usual)
            raise self._odd(row, specs[row], model, specs[model], self.length - count)
        return specs[model], np.array([spec.shape for spec in specs], np.int64)

    def _odd(self, row: int, own: Spec, model: int, usual: Spec, count: int = 1) -> ValueError:
        """The refusal of a `row` that is unlike `model`, as `count` rows are."""
        advice: list[str | Option] = []
        if own.rate != usual.rate:
            has, others = f"has {own.rate:,} samples a second", f"has {usual.rate:,}"
            advice += ["Resample the sounds to one rate."]
        elif own.rate and own.shape[0] != usual.shape[0]:
            has, others = f"has {many(own.shape[0] or 0, 'channel')}", f"has {usual.shape[0]}"
            remedy = self.codec.remedy
            advice += ["Save the sounds with the same channels"]
            advice += [", or average each one's with ", remedy, "."] if remedy else ["."]
        else:
            has, others, advice = f"is {own}", f"is {usual}", ["Save the rows alike."]
        tally = f"In all, {count:,} of {self.length:,} are unlike that one. " * (count > 1)
        cause = f"{self.name(row)} {has}, but {self.name(model)} {others}. {tally}"
        return NeedsOption(printable(cause), *advice)
