"""Decoded copies of arrays that are too large for memory, shared by all processes.

A copy is the array's plain bytes. Its name holds the format's version and the identity of the
files that it came from, so a changed file or another release never finds it.
"""

import contextlib
import hashlib
import mmap
import os
from collections.abc import Callable
from pathlib import Path
from typing import Protocol

from streams.files import replacing_file, require_space
from streams.formats.local import StoredFile

_VERSION = 1


class Stored(Protocol):
    """An array at `path` within the first of the `files` that its values depend on."""

    title: str
    path: str
    files: list[StoredFile]


def cached_copy(
    folder: Path, array: Stored, part: str, size: int, fill: Callable[[mmap.mmap], None]
) -> Path:
    """Return the file of `size` bytes that holds `part` of `array`; `fill` writes a missing one.

    One process writes while the others wait. A copy has its name only once it is whole.
    """
    import filelock

    # Copies of an array share a prefix, so that those of its earlier contents can be found.
    prefix = _digest(array.files[0].path.resolve(), array.path)
    contents = _digest(*((file.identity, _touched(file)) for file in array.files))
    path = folder / f"{prefix}-{contents}-{_digest(part)}.v{_VERSION}"
    if _is_whole(path, size):
        return path
    with contextlib.ExitStack() as stack:
        try:
            folder.mkdir(parents=True, exist_ok=True)
            stack.enter_context(filelock.FileLock(folder / f"{prefix}.lock"))
            if _is_whole(path, size):
                return path
            for file in array.files:
                file.check_path()
            for other in folder.glob(f"{prefix}-*"):
                if not other.name.startswith(f"{prefix}-{contents}"):
                    other.unlink(missing_ok=True)
            require_space(path, size)
            copy = stack.enter_context(replacing_file(path))
            _reserve(copy.fileno(), size)
        except OSError as error:
            for file in array.files:
                file.check()
            raise OSError(
                f"Over the memory budget, {array.title} needs a decoded copy of "
                f"{size / 1e6:,.0f} MB in {folder}, which failed: {error} Set STREAMS_CACHE to "
                "another folder, or raise STREAMS_MEMORY_MB."
            ) from None
        mapping = mmap.mmap(copy.fileno(), size)
        fill(mapping)
        mapping.flush()
    return path


def _touched(file: StoredFile) -> int:
    """An archive restores a file's size and time, and the system may give it the old inode."""
    return file.touched_ns or file.path.stat().st_ctime_ns


def _reserve(descriptor: int, size: int) -> None:
    # Writing through a map to a full disk would kill the process, so take the space first.
    if hasattr(os, "posix_fallocate"):
        os.posix_fallocate(descriptor, 0, size)
    else:
        os.ftruncate(descriptor, size)


def _is_whole(path: Path, size: int) -> bool:
    return path.is_file() and path.stat().st_size == size


def _digest(*parts: object) -> str:
    return hashlib.sha256(ascii([str(part) for part in parts]).encode()).hexdigest()[:16]
