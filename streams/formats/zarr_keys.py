"""The keys of a Zarr store, whether it is a folder, a zip file or an object of zarr-python 2 or 3.

Metadata is read here as plain JSON, since opening an array would let it name any codec to run.
"""

import json
import os
import posixpath
import re
import zipfile
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

from streams.errors import require
from streams.formats.blocks import reading
from streams.formats.remote import Address, concurrently

_METADATA = ("zarr.json", ".zarray", ".zgroup", ".zattrs")
_CHUNK = re.compile(r"(?:c[./])?(\d+(?:[./]\d+)*)")


class Keys:
    """What lies below `root` in `store`, which is a path or one of zarr's stores.

    Attributes:
        nodes: The metadata of each array and group, by its path, with its "attributes".
        files: Those on this machine that hold it.
    """

    def __init__(self, store: Any, root: str = "") -> None:
        self.zarr = require("zarr", "Reading a Zarr store")
        self.is_old = self.zarr.__version__.startswith("2.")
        self.store, self.root = store, root
        self._is_folder = isinstance(store, Path) and store.is_dir()
        self._is_zip = isinstance(store, Path) and not self._is_folder
        self.is_remote = isinstance(store, Address)
        if self.is_remote and store.is_file():
            raise ValueError(
                f"{store} is zipped, and is not read from a server. Upload it unzipped."
            )
        self._opened: dict[int, tuple[Any, dict[Any, Any]]] = {}
        self._places: dict[str, dict[tuple[int, ...], str]] = {}
        self.files: list[Path] = []
        contents = dict(self._contents())
        tops = [posixpath.dirname(key) for key in contents if key.endswith(_METADATA)]
        if tops and self._is_zip and not root:  # A zip may hold the store's own folder.
            self.root = posixpath.commonpath(tops)
        self.nodes: dict[str, dict[str, Any]] = defaultdict(dict)
        self._chunks: dict[str, list[str]] = defaultdict(list)
        start = len(self.root) + bool(self.root)
        for key, data in contents.items():
            folder, name = posixpath.split(key[start:])
            if data is not None:
                self.nodes[folder] |= self._parsed(key, name, data)
        self.nodes = dict(
            sorted(self.nodes.items(), key=lambda node: (node[0].count("/"), node[0]))
        )
        for key in contents:
            owner = key = key[start:]
            while owner and owner not in self.nodes:
                owner = posixpath.dirname(owner)
            self._chunks[owner].append(key[len(owner) :].lstrip("/"))

    def chunks(self, path: str) -> dict[tuple[int, ...], str]:
        """The key of each chunk or shard that the array at `path` has, by its place."""
        if path not in self._places:
            matches = filter(None, map(_CHUNK.fullmatch, self._chunks[path]))
            self._places[path] = {tuple(map(int, re.split("[./]", m[1]))): m[0] for m in matches}
        return self._places[path]

    def check_lengths(self, path: str, places: Iterable[tuple[int, ...]]) -> None:
        """Raise `EOFError` for a cut-off file, from which Blosc or zarr 2 would make values up."""
        node, chunks = self.nodes[path], self.chunks(path)
        is_blosc = _is_blosc(node)
        for key in filter(None, map(chunks.get, places)) if self._is_folder else ():
            with open(self.store / self.root / path / key, "rb", 0) as file:
                # Blosc's header of 16 bytes ends with the length of the whole.
                least = max(16, int.from_bytes(file.read(16)[12:], "little")) if is_blosc else 1
                if file.seek(0, os.SEEK_END) < least:
                    raise EOFError(f"its chunk {key} ends too soon")

    def array(self, path: str, keeps: bool = False) -> Any:
        """Open the array at `path`, for this process: a fork would share a zip file's position.

        What it `keeps` of a store on a server is fetched only once.
        """
        if (process := os.getpid()) not in self._opened:
            own = self.zarr.storage.ZipStore(self.store, mode="r") if self._is_zip else self.store
            self._opened.setdefault(process, (own, {}))
        store, arrays = self._opened[process]
        if (path, keeps) not in arrays:
            if self.is_remote:
                from streams.formats.remote.zarr import zarr_store

                store = zarr_store(self.store.keeping(keeps), _is_blosc(self.nodes[path]))
            inner = posixpath.join(self.root, path).strip("/")
            version = {} if self.is_old else {"zarr_format": self.nodes[path]["zarr_format"]}
            arrays[path, keeps] = self.zarr.open_array(store, path=inner, mode="r", **version)
        return arrays[path, keeps]

    def _parsed(self, key: str, name: str, data: bytes) -> Mapping[str, Any]:
        try:
            found = dict(json.loads(data))
        except (ValueError, TypeError) as error:
            raise ValueError(
                f"{key!r} in {self.store} is cut off or damaged ({error}). Copy the store again."
            ) from None
        if self.is_old and name == "zarr.json":
            raise ValueError(
                f"{self.store} is in Zarr's version 3, and zarr {self.zarr.__version__} reads only "
                "version 2. With Python 3.11 or later, run: pip install 'zarr>=3'"
            )
        return {"attributes": found} if name == ".zattrs" else found

    def _contents(self) -> Iterator[tuple[str, bytes | None]]:
        """Yield each key, with its bytes if it is metadata."""
        for key, read in self._keys():
            if not self.root or key.startswith(f"{self.root}/"):
                yield key, read(key) if posixpath.basename(key) in _METADATA else None

    def _keys(self) -> Iterator[tuple[str, Any]]:
        store = self.store
        if self._is_folder:
            for folder, _, names in os.walk(store / self.root, followlinks=True):
                for file in (Path(folder, name) for name in names):
                    key = file.relative_to(store).as_posix()
                    yield key, lambda key: (store / key).read_bytes()
                    self.files += [file] * bool(
                        file.name in _METADATA or _CHUNK.fullmatch(file.name)
                    )
            self.files.sort()
        elif self.is_remote:
            keys = store.below()
            own = [key for key in keys if posixpath.basename(key) in _METADATA]
            texts = dict(concurrently(lambda key: (key, (store / key).keeping().read_bytes()), own))
            self.files = [store / key for key in keys]
            yield from ((key, texts.get) for key in keys)
        elif self._is_zip:
            self.files = [store]
            with reading(store), zipfile.ZipFile(store) as archive:
                names = [name for name in archive.namelist() if not name.startswith("__MACOSX/")]
                yield from ((name, archive.read) for name in names if not name.endswith("/"))
        elif self.is_old:
            yield from ((key, store.__getitem__) for key in list(store))
        else:
            yield from self._awaited()

    def _awaited(self) -> Iterator[tuple[str, Any]]:
        from zarr.core.buffer import default_buffer_prototype
        from zarr.core.sync import collect_aiterator, sync

        def read(key: str) -> bytes:
            return bytes(sync(self.store.get(key, default_buffer_prototype())).to_bytes())

        return ((key, read) for key in collect_aiterator(self.store.list_prefix(self.root)))


def _is_blosc(node: Mapping[str, Any]) -> bool:
    codec = node.get("compressor") or (node.get("codecs") or [{}])[-1]
    return "blosc" in codec.get("id", codec.get("name", ""))
