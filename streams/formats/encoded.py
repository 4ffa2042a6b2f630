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

from streams.compat import changed
from streams.datasets.column import Column, Extents, Seekable, Take
from streams.datasets.sharing import Once, Pace, Threads, concurrently
from streams.errors import NeedsOption, Option, choice, listed, many, printable
from streams.formats import IMAGES
from streams.formats.images import decoding, masks
from streams.formats.waves import decode_mono, decode_sound, mono_spec, sound_part, sound_spec
from streams.progress import tracked
from streams.settings import thread_count
from streams.spec import Array, Rows, Spec, known, ragged

_NPY_START = 12  # An npy file has told the length of its header by here.
_LONG_BYTES = 1 << 20  # A shorter row is decoded whole, even for a part of it.
_GRAIN = 1 << 14  # So many samples cost as much as opening the file again.


@dataclass(frozen=True)
class Codec:
    """How to read one kind of file.

    Its functions raise `ValueError` with the bare cause, or `NeedsOption` with all that follows the
    file's name.

    Attributes:
        what: What messages call one. Codecs that agree in this read each other's files.
        header: Describes the row in an open file, reading as little as it can.
        decode: From the bytes to a fresh row, and its rate if it has one.
        steady: How many leading axes are the same in all rows, such as the channels.
        compressed: Whether decoding is worth threads, and rows of one size may differ in shape.
        packed: What an HDF5 file that keeps the bytes calls it. Without this, it keeps the rows.
        remedy: The option that settles rows whose steady axes differ, where a store has one.
        part: Decodes only a block of the row in an open file.
        is_picture: Whether rows are images or masks. Those come in millions, and decoding makes
            them far larger. So opening surveys none, they are always ragged, and caches keep bytes.
        spec: That of every row, where no file has a say in it.
    """

    what: str
    header: Callable[[BinaryIO], Spec]
    decode: Callable[[bytes], tuple[Any, int | None]]
    steady: int = 0
    compressed: bool = False
    packed: str = ""
    remedy: Option | None = None
    part: Callable[[tuple[slice, ...], BinaryIO], Array] | None = None
    is_picture: bool = False
    spec: Spec | None = None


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
TEXT = Codec("text", _text_spec, _decode_text)

IMAGE_MODES = {
    mode: Codec(
        "an image",
        partial(decoding.image_spec, mode),
        partial(decoding.decode_image, mode),
        steady=1,
        compressed=True,
        packed=f"image {mode}",
        is_picture=True,
        spec=None if mode == decoding.STORED else decoding.spec_in(mode),
    )
    for mode in (*decoding.MODES, decoding.STORED)
}
IMAGE = IMAGE_MODES["RGB"]
MASKS = {
    dtype: Codec(
        "a mask",
        masks.mask_spec,
        partial(masks.decode_mask, dtype),
        compressed=True,
        packed=f"mask {dtype}",
        is_picture=True,
        spec=masks.spec_with(dtype),
    )
    for dtype in ("uint8", "uint16", "int32", "float32")
}

CODECS = {
    "wav": replace(SOUND, compressed=False),
    "flac": SOUND,
    "npy": ARRAY,
    "txt": TEXT,
    "text": TEXT,
    **{ending[1:]: IMAGE for ending in IMAGES.holds},
}

PACKED = {codec.packed: codec for codec in (SOUND, MONO, *IMAGE_MODES.values(), *MASKS.values())}

# One set for all columns, since a dataset may have a thousand parts.
_threads: "weakref.WeakValueDictionary[int, Threads]" = weakref.WeakValueDictionary()


def codec_of(name: str) -> Codec | None:
    """The codec for a file's name, or for its extension alone."""
    return CODECS.get(name.rpartition(".")[2].lower())


