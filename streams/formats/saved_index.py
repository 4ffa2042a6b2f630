"""A shard's index in a hidden file beside it, so that no other machine has to scan the shard.

It is JSON in zlib's format. It holds for the very object that it was made of, by the ETag. One that
was made on a disk has the ETags that S3 would give. Where a server's are of another kind, it holds
for a copy whose size and both ends agree and that is older than it.
"""

import hashlib
import json
import re
import zlib
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any

from streams.files import replacing
from streams.formats.local import StoredFile
from streams.formats.remote import Address

_VERSION = 1
_END_BYTES = 16 << 10
_PART_BYTES = 8 << 20  # Those in which Amazon's tools upload.


def index_path(shard: Path) -> Path:
    """Hidden, so that no glob takes it for a shard."""
    return shard.with_name(f".{shard.name}.index")


def save_index(shard: StoredFile, index: str) -> None:
    """Write `index` beside `shard`, here or on a server."""
    path = index_path(shard.path)
    mark = shard.path.version.mark if isinstance(shard.path, Address) else None
    record = {"version": _VERSION, "mark": mark, "ends": _ends(shard), "index": index}
    etags = [] if shard.is_remote else _etags(shard)
    data = zlib.compress(json.dumps({**record, "etags": etags}).encode())
    if shard.is_remote:
        path.write_bytes(data)
        return
    with replacing(path) as temporary:
        temporary.write_bytes(data)


def saved_index(shard: StoredFile, *, by_etag: bool = False) -> str | None:
    """The index beside a remote `shard`, unless it is damaged or may be another shard's.

    With `by_etag`, nothing else shows that it holds.
    """
    path: Any = index_path(own := shard.path)
    if not isinstance(own, Address):
        return None
    record: Any = {}
    # A signature is for one object, and who may not list is refused for a missing one.
    with suppress(FileNotFoundError, PermissionError, zlib.error, ValueError, TypeError):
        record = dict(json.loads(zlib.decompress(path.read_bytes())))
    if "version" not in record:
        return None
    if record["version"] != _VERSION:
        raise ValueError(
            f"{path} has format version {record['version']}, and this release reads {_VERSION}. "
            "Upgrade streams, or delete it."
        )
    etag, etags = own.version.etag.strip('"'), record.get("etags", ())
    holds = record["mark"] == own.version.mark or etag in etags
    is_of_their_kind = any(re.fullmatch(f"[0-9a-f]{{32}}{known[32:]}", etag) for known in etags)
    if not (holds or by_etag or is_of_their_kind):
        is_later = int(path.version.modified) > int(own.version.modified)
        holds = is_later and record["ends"] == _ends(shard)
    return str(record["index"]) if holds else None


def _etags(shard: StoredFile) -> list[str]:
    """What S3 calls a local file that is uploaded whole, and one that is uploaded in parts."""
    md5 = partial(hashlib.md5, usedforsecurity=False)
    whole, parts, count = md5(), md5(), 0
    with shard.path.open("rb") as file:
        while part := file.read(_PART_BYTES):
            whole.update(part)
            parts.update(md5(part).digest())
            count += 1
    return [whole.hexdigest(), f"{parts.hexdigest()}-{count}"]


def _ends(shard: StoredFile) -> str:
    size, digest = shard.identity.size, hashlib.sha256(str(shard.identity.size).encode())
    for start in (0, max(0, size - _END_BYTES)):
        digest.update(shard.read(start, min(size, _END_BYTES)))
    return digest.hexdigest()
