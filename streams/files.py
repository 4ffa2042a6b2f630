"""Writing files of which others never see a part: whole new ones, and nameless ones for scratch."""

import errno
import os
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

from streams.errors import refuse_address
from streams.settings import cache_folder

PathLike = str | os.PathLike[str]

_FULL = {errno.ENOSPC, errno.EDQUOT, errno.EFBIG}


def replacing(path: PathLike) -> AbstractContextManager[Path]:
    """Yield a temporary path, with the suffix of `path`, that replaces `path` on success.

    On any exception the temporary file goes and `path` is untouched. Missing folders are made,
    and a symbolic link is written through. Of two writers at once, the last to finish wins.
    """
    return _replacing(path, f"partial-{os.urandom(4).hex()}")


@contextmanager
def replacing_file(path: PathLike) -> Iterator[BinaryIO]:
    """Like `replacing`, for long writes: yield an open file, which even SIGKILL doesn't leave.

    On Linux the file has no name until it is whole. Where the system has no such files it is a
    hidden one, and the next writer of `path` removes what a killed one left.
    """
    target = writable(path)
    if (descriptor := _nameless_file(target.parent)) is not None:
        with _naming(target, only=_FULL), open(descriptor, "w+b") as file:
            yield file
            file.flush()
            os.fsync(descriptor)
            with replacing(target) as temporary:
                temporary.unlink()
                # Only with a folder's descriptor does Python ask the system to follow the link.
                os.link(f"/proc/self/fd/{descriptor}", temporary, src_dir_fd=descriptor)
        return
    import filelock

    # The system frees a killed writer's lock, so whoever holds it may take over the name.
    with _naming(target):
        lock = filelock.FileLock(_beside(target, "writing").with_suffix(".lock")).acquire()
    with lock, _replacing(target, "partial") as temporary, temporary.open("w+b") as file:
        yield file


def scratch_file() -> BinaryIO:
    """Open a nameless file in the cache folder. The system's own folder is often in memory."""
    folder = cache_folder()
    try:
        folder.mkdir(parents=True, exist_ok=True)
        return tempfile.TemporaryFile(dir=folder)
    except OSError as error:
        raise OSError(
            f"Reading this data takes a temporary file in {folder}, which failed: "
            f"{error.strerror}. Set STREAMS_CACHE to another folder."
        ) from None


def file_at(path: PathLike, name: str) -> Path:
    """Return `path` or, where it is written as a `folder/`, the file `name` in it."""
    refuse_address(path)
    return Path(path, name if _ends_as_folder(path) else "").expanduser()


def writable(path: PathLike) -> Path:
    """Return where `path` really is, making its folder, or say why it cannot be written."""
    refuse_address(path)
    target = Path(os.path.realpath(os.path.expanduser(path)))
    is_folder = _ends_as_folder(path) or os.path.isdir(target)
    if is_folder or (os.path.exists(target) and not target.is_file()):
        kind = "a folder" if is_folder else "a device or a pipe"
        raise OSError(f"Cannot write {path}: it is {kind}. Give the name of a file.")
    with _naming(target):
        if not target.parent.exists():
            target.parent.mkdir(parents=True, exist_ok=True)
        if not target.parent.is_dir():
            raise OSError(errno.ENOTDIR, "")
        if not os.access(target.parent, os.W_OK):
            raise OSError(errno.EACCES, "")
    return target


def require_space(path: PathLike, size: int) -> None:
    """Raise `OSError` if the disk that is to hold `path` has fewer than `size` bytes free."""
    target = writable(path)
    free = shutil.disk_usage(target.parent).free
    if size > free:
        raise OSError(
            f"{target} needs {size / 1e6:,.0f} MB, but its disk has {free / 1e6:,.0f} MB free. "
            "Free some space, or write to another disk."
        )


def _ends_as_folder(path: PathLike) -> bool:
    return os.fspath(path).removesuffix(".").endswith(("/", os.sep))


def _nameless_file(folder: Path) -> int | None:
    if hasattr(os, "O_TMPFILE") and os.path.isdir("/proc/self/fd"):
        with suppress(OSError):  # Network file systems have none.
            return os.open(folder, os.O_TMPFILE | os.O_RDWR, 0o666)
    return None


@contextmanager
def _replacing(path: PathLike, tag: str) -> Iterator[Path]:
    target = writable(path)
    temporary = _beside(target, tag)
    with _naming(target):
        temporary.touch()
    try:
        with _naming(target, only=_FULL):
            yield temporary
        with _naming(target):
            with temporary.open("r+b") as file:
                os.fsync(file.fileno())
            with suppress(OSError):  # There may be no old file, or no modes on this file system.
                shutil.copymode(target, temporary)
            os.replace(temporary, target)
    finally:
        temporary.unlink(missing_ok=True)


def _beside(target: Path, tag: str) -> Path:
    return target.with_name(f".{target.stem[:50]}.{tag}{target.suffix[:20]}")


@contextmanager
def _naming(target: Path, only: set[int] | None = None) -> Iterator[None]:
    """Report a failure under the name that the user gave, and not the temporary one."""
    try:
        yield
    except OSError as error:
        if error.errno is None or (only is not None and error.errno not in only):
            raise
        way_out = (
            "Free some space, or write to another disk"
            if error.errno in _FULL
            else "Choose a folder that you can write to"
        )
        named = type(error)(
            f"Cannot write {target}: {os.strerror(error.errno).lower()}. "
            f"{way_out}; nothing was changed."
        )
        named.errno = error.errno
        raise named from None
