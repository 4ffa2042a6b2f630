"""The address of an object or of a prefix, with those methods of a `Path` that formats use."""

import base64
import fnmatch
import hashlib
import io
import posixpath
import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import total_ordering
from pathlib import Path, PurePosixPath
from typing import TYPE_CHECKING, Any, NamedTuple
from urllib.parse import unquote

from streams.compat import Recipe, changed
from streams.datasets.sharing import concurrently
from streams.errors import listed
from streams.formats.remote import keys
from streams.formats.remote.files import PAGE, RemoteFile, remembered
from streams.formats.remote.service import Listing, Service, Version

_SCHEMES = ("s3", "gs", "az", "https", "http")
_ALIASES = {"s3a": "s3", "gcs": "gs", "azure": "az"}
_ADDRESS = re.compile(r"\s*([A-Za-z][\w+.-]+)://([^/?#]*)(.*?)[\r\n]*\Z", re.DOTALL)
_LARGEST_REQUEST = 8 << 20

# It passes for a Path in annotations only. The system must never take it for a file here.
_AsPath = Path if TYPE_CHECKING else object


def is_address(given: object) -> bool:
    """Whether `given` is an address, or the text of one."""
    return isinstance(given, Address) or (isinstance(given, str) and bool(_ADDRESS.match(given)))


def shown(given: object) -> str:
    """A path or an address as a message may show it: without a password or a signature."""
    return str(
        Address.of(given, None, {}) if isinstance(given, str) and is_address(given) else given
    )


def warm(paths: Iterable[object]) -> None:
    """Fetch the first page of many objects side by side, before they are opened one by one."""
    objects = [path for path in paths if isinstance(path, Address) and path.is_file()]
    concurrently(lambda address: RemoteFile(address).read(1), objects[1:])


class _Status(NamedTuple):
    st_size: int
    st_ino: int
    st_mtime_ns: int = 0
    st_ctime_ns: int = 1


