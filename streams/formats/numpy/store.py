"""A NumPy file as a store, with sources and splits found by name."""

import warnings
from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any

from streams.datasets.scanned import Scanned
from streams.errors import NeedsOption, listed, unknown_name
from streams.formats.blocks import block_rows, file_md5
from streams.formats.entries import Location, settled
from streams.formats.names import CLASS_NAMES, parse
from streams.formats.numpy.members import Member, members_of
from streams.formats.search import Search
from streams.formats.store import DatasetStore
from streams.spec import Batch, Spec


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
        places = [place for sources in found.values() for place in sources.values()]
        unused = members.keys() - {place.path for place in places}
        if any(place.class_names for place in places):
            unused = {key for key in unused if parse(key).word not in CLASS_NAMES}
        if unused:
            warnings.warn(
                f"{listed(key for key in members if key in unused)} in {path} is left out: it is "
                "not a row of numbers or text for each example of a split.",
                stacklevel=2,
            )
        super().__init__(str(path), {split: self._split(found[split]) for split in found})

    def checksums(self) -> dict[str, str]:
        names = [self.paths[0].name, *(f"target {path.name}" for path in self.paths[1:])]
        return dict(zip(names, map(file_md5, self.paths), strict=True))

    def _split(self, places: Mapping[str, Location]) -> Scanned:
        members = {source: self._members[str(place.path)] for source, place in places.items()}
        features, spec = members["features"], {}
        for source, member in members.items():
            if member.shape[0] != features.shape[0]:
                raise ValueError(
                    f"{features} has {features.shape[0]:,} rows, but {member} has "
                    f"{member.shape[0]:,}. Give each example a label, with -1 where it has none."
                )
            entry: Any = member.entry(source)
            spec[source] = Spec(entry.shape[1:], entry.dtype, (), places[source].class_names)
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
