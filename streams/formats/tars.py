"""One tar file in WebDataset's convention: where its members lie, and their bytes."""

import gzip
import re
import shutil
import tarfile
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, BinaryIO, NamedTuple

import numpy as np

from streams.files import scratch_file
from streams.formats.blocks import reading
from streams.formats.local import StoredFile
from streams.spec import Array

# Hidden files, what macOS and Windows add, WebDataset's own records, and notes for people.
_NO_ROW = re.compile(
    r"__[^/]*__($|/)|(.*/)?(__MACOSX/|\.|(README|LICEN[CS]E)\.(md|txt)$|Thumbs\.db$|desktop\.ini$)"
)
_DOTS_IN_FRONT = re.compile(r"^(\.{0,2}/)+")
_MOST_PADDING = 1 << 20  # tar fills up its last record, of 10 KB by default.
BUFFER = 8 << 10  # Python's own is far larger from 3.14 on, and would read rows with their headers.

_COPIED_AT_ONCE = 32 << 20  # Several requests, side by side.


class Members(NamedTuple):
    """The members of one extension: the row of each, ascending, and where its bytes lie."""

    rows: Array
    offsets: Array
    sizes: Array


def fetch(file: StoredFile, offset: int, size: int) -> bytes:
    """Return `size` bytes of a shard. Every row of a plain one is read through here."""
    return bytes(file.read(offset, size))


def is_gzipped(file: StoredFile) -> bool:
    """Tell by the contents, since a download may unzip a file and keep its name."""
    with file.path.open("rb") as stream:
        return stream.read(2) == b"\x1f\x8b"


@contextmanager
def unzipped(file: StoredFile) -> Iterator[BinaryIO]:
    """Open a shard, or a temporary plain copy of a gzipped or a remote one, to seek at will."""
    if not (is_gzipped(file) or file.is_remote):
        with reading(file.path), file.path.open("rb", BUFFER) as stream:
            yield stream
        return
    with scratch_file() as copy, reading(file.path), file.path.open("rb") as stream:
        source: Any = gzip.open(stream) if is_gzipped(file) else stream  # noqa: SIM115
        shutil.copyfileobj(source, copy, _COPIED_AT_ONCE if source is stream else 0)
        copy.seek(0)
        yield copy


def listing(tar: tarfile.TarFile, title: object) -> tuple[list[str], dict[str, Members]]:
    """Return the keys in the order in which they first come, and the members by extension.

    A key is a member's path up to the first dot of its name, and the rest is its extension.
    """
    rows: dict[str, int] = {}
    found: dict[str, dict[int, tuple[int, int]]] = defaultdict(dict)
    for name, place in _files(tar, title):
        extension = name.rpartition("/")[2].partition(".")[2]
        if extension and not _NO_ROW.match(name):
            key = name[: -len(extension) - 1]
            row, places = rows.setdefault(key, len(rows)), found[extension.lower()]
            if row in places:
                raise ValueError(
                    f"{title} holds {name!r} twice, so the key {key!r} names no one row. Write "
                    "it again, with a key of its own for each row."
                )
            places[row] = place
    if not rows:
        raise ValueError(
            f"{title} is empty: it has no member with a key and an extension, such as "
            "'000001.npy'. Write it again, or leave it out."
        )
    tables = {
        extension: np.array([(row, *places[row]) for row in sorted(places)])
        for extension, places in found.items()
    }
    return list(rows), {extension: Members(*table.T) for extension, table in tables.items()}


def _files(tar: tarfile.TarFile, title: object) -> Iterator[tuple[str, tuple[int, int]]]:
    """Yield the name of each file, and the offset and the size of its bytes."""
    places: dict[str, tuple[int, int]] = {}
    for member in iter(tar.next, None) if tar.offset else ():  # Python 3.10 fails on an empty one.
        tar.members.clear()  # type: ignore[attr-defined]
        name = _DOTS_IN_FRONT.sub("", member.name)
        if member.size < 0:
            raise tarfile.ReadError(f"the header of {name!r} is not valid")
        if member.isreg() and not member.issparse():
            places[name] = member.offset_data, member.size
        elif member.islnk() and (target := _DOTS_IN_FRONT.sub("", member.linkname)) in places:
            places[name] = places[target]
        elif member.isdir() or _NO_ROW.match(name) or "." not in name.rpartition("/")[2]:
            continue
        else:
            raise ValueError(
                f"{name!r} in {title} is a link, or a sparse or special file, so its bytes are not "
                "there to read. Write the shard again with tar --dereference, and no --sparse."
            )
        yield name, places[name]
    _check_end(tar, title)


def _check_end(tar: tarfile.TarFile, title: object) -> None:
    """tarfile takes a missing or damaged header for the end, which blocks of zeros should mark."""
    assert tar.fileobj is not None
    tar.fileobj.seek(tar.offset)
    rest = tar.fileobj.read(2 * tarfile.BLOCKSIZE + _MOST_PADDING + 1)
    if len(rest) < 2 * tarfile.BLOCKSIZE:
        raise tarfile.ReadError("the mark of its end is missing")
    if any(rest[: 2 * tarfile.BLOCKSIZE]):
        raise tarfile.ReadError(f"the header at byte {tar.offset:,} is not valid")
    if rest.strip(b"\0") or tar.fileobj.read(1):
        raise ValueError(
            f"{title} goes on after the mark of its end, at byte {tar.offset:,}. If it is damaged "
            "or was downloaded in part, get it again. If cat joined it, pass the shards one by one."
        )
