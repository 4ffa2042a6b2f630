"""The one reader of users' text: tables, lists of rows and selections."""

import codecs
import io
import math
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO

from streams.errors import NeedsOption, Option
from streams.files import PathLike

LARGEST_FILE = 1 << 30
_LONGEST_LINE = 16 << 20
_SAMPLE_BYTES = 1 << 20


def read_bytes(path: PathLike, what: str) -> bytes:
    """Return the contents of `path`, which is meant to be `what`, such as "a selection"."""
    try:
        file = Path(path).expanduser()
        if (size := file.stat().st_size) > LARGEST_FILE:
            raise ValueError(
                f"{path} has {size / 2**30:,.1f} GiB, and {what} may have 1 GiB at most. Check "
                "that it is the right file."
            )
        return file.read_bytes()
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
    """Yield the lines that `read_text` would give, in flat memory."""
    try:
        with path.open("rb") as file, _decoded(file, encoding) as text:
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
