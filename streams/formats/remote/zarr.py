"""A prefix as one of zarr's stores, whose requests are this package's own."""

import asyncio
from typing import Any

from streams.datasets.sharing import Threads
from streams.errors import require
from streams.formats.remote.address import Address

zarr = require("zarr", "Reading a Zarr store")

_BLOSC_HEADER = 16  # It ends with the length of the whole.

# zarr is called from the threads of `concurrently`, which so may all be waiting for these.
_threads = Threads(32)


def zarr_store(root: Address, is_blosc: bool) -> Any:
    """The objects below `root`. Blosc would make up values for a chunk that is cut off."""

    def read(key: str, part: Any = None) -> bytes | None:
        if not (file := root / key).is_file():
            return None
        size, is_metadata = file.version.size, file.name == "zarr.json" or file.name[:2] == ".z"
        if part is None:
            data = (file.keeping() if is_metadata else file).read_bytes()
            least = max(_BLOSC_HEADER, int.from_bytes(data[12:16], "little")) if is_blosc else 1
            if size < least and not is_metadata:
                raise EOFError(f"its chunk {key} ends too soon")
            return data
        if hasattr(part, "suffix"):  # The index of a shard.
            return bytes(file.keeping().read(max(0, size - part.suffix), part.suffix))
        start = part.start if hasattr(part, "start") else part.offset
        return bytes(file.read(start, getattr(part, "end", size) - start))

    if zarr.__version__.startswith("2."):

        class Chunks(dict[str, bytes]):
            def __contains__(self, key: Any) -> bool:
                return (root / key).is_file()

            def __missing__(self, key: str) -> bytes:
                if (data := read(key)) is None:
                    raise KeyError(key)
                return data

        return zarr.storage.KVStore(Chunks())

    class Store(zarr.storage.MemoryStore):  # type: ignore[name-defined]
        async def get(self, key: str, prototype: Any, byte_range: Any = None) -> Any:
            data = await asyncio.wrap_future(_threads.pool().submit(read, key, byte_range))
            return None if data is None else prototype.buffer.from_bytes(data)

    return Store(read_only=True)
