"""Finding features, targets and splits in a file that doesn't declare them, by their names."""

import math
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace

import numpy as np

from streams.errors import NeedsOption, Option, listed, warn
from streams.formats.entries import (
    PATH,
    AmbiguousFileError,
    Entry,
    Found,
    Location,
    Locations,
    listing,
    sound,
    sparse_refusal,
)
from streams.formats.names import (
    CLASS_NAMES,
    COLUMN_NAMES,
    FEATURES,
    SPLITS,
    TARGETS,
    parse,
    sparse_parts,
)
from streams.spec import Array, texts

_MOST_CLASS_NAMES = 100_000


Blocks = Callable[[Entry], Iterable[Array]]


class Search:
    """The splits and sources that the names of a file's `entries` spell out.

    Args:
        where: Names the file in messages.
        entries: All that it holds.
        blocks: Reads an array. Only class names and targets are read.
        has_rows: Without it the file is one example, so that its arrays' lengths say nothing.
        features: The path of the features in one split, where their name is not a usual one.
        targets: Likewise.
        has_links: Whether the file could link to another, as one of HDF5 can.
    """

    def __init__(
        self,
        where: str,
        entries: Sequence[Entry],
        blocks: Blocks,
        *,
        has_rows: bool = True,
        features: str | None = None,
        targets: str | None = None,
        has_links: bool = False,
    ) -> None:
        self.has_links = has_links
        self.where, self.entries, self.blocks, self.has_rows = where, entries, blocks, has_rows
        named_features = frozenset([parse(features).word] if features else ())
        named_targets = frozenset([parse(targets).word] if targets else ())
        self.features = named_features or FEATURES - named_targets
        self.targets = named_targets or TARGETS - named_features
        # Another spelling of the labels must not reach the unlabeled side as a further source.
        self.never_inputs = (TARGETS | CLASS_NAMES | named_targets) - named_features
        self.names = {entry.path: parse(entry.path) for entry in entries}
        self._by_path = {entry.path: entry for entry in entries}
        self._is_unsplit = False
        self.splits: dict[str | None, list[Entry]] = defaultdict(list)
        sparse = sparse_parts({entry.path for entry in entries if len(entry.shape) == 1})
        for entry in self.entries:
            name = self.names[entry.path]
            if entry.path in sparse:
                if sparse[entry.path] != entry.path:
                    continue
                entry = replace(entry, problem=sparse_refusal(where, entry.path))
            if name.word in ("x", "y") and entry.is_scale:  # NetCDF's coordinates.
                continue
            # A single label is kept, to be refused: its file is probably one example.
            if entry.shape or entry.problem or name.word in self.targets or not has_rows:
                self.splits[name.split].append(entry)

    def found(self) -> Found:
        """Return the sources of each split."""
        usable = [entry for members in self.splits.values() for entry in members]
        words = self.features
        if not self._called(usable, self.features):
            # Under any name, the only array that could be the features is.
            others = self._other_arrays()
            words = frozenset(self.names[entry.path].word for entry in others)
            if grids := self._grids_beside(others):
                others, words = [*others, *grids], frozenset()
            if len(words) != 1:
                return self._without_features(others)
        marked = {
            split: self._sources(members, features)
            for split, members in self.splits.items()
            if (features := self._called(members, words))
        }
        for split, members in self.splits.items():
            links = [entry.problem for entry in members if entry.kind == "link"]
            if split and links and links[0]:  # It may have led to the split's whole group.
                marked.setdefault(split, {"features": links[0]})
        self._is_unsplit = list(marked) == [None]
        if len(marked) == 1 and words != self.features:  # A lone "TestArray" is no test split.
            marked = {None: marked.popitem()[1]}
        if None in marked:
            marked.setdefault("train", marked[None])
        found = {split: marked[split] for split in SPLITS if split in marked}
        self._attach_class_names(found)
        return found

    def warn_of_unused(self, found: Found) -> None:
        """Point out arrays that look like a split or like examples, and that `found` leaves out."""
        if self._is_unsplit:
            self._warn_of_unused_splits()
        self._warn_of_unused_examples(found)

    def _called(self, entries: Sequence[Entry], words: frozenset[str]) -> list[Entry]:
        return [entry for entry in entries if self.names[entry.path].word in words]

    def _aligned(self, entries: Sequence[Entry], others: Sequence[Entry]) -> list[Entry]:
        """Those of `entries` that have as many rows as one of `others`."""
        lengths = {length for other in others for length in _lengths(other)}
        return [entry for entry in entries if not self.has_rows or _lengths(entry) & lengths]

    def _other_arrays(self) -> list[Entry]:
        """The arrays that go with the targets, or all if there are none."""
        labeled = any(self._called(members, self.targets) for members in self.splits.values())
        others = []
        for members in self.splits.values():
            targets = self._called(members, self.targets)
            known = self._called(members, self.never_inputs)
            rest = _distinct([e for e in members if e not in known and not e.is_scale])
            others += self._aligned(rest, targets) if targets else [] if labeled else rest
        return others

    def _grids_beside(self, others: Sequence[Entry]) -> list[Entry]:
        """The arrays of several axes, where `others` are mere columns, such as identifiers."""
        if any(len(e.shape) != 1 or e.type_name.startswith("ragged") for e in others):
            return []
        grids = [entry for entry in self.entries if others and len(entry.shape) > 1]
        return [e for e in grids if self.names[e.path].word not in self.never_inputs]

    def _sources(self, members: Sequence[Entry], features: list[Entry]) -> Locations:
        targets = self._called(members, self.targets)
        fitting = self._aligned(features, targets) or features
        if all(len(entry.shape) == 1 for entry in fitting):
            # Beside a stack of grids, `x` and `y` are more likely its coordinates.
            fitting = [entry for entry in features if len(entry.shape) > 1 or entry in fitting]
        targets = self._narrowed(self._aligned(targets, features) or targets, "targets")
        features = self._narrowed(fitting, "features")
        sources: Locations = {}
        for role, candidates in (("features", features), ("targets", targets)):
            if len(candidates) == 1:
                sources[role] = candidates[0].problem or Location(candidates[0].path)
            elif candidates:
                cause = f"{listed(entry.path for entry in candidates)} could each be the {role}"
                sources[role] = self._unsettled(cause, max(features, key=_size).path, targets)
        taken = {entry.target for entry in features + targets}
        group = self.names[features[0].path].group
        beside = self._aligned(_distinct(members), features[:1])
        if features[0].matlab and len(targets) == 1 and self.has_rows:
            # Either end of the features may count the rows, and the labels tell which.
            counts = _lengths(features[0]) & _lengths(targets[0])
            beside = [entry for entry in beside if not counts or _lengths(entry) & counts]
        for entry in beside:
            name = self.names[entry.path]
            is_known = name.word in self.never_inputs or entry.target in taken
            if name.word in COLUMN_NAMES and entry.is_text:  # Of a table that happens to be square.
                is_known = is_known or entry.shape == features[0].shape[1:] or features[0].matlab
            is_beside = name.leaf and name.group == group
            if is_beside and not (is_known or entry.problem or entry.is_scale):
                sources.setdefault(name.leaf, Location(entry.path))
        return sources

    def _narrowed(self, candidates: list[Entry], role: str) -> list[Entry]:
        """Beside its synonyms, an array that has the very name of a source is that source."""
        if len({self.names[entry.path].group for entry in candidates}) == 1:
            candidates = self._called(candidates, frozenset([role])) or candidates
        return _distinct(candidates)

    def _without_features(self, others: list[Entry]) -> Found:
        """The targets of each split, which stay of use once the features are named."""
        members = self.splits.get("train") or self.splits.get(None) or []
        targets = self._called(members, self.targets)
        others = [entry for entry in others if entry in members and not entry.problem] or others
        example: str | list[str] = max(others, key=_size).path if others else "PATH"
        if len(others) > 1 and all(e.kind == "field" and len(e.shape) == 1 for e in others):
            example = [entry.path for entry in others if not entry.is_text] or example
        broken = [entry.problem for entry in self.entries if entry.kind == "link"]
        if others:
            cause = "none of its arrays has a usual name for features"
            error = self._unsettled(cause, example, targets)
        else:
            error = next(filter(None, broken), None) or NeedsOption(
                f"{self.where} has no array with a row for each example to be the "
                f"features. It holds {listing(self.entries)}.",
                " Name the array with ",
                Option("sources", {"features": PATH}),
                " or, if it is in another file, ",
                "link to it with h5py.ExternalLink." if self.has_links else "save them in one.",
            )
        found: Found = {"train": {"features": error}}
        for split in SPLITS:
            own = targets if split == "train" else self._called(self.splits[split], self.targets)
            if len(own) == 1:
                location = own[0].problem or Location(own[0].path)
                found[split] = {"features": error, "targets": location}
        return found

    def _unsettled(self, cause: str, features: str | list[str], targets: list[Entry]) -> Exception:
        call = {"features": features}
        if targets:
            group = parse(features).group if isinstance(features, str) else ()
            call["targets"] = max(targets, key=lambda e: self.names[e.path].group == group).path
        cause = f"{self.where} is ambiguous: {cause}. It holds {listing(self.entries)}."
        split = parse(features).split if isinstance(features, str) else None
        if split in (None, "train"):
            return AmbiguousFileError(cause, call)
        # Whatever `sources` names is trained on, and brings its likes in the other splits.
        likes = {role: self._likes(str(path)) for role, path in call.items()}
        if all(len(paths["train"]) == len(paths[split]) == 1 for paths in likes.values()):
            return AmbiguousFileError(cause, {role: likes[role]["train"][0] for role in call})
        return ValueError(
            f"{cause} Open that split on its own, as in open_dataset(path, {split!r}, "
            f"sources={call}), and pass it as {split}=."
        )

    def _likes(self, path: str) -> dict[str | None, list[str]]:
        """For each split, the paths that differ from `path` only in naming a split."""
        likes: dict[str | None, list[str]] = defaultdict(list)
        for other, name in self.names.items():
            if name.stem == self.names[path].stem:
                likes[name.split or "train"].append(other)
        return likes

    def _warn_of_unused_splits(self) -> None:
        marks = [
            path
            for path, name in self.names.items()
            if name.split or name.word in ("split", "splits", "partition")
        ]
        if marks:
            warn(
                f"All rows of {self.where} count as training rows, though "
                f"{listed(marks)} may mark a split. Pass the rows to Selection.from_rows, or name "
                "the arrays with sources= to accept that."
            )

    def _warn_of_unused_examples(self, found: Found) -> None:
        """Arrays such as `X_holdout` or `pool/images` are of no split that has a usual name."""
        splits = {split: sound(sources) for split, sources in found.items()}
        if splits != found or "features" not in splits.get("train", ()):
            return
        features = self._by_path[splits["train"]["features"].paths[0]]
        paths = [location.paths[0] for held in splits.values() for location in held.values()]
        used, row = {self._by_path[path].target for path in paths}, features.shape[1:]
        unused = [
            entry.path
            for entry in self.entries
            if row and entry.shape[1:] == row and entry.shape[0] > 1 and entry.target not in used
            if any(word in self.names[entry.path].word for word in FEATURES)
        ]
        if unused:
            warn(
                f"{listed(unused)} in {self.where} has rows like those of "
                f"{features.path!r}, and is not used. Open it with sources={{'features': PATH}}, "
                f"or name {features.path!r} that way to accept this."
            )

    def _attach_class_names(self, found: Found) -> None:
        """Use one list of class names, or each split's, where the targets must be places in it."""
        lists = [
            entry
            for entry in self._called(self.entries, CLASS_NAMES)
            if entry.is_text and entry.kind == "array" and len(entry.shape) == 1
        ]
        paths = {
            split: location.paths[0]
            for split, sources in found.items()
            if (location := sound(sources).get("targets"))
        }
        own = {self.names[entry.path].split or "train": entry for entry in lists}
        if len(lists) == 1:
            own = dict.fromkeys(paths, lists[0])
        elif len(own) < len(lists) or not paths.keys() <= own.keys():
            return
        if self.has_rows and all(
            (count := own[split].shape[0]) <= _MOST_CLASS_NAMES
            and holds_codes(self._by_path[path], self.blocks, count)
            for split, path in paths.items()
        ):
            used = {own[split].path: own[split] for split in paths}
            names = {
                path: texts(name for block in self.blocks(entry) for name in block)
                for path, entry in used.items()
            }
            if lists[1:] and any(len(set(each)) < len(each) for each in names.values()):
                return  # They spell out each row's class.
            for split, path in paths.items():
                found[split]["targets"] = Location(path, class_names=names[own[split].path])