@total_ordering
class Address(Recipe, _AsPath):  # type: ignore[misc,valid-type]
    """`key` at `service`. It reads the `version` that was seen first, or fails.

    Attributes:
        keeps: Whether what it reads stays in the cache folder. By default only the few bytes do
            that a file's parser reads here and there, such as headers.
    """

    keeps: bool | None = None

    def __init__(self, service: Service, key: str, version: Sequence[Any] | None = None) -> None:
        self.service, self.key = service, key
        if version:
            service.versions.setdefault(key, Version(*version))

    @classmethod
    def of(
        cls, text: str, options: Mapping[str, Any] | None, services: dict[Any, Service]
    ) -> "Address":
        """Parse `text`. Addresses that are opened together share their `services`."""
        scheme, host, key = _ADDRESS.match(text).groups()  # type: ignore[union-attr]
        if (scheme := _ALIASES.get(scheme.lower(), scheme.lower())) not in _SCHEMES:
            raise ValueError(
                f"Addresses that begin with {scheme}:// cannot be read. Pass a path, or an address "
                f"that begins with one of {listed(f'{known}://' for known in _SCHEMES)}."
            )
        if not isinstance(options, Mapping | None):
            raise TypeError(
                f"storage_options is a {type(options).__name__}. Pass a dict of obstore's "
                "settings, such as {'region': 'eu-west-1'}."
            )
        options = {**(options or {})}
        options |= options.pop("config", None) or {}
        (user, _, host), query = host.rpartition("@"), ""
        if is_web := scheme.startswith("http"):
            key, _, query = key.partition("#")[0].partition("?")
            key, options = (
                unquote(key),
                options | ({keys.QUERY: query, keys.SIGNED: key} if query else {}),
            )
        if not host or (not is_web and (user or ":" in host or re.search(r"\?.*=", key))):
            raise ValueError(
                f"An address is written as {scheme}://{'host' if is_web else 'bucket'}/name. Any "
                "endpoint and keys go in storage_options."
            )
        if user:
            basic = {"Authorization": f"Basic {base64.b64encode(unquote(user).encode()).decode()}"}
            client = dict(options.get("client_options") or {})
            client["default_headers"] = {**client.get("default_headers", {}), **basic}
            options["client_options"] = client
        if (place := (scheme, user, host, query)) not in services:
            services[place] = Service(f"{scheme}://{host}", options)
        return cls(services[place], posixpath.normpath(f"/{key}").lstrip("/"))

    def __str__(self) -> str:
        return f"{self.service.root}/{self.key}".rstrip("/")

    __repr__ = as_posix = __str__

    def __bytes__(self) -> bytes:
        # A query may pick the object, as `?version=2` does, or may be a signature that is renewed.
        version = self.service.has_query and self.service.versions.get(self.key)
        return f"{self.service.place} {self.key}{f' {version.mark}' if version else ''}".encode()

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Address) and (self.key, bytes(self)) == (other.key, bytes(other))

    def __lt__(self, other: Any) -> bool:
        return self.parts < other.parts

    def __hash__(self) -> int:
        return hash(self.key)

    def __truediv__(self, name: Any) -> "Address":
        return changed(self, key=posixpath.normpath(f"/{self.key}/{name}").lstrip("/"))

    def joinpath(self, *names: Any) -> "Address":
        return self / "/".join(map(str, names))

    @property
    def parts(self) -> tuple[str, ...]:
        return self.service.root, *PurePosixPath(self.key).parts

    @property
    def name(self) -> str:
        return posixpath.basename(self.key)

    @property
    def stem(self) -> str:
        return PurePosixPath(self.key).stem

    @property
    def suffix(self) -> str:
        return PurePosixPath(self.key).suffix

    @property
    def suffixes(self) -> list[str]:
        return PurePosixPath(self.key).suffixes

    @property
    def parent(self) -> "Address":
        return self / ".."

    def with_name(self, name: str) -> "Address":
        return self.parent / name

    def with_suffix(self, suffix: str) -> "Address":
        return self.with_name(self.stem + suffix)

    def is_relative_to(self, folder: Any) -> bool:  # type: ignore[override]
        return self.parts[: len(folder.parts)] == folder.parts  # type: ignore[no-any-return]

    def relative_to(self, folder: Any) -> Any:  # type: ignore[override]
        return PurePosixPath(self.key).relative_to(folder.key)

    def absolute(self) -> "Address":
        return self

    resolve = expanduser = absolute  # type: ignore[assignment]

    def keeping(self, keeps: bool = True) -> "Address":
        return changed(self, keeps=keeps)

    @property
    def version(self) -> Version:
        if (version := self.service.version(self.key)) is None:
            raise self.service.missing(self.key)
        return version

    @property
    def listing(self) -> Listing:
        """All that lies below it."""
        return self.service.listing(self._prefix)

    def below(self) -> list[str]:
        """The paths of the `listing`, within this folder."""
        return [key.decode()[len(self._prefix) :] for key in self.listing.keys.tolist()]

    def is_file(self) -> bool:
        version = self.service.version(self.key)
        return version is not None and (version.size > 0 or not len(self.listing.keys))

    def is_dir(self) -> bool:
        return not self.is_file() and len(self.listing.keys) > 0

    def exists(self) -> bool:  # type: ignore[override]
        return self.is_file() or self.is_dir()

    def stat(self) -> Any:  # type: ignore[override]
        return _Status(self.version.size, int(self.version.mark, 16))

    def glob(self, pattern: str) -> Iterator["Address"]:  # type: ignore[override]
        """Yield the objects and the folders that match, in order. Wildcards skip hidden ones."""
        wanted = pattern.split("/")
        found = {own for path in self.below() for own in _matches(path.split("/"), wanted)}
        return map(self.joinpath, sorted(found))

    def rglob(self, pattern: str) -> Iterator["Address"]:  # type: ignore[override]
        return self.glob(f"**/{pattern}")

    def read(self, start: int, size: int) -> memoryview:
        """Return `size` bytes, or as many as there are. One request takes up to 8 MB."""
        size = max(0, min(size, self.version.size - start))
        if self.keeps and size:
            fetch = self.keeping(False).read
            return memoryview(self.remembered(f"{start}+{size}", lambda: fetch(start, size)))
        starts = range(start, start + size, _LARGEST_REQUEST)
        if len(starts) == 1:
            return self.service.read(self.key, start, size)
        data = memoryview(bytearray(size))

        def fill(at: int) -> None:
            part = data[at - start :][:_LARGEST_REQUEST]
            part[:] = self.service.read(self.key, at, len(part))

        concurrently(fill, starts)
        return data

    def remembered(self, part: str, make: Callable[[], Any], *, adds: bool = True) -> Any:
        """The bytes that `make` gives of this version of the object, made once on a machine."""
        name = hashlib.sha256(bytes(self)).hexdigest()[:24]
        return remembered(name, self.version.mark, part, make, adds)

    def read_bytes(self) -> bytes:
        return bytes(self.read(0, self.version.size))

    def write_bytes(self, data: Any) -> None:  # type: ignore[override]
        self.service.write(self.key, data)

    def open(self, mode: str = "rb", buffering: int = -1) -> Any:  # type: ignore[override]
        assert mode == "rb"
        return io.BufferedReader(RemoteFile(self), PAGE) if buffering else RemoteFile(self)

    @property
    def _prefix(self) -> str:
        return f"{self.key}/".lstrip("/")

    def _arguments(self) -> dict[str, Any]:
        version = self.service.version(self.key)
        return {"service": self.service, "key": self.key, "version": version and tuple(version)}


def _matches(names: Sequence[str], wanted: Sequence[str], done: int = 0) -> Iterator[str]:
    """Yield each start of a path that fits a pattern, of which `done` names have been matched."""
    if not wanted:
        yield "/".join(names[:done])
        return
    if wanted[0] == "**":
        yield from _matches(names, wanted[1:], done)
    is_shown = done < len(names) and (wanted[0].startswith(".") or not names[done].startswith("."))
    if is_shown and fnmatch.fnmatchcase(names[done], wanted[0]):
        yield from _matches(names, wanted if wanted[0] == "**" else wanted[1:], done + 1)
