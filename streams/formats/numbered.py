"""Arrays whose names differ only in a number. They may be the parts of one, or anything else.

`X_part0` and `X_part1` say that they are parts, and together are the array `X`. Of `X_0` and `X_1`
only the user knows, who can name them as one with the pattern `X_*`.
"""

import re
from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from dataclasses import replace
from itertools import pairwise

from streams.datasets import Column, ColumnDataset
from streams.datasets.alignment import end_to_end
from streams.datasets.sparse import sparse_rows
from streams.errors import listed
from streams.formats.entries import AmbiguousFileError, Entry, listing
from streams.formats.names import FEATURES, TARGETS, parse

_PART = re.compile(
    r"[-_.]?(?<![a-z])(?:(?:part|shard|chunk|batch|block)[-_.]?\d+(?:-of-\d+)?|\d+-of-\d+)[-_.]?",
    re.IGNORECASE,
)
_NUMBER = re.compile(r"(\d+)")


class Numbered:
    """The `listed` arrays of the folder `where`, with one entry in place of the parts of each."""

    def __init__(self, where: str, listed: Sequence[Entry]) -> None:
        self.where, self._single = where, {entry.path: entry for entry in listed}
        self._parts: dict[str, list[Entry]] = defaultdict(list)
        for entry in listed:
            if _PART.search(entry.path):
                steps = (_PART.sub("_", step).strip("_") for step in entry.path.split("/"))
                name = "/".join(filter(None, steps))
                self._parts[name if parse(name).leaf else f"{name}/data".strip("/")].append(entry)
        for name in self._parts.keys() & self._single.keys():  # The whole lies beside its parts.
            del self._parts[name]
        parts = {entry.path for own in self._parts.values() for entry in own}
        self.entries = [entry for entry in listed if entry.path not in parts]
        self.entries += [self._joined(name) for name in self._parts]

    def entry(self, path: str) -> Entry | None:
        """Return one part by its own path, or all that match a pattern as one array."""
        if "*" not in path:
            return self._single.get(path)
        if path not in self._parts:
            split, matches = parse(path).split or "train", _matcher(path)
            own = [entry for entry in self._single.values() if matches(entry.path)]
            # `X_*` must not take in `X_test_0`.
            self._parts[path] = [e for e in own if (parse(e.path).split or "train") == split]
        return self._joined(path) if self._parts[path] else None

    def patterns(self) -> dict[str, int]:
        """Count the `entries` whose names differ only in numbers, under the pattern for them."""
        return Counter(_NUMBER.sub("*", e.path) for e in self.entries if _NUMBER.search(e.path))

    def column(self, entry: Entry, column_of: Callable[[Entry], Column]) -> Column:
        """Return the rows of `entry`, given what reads a single array."""
        if not (parts := self._parts.get(entry.path)):
            return column_of(entry)
        titles = [f"{part.path!r} in {self.where}" for part in parts]
        rows = end_to_end([ColumnDataset({entry.path: column_of(p)}) for p in parts], None, titles)
        column = rows.stored_column(entry.path)
        return sparse_rows(column) or column

    def check_pairs(self, paths: Sequence[str]) -> None:
        """Refuse arrays whose parts don't go together, although their rows may add up alike."""
        each = [[(_mark(path, e), e) for e in self._parts.get(path, ())] for path in paths]
        for firsts, seconds in pairwise(filter(None, each)):
            for (mark, one), (own, other) in zip(firsts, seconds, strict=False):
                if mark != own or one.shape[0] != other.shape[0]:
                    raise ValueError(
                        f"In {self.where}, {one} would go with {other}. Give each part its like, "
                        "with the same number and the same rows."
                    )

    def doubt(self) -> Exception | None:
        """The refusal, if no array is called features and some differ only in their numbers."""
        if any(parse(entry.path).word in FEATURES for entry in self.entries if _is_lone(entry)):
            return None
        patterns = [pattern for pattern, count in self.patterns().items() if count > 1]
        patterns.sort(key=lambda pattern: parse(pattern).split not in (None, "train"))
        if not patterns:
            return None
        labels = [p for p in patterns if parse(p.replace("*", "").strip("/_-.")).word in TARGETS]
        features = next((pattern for pattern in patterns if pattern not in labels), "PATH")
        return AmbiguousFileError(
            f"{self.where} is ambiguous: its numbered files may be parts whose rows follow each "
            "other, which a pattern with * names as one array. If each is one example, list them "
            f"in an index instead. It holds {listing(self.entries)}.",
            {"features": features} | ({"targets": labels[0]} if labels else {}),
        )

    def _joined(self, path: str) -> Entry:
        parts = self._parts[path]
        parts.sort(key=lambda part: _in_order(part.path))
        problem = next((part.problem for part in parts if part.problem), None)
        if empty := [part.path for part in parts if not part.shape or not part.shape[0]]:
            problem = problem or ValueError(
                f"{listed(empty)} in {self.where} is empty: it has no rows. Write it again, or "
                "leave it out."
            )
        count = re.search(r"\d-of-(\d+)", parts[0].path)
        if count and int(count[1]) != len(parts) and "*" not in path:
            problem = problem or ValueError(
                f"{self.where} has {len(parts):,} of the {int(count[1]):,} parts like "
                f"{parts[0].path!r}. Copy the rest, or name these with a pattern in sources=."
            )
        rows = sum(part.shape[0] for part in parts if part.shape)
        shape = (rows, *parts[0].shape[1:])
        return replace(parts[0], path=path, target=path, shape=shape, problem=problem)


def _is_lone(entry: Entry) -> bool:
    """Whether it doesn't lie in a numbered folder, as `fold0/X` does."""
    return not any(step[-1:].isdigit() for step in entry.path.split("/")[:-1])


def _in_order(path: str) -> list[str | int]:
    return [int(piece) if n % 2 else piece for n, piece in enumerate(_NUMBER.split(path))]


def _matcher(pattern: str) -> Callable[[str], re.Match[str] | None]:
    return re.compile("([^/]*)".join(map(re.escape, pattern.split("*")))).fullmatch


def _mark(whole: str, part: Entry) -> list[int] | str:
    """What tells `part` from the other parts of `whole`: its numbers, or else its words."""
    match = _matcher(whole)(part.path)
    words = " ".join(match.groups() if match else _PART.findall(part.path))
    return list(map(int, _NUMBER.findall(words))) or words