def codec_for(names: Iterable[str]) -> Codec | None:
    """The codec that reads all of some files, which must be of one kind."""
    endings = dict.fromkeys(name.rpartition(".")[2] for name in names)
    codecs = {ending: codec for ending in endings if (codec := codec_of(ending))}
    if len({codec.what for codec in codecs.values()}) > 1:
        raise ValueError(
            f"The files are of several kinds: {listed(codecs)}. The rows of a dataset are of one, "
            "so pass those alone."
        )
    return max(codecs.values(), key=lambda codec: codec.compressed, default=None)


def in_mode(codec: Codec | None, mode: str | None, title: object) -> Codec | None:
    """Return `codec` as the option `mode` changes it, for the data called `title`."""
    what = codec and codec.what
    if codec and what == SOUND.what and mode in (None, "mono"):
        own = MONO if mode else codec
        return replace(own, compressed=codec.compressed, remedy=choice("mode", "mono"))
    if mode is None:
        return codec
    if what == IMAGE.what and mode in list(IMAGE_MODES):
        return IMAGE_MODES[mode]
    advice = {
        SOUND.what: "Pass 'mono' to average the channels of each sound, or leave it out.",
        IMAGE.what: f"Choose from {listed(IMAGE_MODES)}, of which 'L' is grey.",
    }.get(what or "", "It is for images and sounds, so leave it out.")
    raise ValueError(f"mode={mode!r} doesn't apply to {title}. {advice}")


def parsed(codec: Codec, name: Callable[[], str], parse: Callable[[Any], Any], stored: Any) -> Any:
    """Return what `parse` makes of the bytes or the open file `stored`, or refuse it by `name`."""
    try:
        return parse(stored)
    except NeedsOption as error:
        raise NeedsOption(printable(f"{name()} "), *error.words) from None
    except (ValueError, EOFError) as error:
        size = stored.seek(0, io.SEEK_END) if isinstance(stored, io.IOBase) else len(stored)
        cause = str(error).partition("\n")[0][:200] if size else "it is empty"
        message = f"{name()} cannot be read as {codec.what} ({cause})."
        raise ValueError(printable(f"{message} Replace it, or leave it out.")) from None


