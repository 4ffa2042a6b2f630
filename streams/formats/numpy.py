"""NumPy files as a store: arrays found by name, and read a block at a time whatever their size."""

import math
import tempfile
import tokenize
import zipfile
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import IO, Any

import numpy as np

from streams.datasets.scanned import Scanned
from streams.errors import NeedsOption, listed, unknown_name, warn
from streams.formats.blocks import block_rows, file_md5, reading, records
from streams.formats.entries import Entry, Location, settled
from streams.formats.names import CLASS_NAMES, parse
from streams.formats.search import Search
from streams.formats.store import DatasetStore
from streams.spec import Array, Batch, Spec

LARGEST_ROW = 1 << 30


@dataclass(frozen=True)
class Member:
    """The array in the file at `path`, or in its zipped file `name`; or one `field` of that."""

    path: Path
    name: str | None
    shape: tuple[int, ...] = ()
    stored: np.dtype[Any] = np.dtype(float)  # noqa: RUF009
    by_columns: bool = False
    field: str | None = None

    def __str__(self) -> str:
        return f"{self.name[:-4]!r} in {self.path}" if self.name else str(self.path)

    @property
    def row_bytes(self) -> int:
        return math.prod(self.shape[1:]) * self.stored.itemsize

    def entry(self, key: str) -> Entry:
        """Describe it for the search by name, with the reason if it cannot be a source."""
        dtype, cause = self.stored[self.field] if self.field else self.stored, ""
        if self.stored.hasobject:
            cause = (
                "holds pickled Python objects, which are not safe to load. Save it as numbers or "
                "text, for example with .astype(float) or .astype(str)."
            )
        elif dtype.base.kind not in "biufcSU":
            cause = f"has the dtype {dtype}. Save it as numbers or text."
        elif not self.shape or not self.shape[0] or not self.row_bytes:
            cause = f"is {self.shape} {dtype}, which has no rows of values. Save some."
        elif self.row_bytes > LARGEST_ROW:
            cause = (
                f"declares rows of {self.row_bytes:,} bytes, and the limit is {LARGEST_ROW:,}. "
                "Save it with the examples along its first axis."
            )
        problem = ValueError(f"{self} {cause}") if cause else None
        return Entry(
            key, "array", self.shape + dtype.shape, dtype.base, target=key, problem=problem
        )

    def blocks(self, step: int = 0) -> Iterator[Array]:
        """Yield the rows, `step` or a few megabytes at a time."""
        step = step or block_rows(self.row_bytes)
        for block in (self._unzipped if self.name and not self.by_columns else self._mapped)(step):
            yield np.array(block[self.field] if self.field else block)

    def _unzipped(self, step: int) -> Iterator[Array]:
        """`numpy.load` would hold a zipped array whole."""
        with self._opened() as (stream, _):
            _header(stream)
            for block in records(stream, self, self.shape[0], self.row_bytes, step):
                yield block.view(self.stored).reshape(-1, *self.shape[1:])

    def _mapped(self, step: int) -> Iterator[Array]:
        with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
            path: Any = self.path
            if self.name:  # In Fortran order a row is spread over the array, and a zip can't seek.
                with reading(self), zipfile.ZipFile(path) as archive:
                    path = archive.extract(self.name, folder)
            for start in range(0, self.shape[0], step):
                # A map for each block, so that the pages that have been read are let go.
                yield np.load(path, mmap_mode="r")[start : start + step]

    @contextmanager
    def _opened(self) -> Iterator[tuple[IO[bytes], int]]:
        if self.name is None:
            with self.path.open("rb") as file:
                yield file, self.path.stat().st_size
            return
        with (
            reading(self.path),
            zipfile.ZipFile(self.path) as zipped,
            zipped.open(self.name) as own,
        ):
            yield own, zipped.getinfo(self.name).file_size

    def _examined(self) -> "Member":
        with self._opened() as (stream, size):
            try:
                shape, by_columns, dtype = _header(stream)
            except (ValueError, RuntimeError, SyntaxError, tokenize.TokenError) as error:
                raise ValueError(
                    f"{self} is not a NumPy array ({str(error).splitlines()[0][:100]}). "
                    "Save it again with numpy.save or numpy.savez."
                ) from None
            declared, held = math.prod(shape) * dtype.itemsize, size - stream.tell()
        if not dtype.hasobject and (declared != held or min(shape, default=0) < 0):
            raise ValueError(
                f"{self} is cut off or damaged: it declares {shape} {dtype}, which is {declared:,} "
                f"bytes, but holds {held:,}. Save it again, one array to a file."
            )
        return replace(self, shape=shape, stored=dtype, by_columns=by_columns)


