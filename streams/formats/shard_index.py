"""What opening learns of one shard, kept in the cache folder so that it is scanned only once."""

import base64
import io
import json
import tarfile
import threading
import zlib
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, nullcontext, suppress
from dataclasses import asdict, replace
from functools import cached_property
from pathlib import Path
from random import Random
from typing import Any, BinaryIO, NamedTuple

import numpy as np

from streams.errors import warn
from streams.formats.disk_cache import cached_copy
from streams.formats.encoded import Codec
from streams.formats.local import StoredFile
from streams.formats.members import Member, spec_of
from streams.formats.ranges import WORTH_A_WARNING
from streams.formats.remote import Address, RemoteError, concurrently
from streams.formats.saved_index import save_index, saved_index
from streams.formats.store import title_of
from streams.formats.tars import BUFFER, Members, is_gzipped, listing, unzipped
from streams.progress import progress_bar
from streams.settings import cache_folder
from streams.spec import Array, Spec, known

_VERSION = 1
_SCANS_AT_ONCE = 4  # Each holds a temporary copy of a remote shard.


class Headers(NamedTuple):
    """What the headers of many members say, without an object for each.

    Attributes:
        kinds: The distinct specs, with 0 for each size that may differ between rows.
        codes: The kind of each member.
        shapes: The shape of each, filled up with zeros.
    """

    kinds: list[Spec]
    codes: Array
    shapes: Array

    @classmethod
    def of(cls, codec: Codec, specs: Sequence[Spec]) -> "Headers":
        distinct: dict[Spec, int] = {}
        places = np.array([distinct.setdefault(spec, len(distinct)) for spec in specs], np.int64)
        kinds: dict[Spec, int] = {}
        codes = np.zeros(len(distinct), np.int64)
        shapes = np.zeros((len(codes), max((len(s.shape) for s in distinct), default=0)), np.int64)
        for place, spec in enumerate(distinct):
            shape = tuple(size if a < codec.steady else 0 for a, size in enumerate(spec.shape))
            codes[place] = kinds.setdefault(replace(spec, shape=shape), len(kinds))
            shapes[place, : len(shape)] = known(spec.shape)
        return cls(list(kinds), codes[places], shapes[places])

    def spec(self, place: int) -> Spec:
        kind = self.kinds[self.codes[place]]
        return replace(kind, shape=tuple(self.shapes[place, : len(kind.shape)]))

    def widened(self) -> "Headers":
        """Return the headers of values in text, where 1 is as good as 1.0, and [] as any list."""
        kinds, codes, shapes = self.kinds, self.codes.copy(), self.shapes.copy()
        is_empty = np.array([len(kind.shape) == 1 for kind in kinds])[codes] & ~shapes.any(axis=1)
        model = int(is_empty.argmin())
        if kinds[codes[model]].shape or kinds[codes[model]].dtype.hasobject:
            codes[is_empty], shapes[is_empty] = codes[model], shapes[model]
            shapes[is_empty, :1] = 0
        if not any(kind.dtype.hasobject for kind in kinds):
            dtype = np.result_type(*(kind.dtype for kind in kinds))
            kinds = [replace(kind, dtype=dtype) for kind in kinds]
        return Headers(kinds, np.array([*map(kinds.index, kinds)])[codes], shapes)


class Survey(NamedTuple):
    """The members of a shard that have a value for one source.

    Attributes:
        members: Where they are.
        headers: What they hold.
        values: Where they are labels, a list of them all as JSON.
    """

    members: Members
    headers: Headers
    values: str


