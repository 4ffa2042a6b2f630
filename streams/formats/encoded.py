"""Rows that are stored as the bytes of a file, and decoded on reading.

Encoding is a matter of storage, like gzip. A format says where each row's bytes are:

    EncodedColumn(codec_of("wav"), len(paths), lambda row: paths[row].read_bytes(), name)

A new kind of file is one entry in `CODECS`.
"""

import io
import math
import tokenize
from collections import Counter
from collections.abc import Callable, Hashable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Any, BinaryIO

import numpy as np

from streams.datasets.column import Column, Take
from streams.errors import many, printable
from streams.formats.waves import decode_sound, sound_spec
from streams.progress import tracked
from streams.spec import Array, Rows, Spec, fresh, known, ragged


@dataclass(frozen=True)
class Codec:
    """How to read one kind of file. Its functions raise `ValueError` with the bare cause.

    Attributes:
        what: What messages call one. Codecs that agree in this read each other's files.
        header: Describes the row in an open file, reading as little as it can.
        decode: From the bytes to a fresh row, and its rate if it has one.
        steady: How many leading axes are the same in all rows, such as the channels.
        compressed: Whether rows of one size in bytes may still differ in shape.
    """

    what: str
    header: Callable[[BinaryIO], Spec]
    decode: Callable[[bytes], tuple[Any, int | None]]
    steady: int = 0
    compressed: bool = False


def _array_spec(file: BinaryIO) -> Spec:
    try:
        is_first = np.lib.format.read_magic(file) == (1, 0)
        shape, _, dtype = getattr(np.lib.format, f"read_array_header_{2 - is_first}_0")(file)
    except (SyntaxError, RuntimeError, tokenize.TokenError):
        raise ValueError("its header is damaged") from None
    if dtype.hasobject:
        raise ValueError("it holds pickled Python objects, which are not safe to load")
    if dtype.kind not in "biufc":
        raise ValueError(f"it holds {dtype}, not numbers")
    declared, held = math.prod(shape) * dtype.itemsize, -file.tell() + file.seek(0, io.SEEK_END)
    if held < declared:
        raise ValueError(f"it is cut off after {held:,} of {declared:,} bytes")
    return Spec(shape, dtype)


def _decode_array(data: bytes) -> tuple[Array, None]:
    _array_spec(io.BytesIO(data))  # NumPy would first take the memory that the header declares.
    return fresh(np.load(io.BytesIO(data), allow_pickle=False)), None


def _decode_text(data: bytes) -> tuple[str, None]:
    try:
        return str(data, "utf-8-sig"), None
    except UnicodeError:
        raise ValueError("it is not in UTF-8") from None


SOUND = Codec("a sound", sound_spec, decode_sound, steady=1, compressed=True)
ARRAY = Codec("a NumPy array", _array_spec, _decode_array)
TEXT = Codec("text", lambda _: Spec((), object), _decode_text)