def members_of(path: Path) -> dict[str, Member]:
    """Read the headers in `path`. The one array of a `.npy` file is called features."""
    with path.open("rb") as file:
        zipped = file.read(2) == b"PK"
    if not zipped:
        array = Member(path, None)._examined()
        fields = {name: replace(array, field=name) for name in array.stored.names or ()}
        return fields or {"features": array}
    with reading(path), zipfile.ZipFile(path) as archive:
        names = [n for n in archive.namelist() if n.endswith(".npy") and "__MACOSX/" not in n]
    return {name[:-4]: Member(path, name)._examined() for name in names}


def true_suffix(path: Path) -> str | None:
    """The suffix that `path` should have, if it is a NumPy file."""
    with path.open("rb") as file:
        start = file.read(np.lib.format.MAGIC_LEN)
    if start.startswith(b"PK") and zipfile.is_zipfile(path) and path.suffix.lower() != ".zip":
        with reading(path), zipfile.ZipFile(path) as archive:
            return ".npz" if any(name.endswith(".npy") for name in archive.namelist()) else None
    return ".npy" if start.startswith(np.lib.format.MAGIC_PREFIX) else None


def _header(stream: IO[bytes]) -> tuple[Any, ...]:
    first = np.lib.format.read_magic(stream) == (1, 0)
    return getattr(np.lib.format, f"read_array_header_{2 - first}_0")(stream)


class NumpyStore(DatasetStore):
    """The arrays of a file, in their own dtypes. `target` is one of them, or a `.npy` file."""

    def __init__(
        self, paths: Sequence[Path], *, target: str | None = None, features: str | None = None
    ) -> None:
        [path] = self.paths = list(paths)
        members = self._members = members_of(path)
        if {"data", "format", "shape"} <= members.keys():
            raise ValueError(f"{path} holds a SciPy sparse matrix. Save it dense, with .toarray().")
        if target is not None and target not in members and target.lower().endswith(".npy"):
            self.paths.append(Path(target).expanduser())
            has_splits = any(parse(key).split == "train" for key in members)
            target = "train_targets" if has_splits else "targets"
            members[target] = _labels_in(self.paths[1])
        for key in (features, target):
            if key is not None and key not in members:
                raise unknown_name("array", key, members, str(path))
        entries = [member.entry(key) for key, member in members.items()]
        search = Search(
            str(path),
            entries,
            lambda e: members[e.path].blocks(),
            features=features,
            targets=target,
        )
        try:
            found = {split: settled(sources) for split, sources in search.found().items()}
        except NeedsOption as error:
            advice = "Say which to use with --features ARRAY and --target ARRAY."
            raise ValueError(f"{error.words[0]} {advice}") from None
        used = [location for sources in found.values() for location in sources.values()]
        unused = members.keys() - {location.path for location in used}
        if any(location.class_names for location in used):
            unused = {key for key in unused if parse(key).word not in CLASS_NAMES}
        if unused:
            warn(
                f"{listed(key for key in members if key in unused)} in {path} is left out: it is "
                "not a row of numbers or text for each example of a split."
            )
        super().__init__(str(path), {split: self._split(found[split]) for split in found})

    def checksums(self) -> dict[str, str]:
        names = [self.paths[0].name, *(f"target {path.name}" for path in self.paths[1:])]
        return dict(zip(names, map(file_md5, self.paths), strict=True))

    def _split(self, held: Mapping[str, Location]) -> Scanned:
        members = {source: self._members[held[source].paths[0]] for source in held}
        features, spec = members["features"], {}
        for source, member in members.items():
            if member.shape[0] != features.shape[0]:
                raise ValueError(
                    f"{features} has {features.shape[0]:,} rows, but {member} has "
                    f"{member.shape[0]:,}. Give each example a label, with -1 where it has none."
                )
            entry: Any = member.entry(source)
            spec[source] = Spec(entry.shape[1:], entry.dtype, (), held[source].class_names)
        return Scanned(features.shape[0], spec, partial(_blocks, members))


def _labels_in(path: Path) -> Member:
    if not path.is_file():
        raise FileNotFoundError(f"There is no {path}. Check the path given to --target.")
    if len(members := members_of(path)) != 1:
        raise ValueError(f"{path} holds {listed(members)}. Save the labels in a file of their own.")
    return next(iter(members.values()))


def _blocks(members: Mapping[str, Member]) -> Iterator[Batch]:
    step = block_rows(sum(member.row_bytes for member in members.values()))
    for blocks in zip(*(member.blocks(step) for member in members.values()), strict=True):
        yield dict(zip(members, blocks, strict=True))
