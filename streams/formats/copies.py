"""Telling cheaply whether files are copies of those that a pickled dataset was reading."""

import hashlib
from collections.abc import Sequence

import numpy as np

from streams.datasets import Dataset
from streams.formats.local import StoredFile

_WHOLE_BYTES = 32 << 20
_SAMPLED_BYTES = 4 << 20
_PIECE_BYTES = 16 << 10
_MANY_FILES = 1024


def sampled(files: Sequence[StoredFile]) -> list[str]:
    """Hash each of `files`: whole while they are small, and otherwise at evenly spaced places."""
    piece = _PIECE_BYTES if len(files) <= _MANY_FILES else 512
    pieces = max(2, _SAMPLED_BYTES // piece // max(1, len(files)))
    digests = []
    for file in files:
        size = file.identity.size
        if file.is_remote:  # Its ETag stands for its contents.
            digests.append("")
            continue
        digest = hashlib.sha256(str(size).encode())
        starts: Sequence[int] = range(0, size, piece)
        with file.path.open("rb") as stream:
            if not _is_hashed_whole(file, files):
                starts = np.linspace(0, max(0, size - piece), pieces, dtype=int).tolist()
            for start in starts:
                stream.seek(start)
                digest.update(stream.read(piece))
        digests.append(digest.hexdigest()[:16])
    return digests


def labels_digest(dataset: Dataset) -> str:
    """Hash the labels, if they are small. A sample of a file would miss a corrected one."""
    size = dataset.spec["targets"].nbytes if "targets" in dataset.spec else None
    if size is None or size * len(dataset) > _WHOLE_BYTES:
        return ""
    labels = dataset.whole("targets")
    data = ascii(labels.tolist()).encode() if labels.dtype.hasobject else labels.tobytes()
    return hashlib.sha256(data).hexdigest()[:16]


def copies_of(files: Sequence[StoredFile], digests: Sequence[str]) -> list[StoredFile]:
    """Return `files` as they are now, or raise `OSError` unless they still have their `digests`."""
    for file in files:
        if not file.path.exists():
            file.check_path()
    present = [StoredFile(file.path) for file in files]
    pairs = list(zip(files, present, strict=True))
    if all((old.identity, old.touched_ns) == (new.identity, new.touched_ns) for old, new in pairs):
        return list(files)
    for (old, new), digest, found in zip(pairs, digests, sampled(present), strict=True):
        # A file that was written to in place most likely changed, if only between the samples.
        is_edited = old.identity.inode == new.identity.inode and old.identity != new.identity
        if found != digest or (is_edited and not _is_hashed_whole(old, files)):
            old.check_path()
            raise old.changed()
    return present


def _is_hashed_whole(file: StoredFile, files: Sequence[StoredFile]) -> bool:
    return file.identity.size * len(files) <= _WHOLE_BYTES
