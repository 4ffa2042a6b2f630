"""Tar shards in WebDataset's convention: a row for each key, read where it lies."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from streams.datasets import Column, Dataset
from streams.datasets.columnar import ColumnDataset
from streams.datasets.names import Names
from streams.datasets.wrappers import Named
from streams.errors import NeedsOption, Option, listed, unknown_name
from streams.formats.encoded import EncodedColumn, codec_of, in_mode
from streams.formats.images.overlays import masks_over
from streams.formats.members import Member
from streams.formats.remote import concurrently
from streams.formats.shard_columns import Gathered, WithGaps
from streams.formats.shard_index import ShardIndex, indexes_of
from streams.formats.sources import ALL, SourceMap
from streams.formats.store import Store, split_list, title_of
from streams.formats.tars import unzipped


class ShardStore(Store):
    """The rows of the shards at `paths` in turn.

    Args:
        paths: Tar files, plain or gzipped.
        names: A member that names the rows, in place of their keys.
        mode: How the images are decoded, or with `"mono"` the sounds.
    """

    takes_lists = True

    def __init__(
        self, paths: Sequence[Path], names: str | None = None, mode: str | None = None
    ) -> None:
        self.paths, self.title, self._names, self._mode = paths, title_of(paths), names, mode
        self._shards = indexes_of(paths)
        self._length = sum(shard.length for shard in self._shards)
        self._holders: dict[str, ShardIndex] = {}  # The first shard that has each extension.
        for shard in self._shards:
            for extension in shard.members:
                self._holders.setdefault(extension, shard)
        self._members_in_mode = self._in_mode() if mode else set()

    def save_indexes(self) -> None:
        """Write beside each shard what has been learned of it."""
        concurrently(ShardIndex.save, self._shards)

    def _in_mode(self) -> set[str]:
        """The extensions to which `mode` applies."""
        members = [Member(name) for name in self._holders]
        sounds, images = ([m for m in members if m.is_sound], [m for m in members if m.is_image])
        own = (sounds or images) if self._mode == "mono" else (images or sounds)
        in_mode(codec_of(own[0].suffix) if own else None, self._mode, self.title)
        return {member.extension for member in own}

    def splits(self, sources: SourceMap = ALL) -> dict[str, tuple[str, ...]]:
        paths = self._paths(sources)
        held = tuple(name for name, path in paths.items() if self._has(name, path))
        return {"train": held} if held else {}

    def dataset(self, split: str | Sequence[str], sources: SourceMap = ALL) -> Dataset:
        for name in set(split_list(split)) - {"train"}:
            raise unknown_name("split", name, ["train"], self.title)
        paths, columns = self._paths(sources), {}
        for name, path in paths.items():
            traits = sources.traits.get(name, {})
            is_mask = traits.get("kind") == "mask" or name in ("mask", "targets")
            over = paths.get("features", "features") if is_mask and name != "features" else None
            columns[name] = self._column(name, path, hidden=traits.get("hidden", False), over=over)
        if "features" in columns and "cls" not in self._holders:
            columns["features"].hint = self._hint(self._members(paths["features"]))
        keys = Names(self._length, lambda: [key for s in self._shards for key in s.keys()])  # noqa: SIM118
        dataset = ColumnDataset(columns, self.title, on_disk=True, names=keys)
        if self._names is None:
            return dataset
        return Named(dataset, self._column("names", self._names, hidden=False))

    def _hint(self, features: Sequence[Member]) -> str:
        """Where the labels may be, if there is no `cls`."""
        used = {member.extension for member in features}
        if others := [extension for extension in self._holders if extension not in used]:
            return (
                f" The rows have no member 'cls', but have {listed(others, 8)}. "
                f"{_note_on_dots(others)}A field within one is named like 'json/label'."
            )
        return (
            " Folders within a tar are never labels. If they are the classes, unpack it and open "
            "the folder."
        )

    def _paths(self, sources: SourceMap) -> dict[str, Any]:
        for name, path in sources.in_a_file().paths.items():
            if not isinstance(path, str):
                raise ValueError(
                    f"The members {listed(path)} of {self.title} cannot go side by side as "
                    f"{name!r}. Make each one a source of its own."
                )
        if sources.paths:
            return dict(sources.paths)
        return {name: name for name in ["features", *["targets"] * self._has("targets", "targets")]}

    def _members(self, path: str) -> list[Member]:
        """What `path` takes of a row. Several members stand in for each other."""
        if path == "features":
            members = [member for member in map(Member, self._holders) if member.role]
        else:
            members = [Member.at("cls" if path == "targets" else path)]
        return [
            replace(member, mode=self._mode)
            if member.extension in self._members_in_mode
            else member
            for member in members
            if member.extension in self._holders
        ]

    def _has(self, name: str, path: str) -> bool:
        members = self._members(path)
        if not members or not members[0].is_value:
            return bool(members)
        having = (shard for shard in self._shards if members[0].extension in shard.members)
        return any(
            shard.survey(members[0], labels=_is_held(name)).headers.kinds for shard in having
        )

    def _column(self, name: str, path: str, *, hidden: bool, over: str | None = None) -> Column:
        """The source `name`. Images are masks if they lie `over` another path."""
        members = self._members(path)
        if len({member.role for member in members}) > 1 or (path == "features" and not members):
            raise self._no_features(members)
        if not members:
            raise unknown_name(
                "member", "cls" if path == "targets" else path, self._holders, self.title
            )
        for member in members:
            member.codec(self._holders[member.extension].title)
        found = Gathered(self._shards, members, labels=_is_held(name))
        if not len(found.rows):
            raise self._no_values(members[0])
        if len(twice := found.rows[1:][np.diff(found.rows) == 0]):
            raise self._odd_row(found, twice[0], "has more than one member for", name)
        if over is not None and members[0].is_image:
            return self._masks(found, over)
        if len(found.rows) == self._length:
            return found.column()
        is_truth = hidden or name == "targets"
        if not is_truth and (name in ("features", "names") or not members[0].field):
            row = np.setdiff1d(np.arange(self._length), found.rows, assume_unique=True)[0]
            raise self._odd_row(found, row, f"has no {str(members[0])!r} for", name)
        return WithGaps(found.column(), found.rows, self._length, is_truth=is_truth)

    def _masks(self, found: Gathered, over: str) -> Column:
        files, images = found.column(), self._column("features", over, hidden=False)
        if not (isinstance(images, EncodedColumn) and images.codec.is_picture):
            raise ValueError(
                f"The {found.members[0].extension!r} members of {self.title} are masks, but the "
                "features are no images. Write the two alike: as images, or as 'npy'."
            )
        assert isinstance(files, EncodedColumn)
        labeled = np.isin(np.arange(self._length), found.rows)
        return masks_over(images, labeled, files)

    def _no_features(self, members: Sequence[Member]) -> ValueError:
        extensions = [str(member) for member in members] or list(self._holders)
        # Beside `png`, `mask.png` is less likely the image.
        first = min(extensions, key=lambda one: (one == "cls", "." in one), default="cls")
        example = {"features": first} | ({"targets": "cls"} if "cls" in self._holders else {})
        cause = (
            "Any of these could be the features"
            if members
            else "None is an image, a sound or an 'npy'"
        )
        return NeedsOption(
            f"The rows of {self.title} have the members {listed(extensions, 8)}. {cause}. "
            f"{_note_on_dots(extensions)}Say which one is, with ",
            Option("sources", example),
            ".",
        )

    def _no_values(self, member: Member) -> Exception:
        shard, fields = self._holders[member.extension], []
        if member.field:
            _, offsets, sizes = shard.members[member.extension]
            with unzipped(shard.file) as stream:
                stream.seek(offsets.item(0))
                fields = _fields(member.document(stream.read(sizes.item(0))), member.extension)
        if fields and str(member) not in fields:
            return unknown_name("field", str(member), fields, self.title)
        return ValueError(f"No row of {self.title} has a value in {str(member)!r}. Leave it out.")

    def _odd_row(self, found: Gathered, row: int, fault: str, name: str) -> ValueError:
        shard, row = found.locate(row)
        extensions = shard.extensions(row)
        return ValueError(
            f"The key {shard.keys()[row]!r} in {shard.title} {fault} {name!r}: its members are "
            f"{listed(extensions, 8)}. {_note_on_dots(extensions)}Write the shard again with one "
            "for each key, and without other files."
        )


def _note_on_dots(extensions: Sequence[str]) -> str:
    has_dots = any("." in extension.removesuffix(".gz") for extension in extensions)
    return "A key ends at the first dot of a file's name. " * has_dots


def _is_held(name: str) -> bool:
    """Labels and names are read as a whole, so the index keeps them."""
    return name in ("targets", "names")


def _fields(value: Any, path: str) -> list[str]:
    if not isinstance(value, dict):
        return [path]
    return [field for name in value for field in _fields(value[name], f"{path}/{name}")]