CODECS = {
    "wav": replace(SOUND, compressed=False),
    "flac": SOUND,
    "npy": ARRAY,
    "txt": TEXT,
    "text": TEXT,
}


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
        fetch: Gives the bytes of a row. Several threads may call it at once.
        name: Gives what messages call a row, such as `"'a.wav' in shard-0.tar"`.
        sizes: The bytes in each row, where those are known.
        peek: Opens a row as a file. With it, every header is read now, so that odd rows are refused
            at once and `lengths` knows the rows.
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
        address: Callable[[Rows], tuple[Hashable, Rows]] | None = None,
    ) -> None:
        self.codec, self.length, self.fetch, self.name = codec, length, fetch, name
        self.storage = f"each row stored as {codec.what}, and decoded on reading"
        self._address = address
        self._lengths: Array | None = None
        self._model = 0  # A row that fits the spec, for messages.
        if peek is not None:
            self.spec = self._surveyed(peek)
            return
        self.spec = first = self._header(0, io.BytesIO(fetch(0)))
        if sizes is None or codec.compressed or np.ptp(sizes):
            varying = (None,) * (len(first.shape) - codec.steady)
            self.spec = replace(first, shape=first.shape[: codec.steady] + varying)

    def __len__(self) -> int:
        return self.length

    def open(self) -> Take:
        return self._take

    def encoded(self, rows: Rows) -> Array:
        """The bytes of `rows` as they are stored, in an object array."""
        return ragged(bytes(self.fetch(row)) for row in rows.tolist())

    def lengths(self) -> Array | None:
        return self._lengths

    def address(self, rows: Rows) -> tuple[Hashable, Rows]:
        return self._address(rows) if self._address else super().address(rows)

    def _take(self, rows: Rows) -> Array:
        spec = self.spec
        shape, dtype = ((), object) if spec.ragged else (known(spec.shape), spec.dtype)
        batch = np.empty((len(rows), *shape), dtype)
        for place, row in enumerate(rows.tolist()):
            batch[place] = self._row(row)
        return batch

    def _row(self, row: int) -> Any:
        data, spec = self.fetch(row), self.spec
        with self._naming(row):
            value, rate = self.codec.decode(data)
        if isinstance(value, np.ndarray) and not (
            (rate, value.dtype, value.ndim) == (spec.rate, spec.dtype, len(spec.shape))
            and all(size in (None, own) for size, own in zip(spec.shape, value.shape, strict=True))
        ):
            raise self._odd(
                row, replace(spec, shape=value.shape, dtype=value.dtype, rate=rate), spec
            )
        return value

    def _header(self, row: int, file: BinaryIO) -> Spec:
        with file, self._naming(row):
            return self.codec.header(file)

    def _surveyed(self, peek: Callable[[int], BinaryIO]) -> Spec:
        kinds: dict[Spec, int] = {}
        rows = tracked("Checking", range(self.length), self.length, "files")
        codes = np.array([kinds.setdefault(self._header(r, peek(r)), len(kinds)) for r in rows])
        specs, counts = list(kinds), Counter[Hashable]()
        for spec, count in zip(specs, np.bincount(codes).tolist(), strict=True):
            counts[self._traits(spec)] += count
        [(usual, _)] = counts.most_common(1)
        fits = np.array([self._traits(spec) == usual for spec in specs])[codes]
        self._model = int(fits.argmax())
        model = specs[codes[self._model]]
        if not fits.all():
            row = int(fits.argmin())
            raise self._odd(row, specs[codes[row]], model, int((~fits).sum()))
        shapes = np.array([spec.shape for spec in specs])
        varies = (shapes != shapes[0]).any(axis=0)
        if varies.any():
            self._lengths = shapes[codes, varies.argmax()]
        return replace(model, shape=np.where(varies, None, shapes[0]))  # type: ignore[call-overload]

    def _traits(self, spec: Spec) -> Hashable:
        """What all rows must share."""
        return spec.rate, spec.dtype, len(spec.shape), spec.shape[: self.codec.steady]

    def _odd(self, row: int, own: Spec, usual: Spec, count: int = 1) -> ValueError:
        """The refusal of a `row` that is unlike the usual ones, as `count` rows are."""
        if own.rate != usual.rate:
            has, others = f"has {own.rate:,} samples a second", f"has {usual.rate:,}"
            advice = "Resample the sounds to one rate."
        elif own.rate and own.shape[0] != usual.shape[0]:
            has, others = f"has {many(own.shape[0] or 0, 'channel')}", f"has {usual.shape[0]}"
            advice = "Save the sounds with the same channels."
        else:
            has, others, advice = f"is {own}", f"is {usual}", "Save the rows alike."
        tally = f" In all, {count:,} of {self.length:,} are unlike that one." * (count > 1)
        message = f"{self.name(row)} {has}, but {self.name(self._model)} {others}.{tally} {advice}"
        return ValueError(printable(message))

    @contextmanager
    def _naming(self, row: int) -> Iterator[None]:
        try:
            yield
        except (ValueError, EOFError) as error:
            cause = str(error).partition("\n")[0][:200]
            cause = cause if len(self.fetch(row)) else "it is empty"
            message = f"{self.name(row)} cannot be read as {self.codec.what} ({cause})."
            raise ValueError(printable(f"{message} Replace it, or leave it out.")) from None