class ShardIndex:
    """The rows of the shard at `path`. The first scan also surveys the usual sources.

    Each scan happens within a block of `scanning`.
    """

    path = "index"

    def __init__(self, path: Path, scanning: Callable[[], Any] = nullcontext) -> None:
        self._scanning = scanning
        self.title, self.file = str(path), StoredFile(path)
        self.files = [self.file]
        # Writing a copy lists its folder, so thousands are spread over several.
        digits = f"{zlib.crc32(bytes(self.file.path.resolve())) % 256:02x}"
        self._folder = cache_folder() / "shards" / digits
        found = self._remembered("members", lambda: self._saved or self._scanned())
        self.length: int = found["length"]
        self.is_gzipped: bool = found["gzipped"]
        self.members = {name: Members(*arrays) for name, arrays in found["members"].items()}
        self._keys, self._surveys = found["keys"], found["surveys"]

    def keys(self) -> list[str]:
        """The name of each row."""
        return list(json.loads(zlib.decompress(self._keys)))

    def extensions(self, row: int) -> list[str]:
        """The members that a row has."""
        return [extension for extension, members in self.members.items() if row in members.rows]

    def name(self, row: int, extension: str) -> str:
        """What messages call a member."""
        return f"{self.keys()[row] + '.' + extension!r} in {self.title}"

    def survey(self, member: Member, *, labels: bool = False) -> Survey:
        """Describe `member` of each row that has it. With `labels`, keep the values of JSON too."""
        keeps = member.is_number or (labels and member.is_value)
        part = f"{member!r} {keeps}"

        def surveyed() -> Any:
            if self._saved and part in self._saved["surveys"]:
                return self._saved["surveys"][part]
            with self._tar() as tar:
                return self._surveyed(tar, self.members[member.extension], member, keeps)

        if part not in self._surveys:
            self._surveys[part] = self._remembered(part, surveyed)
        found = self._surveys[part]
        if "cause" in found:
            raise ValueError(
                f"{self.name(found['row'], member.extension)} cannot be read as "
                f"{member.codec(self.title).what} ({found['cause']}). Replace it, or leave it out."
            )
        members = self.members[member.extension]
        if "given" in found:
            members = Members(*(array[found["given"]] for array in members))
        kinds = [Spec(**fields) for fields in found["kinds"]]
        return Survey(members, Headers(kinds, found["codes"], found["shapes"]), found["values"])

    def save(self) -> None:
        """Write all that has been learned beside the shard."""
        found = {"length": self.length, "gzipped": self.is_gzipped, "keys": self._keys}
        found |= {"members": self.members, "surveys": self._surveys}
        save_index(self.file, json.dumps(found, default=_as_json))

    @cached_property
    def _saved(self) -> Any:
        text = saved_index(self.file)
        return text and json.loads(text, object_hook=_restored)

    @contextmanager
    def _tar(self) -> Iterator[tarfile.TarFile]:
        with self._scanning(), unzipped(self.file) as stream:
            yield tarfile.TarFile(fileobj=stream, encoding="utf-8")
        self.file.check_path()

    def _scanned(self) -> Any:
        with self._tar() as tar:
            keys, members = listing(tar, self.title)
            surveys = {}
            for member in map(Member, members):
                if member.role or member.extension == "cls":
                    with suppress(ValueError):  # What has no codec is refused once it is wanted.
                        own = self._surveyed(tar, members[str(member)], member, member.is_number)
                        surveys[f"{member!r} {member.is_number}"] = own
        return {
            "length": len(keys),
            "gzipped": is_gzipped(self.file),
            "keys": np.frombuffer(zlib.compress(json.dumps(keys).encode()), np.uint8),
            "members": members,
            "surveys": surveys,
        }

    def _surveyed(self, tar: tarfile.TarFile, members: Members, member: Member, keeps: bool) -> Any:
        codec, specs, values, given = member.codec(self.title), [], [], []
        for row, offset, size in zip(*(array.tolist() for array in members), strict=True):
            file = _opened(tar, offset, size)
            try:
                if member.is_value:
                    value = member.value(file.read())
                    given.append(value is not None)
                    if value is not None:
                        specs.append(spec_of(value))
                        values.append(value if keeps else None)
                else:
                    specs.append(codec.header(file))
            except (ValueError, EOFError, RecursionError) as error:
                cause = str(error).partition("\n")[0][:200]
                return {"row": row, "cause": cause if size else "it is empty"}
        kinds, codes, shapes = Headers.of(codec, specs)
        return {
            "kinds": [asdict(kind) | {"dtype": kind.dtype.str} for kind in kinds],
            "codes": codes,
            "shapes": shapes,
            "values": json.dumps(values) if keeps else "",
            **({} if all(given) else {"given": np.flatnonzero(given)}),
        }

    def _remembered(self, part: str, make: Callable[[], Any]) -> Any:
        """Return what `make` gives, as JSON and arrays. One process makes it, and others wait."""
        made: list[bytes] = []

        def packed() -> bytes:
            made[:] = made or [zlib.compress(json.dumps(make(), default=_as_json).encode(), 1)]
            return made[0]

        def fill(file: BinaryIO) -> None:
            file.write(packed())

        try:
            path = cached_copy(self._folder, self, f"{part} {_VERSION}", None, fill)
            with suppress(zlib.error):
                return _unpacked(path.read_bytes())
            path.unlink()
        except RemoteError:
            raise
        except OSError:  # Without a cache, opening only takes longer.
            pass
        return _unpacked(packed())


def _opened(tar: tarfile.TarFile, offset: int, size: int) -> Any:
    """Open a member as a file, so that the header of a large one can be read alone."""
    if size <= BUFFER:
        tar.fileobj.seek(offset)  # type: ignore[union-attr]
        return io.BytesIO(tar.fileobj.read(size))  # type: ignore[union-attr]
    member = tarfile.TarInfo()
    member.offset_data, member.size = offset, size
    return io.BufferedReader(tar.extractfile(member).detach(), BUFFER)  # type: ignore[union-attr]


def _as_json(array: Array) -> Any:
    """Describe counts, in the narrowest dtype that holds them."""
    array = array.astype(np.min_scalar_type(array.max(initial=0)))
    return {"/array": [array.dtype.str, array.shape, base64.b64encode(array.tobytes()).decode()]}


def _restored(found: dict[str, Any]) -> Any:
    if "/array" not in found:
        return found
    dtype, shape, text = found["/array"]
    return np.frombuffer(base64.b64decode(text), dtype).reshape(shape)


def _unpacked(data: bytes) -> Any:
    return json.loads(zlib.decompress(data), object_hook=_restored)


def indexes_of(paths: Sequence[Path]) -> list[ShardIndex]:
    """Open shards. Ranks that start together share the scanning, since each goes its own way."""
    remote = [path for path in paths if isinstance(path, Address)]
    size, is_first = sum(path.version.size for path in remote), threading.Lock()
    room = threading.Semaphore(_SCANS_AT_ONCE)

    def scanning() -> Any:
        if size >= WORTH_A_WARNING and is_first.acquire(blocking=False):
            warn(
                f"Up to {size / 1e6:,.0f} MB of {title_of(remote)} are fetched whole, to find the "
                "rows: no saved index holds for these shards and sources. To spare every other "
                "machine that, run `streams index` on them once, with the same --source."
            )
        return room

    def opened(path: Path) -> tuple[Path, ShardIndex]:
        index = ShardIndex(path, scanning if path in is_remote else nullcontext)
        bar.update()
        return path, index

    each: Any = concurrently if (is_remote := set(remote)) else map
    with progress_bar("Opening", len(paths), "files") as bar:
        indexes = dict(each(opened, Random().sample(paths, len(paths))))
    return [indexes[path] for path in paths]