def holds_codes(targets: Entry, blocks: Blocks, classes: int) -> bool:
    """Whether all of `targets` can be places in a list of so many `classes`. Reads them."""
    if targets.kind != "array" or targets.dtype is None or targets.dtype.kind not in "iufb":
        return False
    if targets.matlab:  # Its users count from 1, so that only a 0 shows labels to be places.
        values = np.concatenate(list(blocks(targets))) if 1 in targets.shape else np.empty(0)
        return bool((values == 0).any() and not (values >= classes).any())
    if not targets.shape or math.prod(targets.shape) != targets.shape[0]:
        return targets.shape[1:] == (classes,)
    try:
        return targets.shape[0] < 1 << 30 and not any(np.any(b >= classes) for b in blocks(targets))
    except OSError:  # Reading the source will name the damage.
        return False


def _lengths(entry: Entry) -> set[int]:
    """The numbers of rows that `entry` may have. MATLAB's users put them first or last."""
    if not entry.matlab:
        return set(entry.shape[:1])
    return {entry.shape[0], entry.shape[-1]} - {1}


def _size(entry: Entry) -> tuple[int, int]:
    """The values in a row, and then in all. The likeliest features have the most."""
    return math.prod(entry.shape[1:]), math.prod(entry.shape)


def _distinct(entries: Sequence[Entry]) -> list[Entry]:
    """`entries` without further links to the same array."""
    first: dict[object, Entry] = {}
    for entry in entries:
        first.setdefault(entry.target or entry.path, entry)
    return list(first.values())
