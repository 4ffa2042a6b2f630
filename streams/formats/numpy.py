"""NumPy files, and folders of them: opened where they lie, or read in blocks for a build."""

import zipfile
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cached_property, partial
from pathlib import Path
from typing import Any

import numpy as np

from streams.datasets import Column
from streams.datasets.scanned import Scanned
from streams.errors import NeedsOption, listed, unknown_name, warn
from streams.formats import files_within
from streams.formats.arrays import ArrayStore
from streams.formats.blocks import block_rows, file_md5, reading
from streams.formats.entries import Entry, Found, Location, settled
from streams.formats.names import CLASS_NAMES, parse
from streams.formats.npy import Member, members_of
from streams.formats.numbered import Numbered
from streams.formats.search import Search
from streams.formats.store import DatasetStore
from streams.progress import tracked
from streams.settings import memory_budget
from streams.spec import Batch, Spec

_SUFFIXES = (".npy", ".npz")
_SMALL_SHARE = 16


def open_numpy(paths: Sequence[Path], *, names: str | None = None) -> ArrayStore:
    """Open a `.npy` or `.npz` file, or a folder of them."""
    [path] = paths
    return (NumpyFolder if path.is_dir() else NumpyFile)(path, names)


class NumpyFile(ArrayStore):
    """The arrays of one file. The fields of a structured array are arrays too."""

    def __init__(self, path: Path, names: str | None) -> None:
        super().__init__(path, names)
        self.paths = [path]
        self._members: dict[str, Member] = {}
        for key, member in self._found_members().items():
            fields = () if member.field or not member.shape else member.stored.names or ()
            own = {f"{key}/{name}": replace(member, field=name) for name in fields}
            self._members |= own or {key: member}
        self._bytes = sum({(m.path, m.name): m.nbytes for m in self._members.values()}.values())

    def listed(self) -> list[Entry]:
        return [member.in_place(key) for key, member in self._members.items()]

    def stored(self, entry: Entry) -> Column:
        member = self._members[entry.path]
        # Small arrays, such as labels, stay cached beside any others.
        return member.column(min(self._bytes, member.nbytes * _SMALL_SHARE) > memory_budget())

    def _found_members(self) -> dict[str, Member]:
        return members_of(self.paths[0])


class NumpyFolder(NumpyFile):
    """A folder whose files are named arrays, as `X_train.npy` is, or numbered parts of such."""

    def __init__(self, path: Path, names: str | None) -> None:
        self._files = [file for file in files_within(path) if file.suffix.lower() in _SUFFIXES]
        super().__init__(path, names)

    def files(self) -> list[Path]:
        return self._files

    @cached_property
    def entries(self) -> list[Entry]:
        return self._numbered.entries

    def entry(self, path: str) -> Entry | None:
        bare = path[:-4] if path.lower().endswith(_SUFFIXES) else path
        return super().entry(path) or super().entry(bare) or self._numbered.entry(bare)

    def column(self, entry: Entry) -> Column:
        return self._numbered.column(entry, super().column)

    def oriented(self, split: str, held: dict[str, Location], found: Found) -> dict[str, Location]:
        self._numbered.check_pairs([path for at in held.values() for path in at.paths])
        return super().oriented(split, held, found)

    @cached_property
    def _numbered(self) -> Numbered:
        return Numbered(self.title, self._matrices.entries)

    def _candidates(self, stem: tuple[str, ...]) -> list[Entry]:
        patterns = (path for path in self._numbered.patterns() if parse(path).stem == stem)
        return [*self.entries, *filter(None, map(self.entry, patterns))]

    def _find(self) -> Found:
        doubt = self._numbered.doubt()
        return {"train": {"features": doubt}} if doubt else super()._find()

    def _found_members(self) -> dict[str, Member]:
        members: dict[str, Member] = {}
        for file in tracked("Opening", self._files, len(self._files), "files"):
            stem = file.relative_to(self.paths[0]).with_suffix("").as_posix()
            for key, member in members_of(file).items():
                members[f"{stem}/{key}" if member.name or member.field else stem] = member
        return members


def true_suffix(path: Path) -> str | None:
    """The suffix that `path` should have, if it is a NumPy file."""
    with path.open("rb") as file:
        start = file.read(np.lib.format.MAGIC_LEN)
    if start.startswith(b"PK") and zipfile.is_zipfile(path) and path.suffix.lower() != ".zip":
        with reading(path), zipfile.ZipFile(path) as archive:
            return ".npz" if any(name.endswith(".npy") for name in archive.namelist()) else None
    return ".npy" if start.startswith(np.lib.format.MAGIC_PREFIX) else None


class NumpyStore(DatasetStore):
    """The arrays of a file, in their own dtypes. `target` is one of them, or a `.npy` file."""

    def __init__(
        self, paths: Sequence[Path], *, target: str | None = None, features: str | None = None
    ) -> None:
        [path] = self.paths = list(paths)
        members = self._members = members_of(path)
        if {"data", "format", "shape"} <= members.keys():
            raise ValueError(f"{path} holds a SciPy sparse matrix. Write it with streams repack.")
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
