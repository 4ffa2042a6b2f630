"""Reading a file a block at a time."""

import hashlib
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO

import numpy as np

from streams.progress import progress_bar
from streams.settings import memory_budget
from streams.spec import Array

BLOCK_BYTES = 4 << 20

_ALWAYS_ROOM = 16 << 20


def md5(stream: IO[bytes]) -> str:
    """Hash the rest of `stream`, a block at a time."""
    digest = hashlib.md5(usedforsecurity=False)
    with progress_bar("Checking", None, "B") as bar:
        while block := stream.read(1 << 16):
            digest.update(block)
            bar.update(len(block))
    return digest.hexdigest()


def file_md5(path: Path) -> str:
    """Hash the file at `path`."""
    with path.open("rb") as stream:
        return md5(stream)


def budget_share() -> int:
    """The bytes of one read within the memory budget. Decoding holds several times as much."""
    return max(BLOCK_BYTES // 4, memory_budget() // 16)


def block_rows(row_bytes: int) -> int:
    """How many rows to hold at a time."""
    return max(1, min(BLOCK_BYTES, budget_share()) // max(1, row_bytes))


def has_room(size: int) -> bool:
    """Whether `size` bytes may be held at once. A few blocks always may."""
    return size <= max(memory_budget(), _ALWAYS_ROOM)


def require_room(what: str, size: int, other_way: str) -> None:
    """Refuse `what`, which can only be read in one piece, if that is over the memory budget."""
    if not has_room(size):
        raise ValueError(
            f"{what} can only be read whole, which takes {size >> 20:,} MB, and the memory budget "
            f"is {memory_budget() >> 20:,} MB. Raise STREAMS_MEMORY_MB, or {other_way}."
        )


def records(
    stream: IO[bytes], name: object, rows: int, size: int, step: int = 0
) -> Iterator[Array]:
    """Yield `rows` records of `size` bytes as uint8, `step` or a few megabytes at a time."""
    step = step or block_rows(size)
    for start in range(0, rows, step):
        count = min(step, rows - start)
        with reading(name):
            block = stream.read(count * size)
            if len(block) < count * size:
                raise EOFError(f"it has {start + len(block) // size:,} of its {rows:,} rows")
        yield np.frombuffer(block, np.uint8).reshape(count, size)


@contextmanager
def reading(path: object) -> Iterator[None]:
    """Name `path` in the errors that the standard library raises for a damaged archive."""
    import gzip
    import tarfile
    import zipfile

    try:
        yield
    except (EOFError, zlib.error, gzip.BadGzipFile, tarfile.TarError, zipfile.BadZipFile) as error:
        cause = str(error).splitlines()[0].rstrip(":.") if str(error) else "it ends too soon"
        raise ValueError(f"{path} is cut off or damaged ({cause}). Get the file again.") from None