class EncodedColumn(Column):
    """`length` rows, each decoded from its bytes when it is read.

    The first row's header gives the spec, and rows count as ragged unless `sizes` or `peek` show
    that they aren't. A row that is damaged, or doesn't fit the spec, is refused by its name.

    Args:
        codec: Reads the rows.
        length: How many there are, at least one.
        fetch: Gives the bytes of a row. Each reading thread calls it, for its own rows in turn.
        name: Gives what messages call a row, such as `"'a.wav' in shard-0.tar"`.
        sizes: The bytes in each row, where those are known, or a function that finds them.
        peek: Opens a row as a file. With it, every header but a picture's is read now, so that odd
            rows are refused at once and `shapes` knows the rows. Any thread may then `fetch`.
        headers: The spec of any row and the shape of each, where those are stored apart. Without
            the shapes, it is the spec of the column.
        address: As `Column.address`, where other columns may read the same stored rows.
        labeled: As `Column.labeled`.

    Attributes:
        original: The column of which this reads a kept copy, if it does.
        files: The column of each row's bytes, where a run of them can be fetched at once.
    """

    original: Column | None = None
    files: Column | None = None

    def __init__(
        self,
        codec: Codec,
        length: int,
        fetch: Callable[[int], bytes],
        name: Callable[[int], str],
        *,
        sizes: Sequence[int] | Array | Callable[[], Array] | None = None,
        peek: Callable[[int], BinaryIO] | None = None,
        headers: tuple[Spec, Array | None] | None = None,
        address: Callable[[Rows], tuple[Hashable, Rows]] | None = None,
        labeled: Array | None = None,
    ) -> None:
        self.codec, self.length, self.fetch, self.name = codec, length, fetch, name
        self.storage = f"each row stored as {codec.what}, and decoded on reading"
        self._sizes, self._address, self._labeled = sizes, address, labeled
        self._helpers: Once[tuple[Threads, Pace]] = Once()
        self._shapes: Array | None
        self._peek = peek
        headers = self._surveyed() if peek and not codec.is_picture else headers
        first, self._shapes = headers or (codec.spec or self.examined(0, codec.header), None)
        if self._shapes is not None:
            shape = [axis[0] if len(axis) and not np.ptp(axis) else None for axis in self._shapes.T]
        else:
            are_alike = not codec.compressed and self.sizes is not None and not np.ptp(self.sizes)
            shape = [
                n if are_alike or a < codec.steady else None for a, n in enumerate(first.shape)
            ]
        if codec.is_picture:
            shape[-2:] = None, None
        self.spec = replace(first, shape=tuple(shape))

    @property
    def sizes(self) -> Sequence[int] | Array | None:
        """The bytes in each row, where they can be had without reading the rows."""
        return self._sizes() if callable(self._sizes) else self._sizes

    def __len__(self) -> int:
        return self.length

    def open(self) -> Take:
        if (files := self.files) is not None and files.is_remote():
            take = files.open()
            return lambda rows: self.decoded(rows, take(rows))
        if self.is_remote():
            return lambda rows: self.decoded(rows, concurrently(self.fetch, rows.tolist()))
        return self._take

    def is_remote(self) -> bool:
        return super().is_remote() or (self.files is not None and self.files.is_remote())

    def extents(self) -> Extents | None:
        stored = self.files if self.original is None else self.original
        return None if stored is None else stored.extents()

    def fetched(self, start: int, stop: int) -> Take:
        if self.original is not None and self.original.extents():
            return self.original.fetched(start, stop)
        if self.files is None:
            return super().fetched(start, stop)
        take = self.files.fetched(start, stop)
        return lambda rows: self.decoded(rows, take(rows))

    def encoded(self, rows: Rows) -> Array:
        """The bytes of `rows` as they are stored, in an object array."""
        if self.files is not None and self.files.is_remote():
            return self.files.open()(rows)
        return ragged(bytes(self.fetch(row)) for row in rows.tolist())

    def held_in(self, stored: Column) -> "EncodedColumn":
        """The same rows, whose bytes come from the column `stored`."""

        def fetch(row: int) -> bytes:
            return bytes(stored.open()(np.array([row]))[0])

        storage = f"{self.storage}; the files are {stored.storage}"
        return changed(
            self, fetch=fetch, _peek=None, parts=(stored,), files=stored, storage=storage
        )

    def examined(self, row: int, parse: Callable[[BinaryIO], Any]) -> Any:
        """What `parse` makes of a row's open file."""
        with self._peek(row) if self._peek else io.BytesIO(self.fetch(row)) as file:
            return self._parsed(row, parse, file)

    def labeled(self) -> Array | None:
        return self._labeled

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
            return self.examined(row, partial(part, block))

        return lambda row: Seekable(tuple(shapes[row]), (_GRAIN, _GRAIN), partial(read, row))

    def address(self, rows: Rows) -> tuple[Hashable, Rows]:
        return self._address(rows) if self._address else super().address(rows)

    def _take(self, rows: Rows) -> Array:
        return self.decoded(
            rows, [None] * len(rows) if self._peek else map(self.fetch, rows.tolist())
        )

    def decoded(self, rows: Rows, files: Iterable[bytes | None]) -> Array:
        """The batch of `rows`, from their bytes. This thread takes those, in order.

        In place of `None`, whichever thread decodes the row fetches it.
        """
        spec, tasks = self.spec, enumerate(zip(rows.tolist(), files, strict=True))
        shape, dtype = ((), object) if spec.ragged else (known(spec.shape), spec.dtype)
        batch = np.empty((len(rows), *shape), dtype)

        def fill(task: tuple[int, tuple[int, bytes | None]]) -> None:
            place, (row, data) = task
            batch[place] = self._row(row, self.fetch(row) if data is None else data)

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
        return parsed(self.codec, partial(self.name, row), parse, stored)

    def _surveyed(self) -> tuple[Spec, Array]:
        """Read every header, and refuse the rows that are unlike most."""
        rows = tracked("Checking", range(self.length), self.length, "files")
        specs = [self.examined(row, self.codec.header) for row in rows]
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
