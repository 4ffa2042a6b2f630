"""Decoded copies of arrays that are too large for memory, shared by all processes.

A copy is the array's plain bytes. Its name holds the format's version and the identity of the
files that it came from, so a changed file or another release never finds it. The
copies that have gone unused the longest make room for a new one.
"""

import contextlib
import hashlib
import os
import shutil
import time
from collections.abc import Callable
from pathlib import Path
from typing import BinaryIO, Protocol

from streams.files import replacing_file, require_space
from streams.formats.local import StoredFile
from streams.settings import cache_bound

_VERSION = 1


class Stored(Protocol):
    """An array at `path` within the first of the `files` that its values depend on."""

    title: str
    path: str
    files: list[StoredFile]


def copy_path(folder: Path, array: Stored, part: str) -> Path:
    """Where the copy of `part` of `array` is, or would be."""
    # Copies of an array share a prefix, so that those of its earlier contents can be found.
    prefix = _digest(*(file.path.resolve() for file in array.files), array.path)
    contents = _digest(*((file.identity, _touched(file)) for file in array.files))
    return folder / f"{prefix}-{contents}-{_digest(part)}.v{_VERSION}"


def cached_copy(
    folder: Path, array: Stored, part: str, size: int | None, fill: Callable[[BinaryIO], None]
) -> Path:
    """Return the file that holds `part` of `array`; `fill` writes a missing one.

    One process writes while the others wait. A copy has its name only once it is whole. `size` is
    its bytes, where those are known ahead.
    """
    import filelock

    path = copy_path(folder, array, part)
    prefix, contents, _ = path.name.split("-")
    if _is_whole(path, size):
        return _used(path)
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
            _make_room(folder, size or 0)
            require_space(path, size or 0)
            copy = stack.enter_context(replacing_file(path))
            if size:
                _reserve(copy.fileno(), size)
        except OSError as error:
            raise _failure(folder, array, size, error) from None
        fill(copy)
        if size is None:
            try:
                _make_room(folder, copy.tell())
            except OSError as error:
                raise _failure(folder, array, copy.tell(), error) from None
    return _used(path)


def _failure(folder: Path, array: Stored, size: int | None, error: OSError) -> OSError:
    for file in array.files:
        file.check()
    return OSError(
        f"Over the memory budget, {array.title} needs a decoded copy "
        + ("" if size is None else f"of {size / 1e6:,.0f} MB ")
        + f"in {folder}, which failed: {error} Set STREAMS_CACHE to another folder, or raise "
        "STREAMS_MEMORY_MB."
    )


def _make_room(folder: Path, size: int) -> None:
    """Remove copies until `size` more bytes are within the bound. Their readers can read on."""
    copies = []
    for path in folder.glob("*-*-*.v*"):
        with contextlib.suppress(FileNotFoundError):
            status = path.stat()
            copies.append((status.st_atime_ns, status.st_size, path))
    held, bound = sum(own for _, own, _ in copies), cache_bound()
    if bound is None:
        bound = (shutil.disk_usage(folder).free + held) // 2
    elif size > bound:
        raise OSError(f"STREAMS_CACHE_MB allows {bound >> 20:,} MB. Raise it, or unset it.")
    for _, own, path in sorted(copies):
        if held + size > bound:
            with contextlib.suppress(OSError):  # Windows keeps a file that is being read.
                path.unlink(missing_ok=True)
                held -= own


def _used(path: Path) -> Path:
    """Note the time, which most disks don't do by themselves for a read."""
    with contextlib.suppress(OSError):  # The cache may be another user's.
        os.utime(path, ns=(time.time_ns(), path.stat().st_mtime_ns))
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


def _is_whole(path: Path, size: int | None) -> bool:
    return path.is_file() and size in (None, path.stat().st_size)


def _digest(*parts: object) -> str:
    return hashlib.sha256(ascii([str(part) for part in parts]).encode()).hexdigest()[:16]
