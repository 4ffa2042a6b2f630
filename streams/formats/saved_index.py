"""A shard's index in a hidden file beside it, so that no other machine has to scan the shard.

It is JSON in zlib's format, and holds only for the very bytes that it was made of. One that was
made on a server knows their ETag. One that was made on a disk knows the ETags that S3 would give,
and the file's size and time, which a web server tells. No likeness counts, since a corrected label
changes neither a shard's size nor its ends.
"""

import hashlib
import json
import time
import zlib
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any

from streams.files import replacing
from streams.formats.local import StoredFile
from streams.formats.remote import Address

_VERSION = 1
_PART_BYTES = 8 << 20  # Those in which Amazon's tools upload.


def index_path(shard: Path) -> Path:
    """Hidden, so that no glob takes it for a shard."""
    return shard.with_name(f".{shard.name}.index")


def save_index(shard: StoredFile, index: str) -> None:
    """Write `index` beside `shard`, here or on a server."""
    path = index_path(shard.path)
    record = {"version": _VERSION, "index": index, **_signs(shard)}
    data = zlib.compress(json.dumps(record).encode())
    if shard.is_remote:
        path.write_bytes(data)
        return
    with replacing(path) as temporary:
        temporary.write_bytes(data)


def saved_index(shard: StoredFile) -> str | None:
    """The index beside a remote `shard`, unless it is damaged or may be another shard's."""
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
    holds = (
        record.get("mark") == own.version.mark
        or own.version.etag.strip('"') in record.get("etags", ())
        or record.get("file") == [own.version.size, int(own.version.modified)]
    )
    return str(record["index"]) if holds else None


def _signs(shard: StoredFile) -> dict[str, Any]:
    """What a server would say of these very bytes."""
    if isinstance(shard.path, Address):
        return {"mark": shard.path.version.mark}
    etags, second = _etags(shard), shard.identity.modified_ns // 10**9
    # Servers tell whole seconds, so let this one pass: any later writing then shows.
    if 0 < (left := second + 1.05 - time.time()) < 2:
        time.sleep(left)
    shard.check_path()
    return {"etags": etags, "file": [shard.identity.size, second]}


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
