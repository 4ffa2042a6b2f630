"""The one reader of users' text: tables, lists of rows and selections."""

import codecs
import gzip
import io
import math
import re
import zlib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, nullcontext
from pathlib import Path
from typing import Any, BinaryIO

from streams.errors import NeedsOption, Option
from streams.files import PathLike
from streams.formats.local import path_of
from streams.formats.remote import RemoteError, is_address, shown

LARGEST_FILE = 1 << 30
_LONGEST_LINE = 16 << 20
_SAMPLE_BYTES = 1 << 20
# Cyrillic, Greek, Hebrew or Chinese, read as Windows-1252. No Western word is all accents.
_GARBLED = re.compile(r"(?<![A-Za-z\xa1-\xff])[\xa1-\xff]{3,}(?![A-Za-z\xa1-\xff])")


def read_bytes(path: PathLike, what: str) -> bytes:
    """Return the contents of `path`, which is meant to be `what`, such as "a selection"."""
    if isinstance(path, str) and is_address(path):
        raise ValueError(f"{shown(path)} is on a server, and {what} needs a path. Download it.")
    try:
        file = path_of(path).expanduser()
        if (size := file.stat().st_size) > LARGEST_FILE:
            raise ValueError(
                f"{path} has {size / 2**30:,.1f} GiB, and {what} may have 1 GiB at most. Check "
                "that it is the right file."
            )
        return file.read_bytes()
    except RemoteError:
        raise
    except OSError as error:
        raise type(error)(
            f"Cannot read {what} from {path}: {str(error.strerror).lower()}. Check the path."
        ) from None


def read_text(path: PathLike, what: str, encoding: str | None = None) -> str:
    """Return the text of `path`: in `encoding`, or else in UTF-8, UTF-16 or Windows-1252."""
    try:
        return _decoded(io.BytesIO(read_bytes(path, what)), encoding).read()
    except UnicodeError:
        raise ValueError(f"{path} is not text, so it is not {what}. Save it as UTF-8.") from None


def read_lines(path: Path, encoding: str | None = None) -> Iterator[str]:
    """Yield the lines that `read_text` would give, in flat memory. A `.gz` file is unpacked."""
    with _opened(path, encoding) as file, _decoded(file, encoding) as text:
        for number, line in enumerate(iter(lambda: text.readline(_LONGEST_LINE), ""), 1):
            if "\0" in line:
                raise ValueError(
                    f"{path}, line {number}, has a NUL character, so it is damaged or not "
                    "text. Save it again as CSV in UTF-8."
                )
            if len(line) == _LONGEST_LINE:
                raise ValueError(
                    f"{path} has a line longer than the limit of {_LONGEST_LINE:,} "
                    "characters. Save rows that wide as .npy."
                )
            yield line


def encoding_of(path: Path) -> str:
    """The encoding that `read_lines` would find, which may take a pass over the file."""
    with _opened(path, None) as file:
        return _encoding(file)


def garbled(words: Iterable[str]) -> str | None:
    """The first of `words` that seems to have been read in the wrong encoding."""
    return next(filter(_GARBLED.search, words), None)


@contextmanager
def _opened(path: Path, encoding: str | None) -> Iterator[Any]:
    unpacked: Any = gzip.open if path.suffix.lower() == ".gz" else nullcontext
    try:
        with path_of(path).open("rb") as stored, unpacked(stored) as file:
            yield file
    except (EOFError, zlib.error, gzip.BadGzipFile) as error:
        raise ValueError(
            f"{path} is cut off, damaged or no gzip file ({error}). Get or write it again."
        ) from None
    except UnicodeError:
        raise NeedsOption(
            f"{path} is not a text file in {encoding or 'one of the usual encodings'} throughout. "
            "Save it again as UTF-8, or name its encoding, as in ",
            Option("encoding", "cp1251"),
            ".",
        ) from None


def _decoded(file: BinaryIO, encoding: str | None) -> io.TextIOWrapper:
    try:
        name = codecs.lookup(encoding or _encoding(file)).name
        return io.TextIOWrapper(file, "utf-8-sig" if name == "utf-8" else name)
    except LookupError:
        raise NeedsOption(
            f"{encoding!r} is not an encoding of text. Name one as Python does, as in ",
            Option("encoding", "cp1251"),
            ".",
        ) from None


def _encoding(file: BinaryIO) -> str:
    import charset_normalizer

    # The library holds what it is given, and ASCII tells it nothing.
    blocks = iter(lambda: file.read(_SAMPLE_BYTES) + file.readline(_LONGEST_LINE), b"")
    sample = next((block for block in blocks if not block.isascii()), b"")
    file.seek(0)
    # Digits are no language: scored as one, a lone UTF-8 sign loses to cp1252 letters.
    match = charset_normalizer.from_bytes(
        sample + b"\0" * (len(sample) % 2),  # A line of UTF-16 ends a byte after its line feed.
        cp_isolation=["utf_8", "utf_16", "cp1252"],
        steps=1,
        chunk_size=1,
        threshold=math.inf,
        language_threshold=math.inf,
        preemptive_behaviour=False,
    ).best()
    if match is None:
        raise UnicodeError
    return match.encoding
