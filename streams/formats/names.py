"""What the name of an array says: its split, and whether it holds features or targets."""

import re
from collections.abc import Collection
from functools import lru_cache
from typing import NamedTuple

FEATURES = frozenset(
    ["features", "feature", "x", "data", "images", "image", "imgs", "img", "inputs", "input"]
)
TARGETS = frozenset(["targets", "target", "y", "labels", "label"])
CLASS_NAMES = frozenset(
    ["classes", "class_names", "classnames", "label_names", "target_names", "list_classes"]
)
COLUMN_NAMES = frozenset(
    ["columns", "genes"]
    + [
        f"{what}{gap}names"
        for what in ("feature", "column", "col", "var", "variable", "gene")
        for gap in ("_", "")
    ]
)
ROW_NAMES = frozenset(["file_names", "filenames", "row_names", "rownames"])

SPLITS = ("train", "valid", "test", "unlabeled")

_SPELLINGS = {
    **dict.fromkeys(["train", "training", "trn"], "train"),
    **dict.fromkeys(["valid", "val", "validation", "dev"], "valid"),
    **dict.fromkeys(["test", "testing", "tst"], "test"),
    **dict.fromkeys(["unlabeled", "unlabelled"], "unlabeled"),
}
# The values and their places: as SciPy and Cell Ranger, MATLAB, and R name them.
_SPARSE_LAYOUTS = (
    ("data", "indptr", "indices"),
    ("values", "indptr", "indices"),
    ("data", "row", "col"),
    ("data", "jc", "ir"),
    ("x", "p", "i"),
)
_ROLE, _SPLIT = "|".join(sorted(FEATURES | TARGETS)), "|".join(_SPELLINGS)
_RUN_TOGETHER = re.compile(f"({_SPLIT})(?:set)?({_ROLE})?|({_ROLE})({_SPLIT})")
_LABELED = re.compile(rf"(?:labell?ed[\s_.-]?)?({_ROLE})(?:[\s_.-]?labell?ed)?", re.IGNORECASE)
_WORD_BREAK = re.compile(r"[\s_.-]+|(?<=[a-z0-9])(?=[A-Z])")


class Parsed(NamedTuple):
    """A path taken apart: `scans/train_set_X` is the split "train", ("scans",) and "X"."""

    split: str | None
    group: tuple[str, ...]
    leaf: str

    @property
    def word(self) -> str:
        """The leaf, as the sets of usual names spell it."""
        return self.leaf.lower()

    @property
    def stem(self) -> tuple[str, ...]:
        """What the same source has in common in every split."""
        return (*(part.lower() for part in self.group), self.word)


def usual_split(name: str) -> str:
    """Return "train", "valid", "test" or "unlabeled" for any spelling of one, else `name`."""
    return _SPELLINGS.get(name.lower(), name)


@lru_cache(1024)
def parse(path: str) -> Parsed:
    """Take `path` apart. Of several words for a split, the last one counts."""
    split, kept = None, []
    for part in path.strip("/").split("/"):
        words = [word for piece in _WORD_BREAK.split(part) for word in _words(piece)]
        named = [_SPELLINGS[word.lower()] for word in words if word.lower() in _SPELLINGS]
        if named:
            split = named[-1]
            part = "_".join(word for word in words if word.lower() not in (*_SPELLINGS, "set"))
        if part:
            kept.append(part)
    leaf = kept[-1] if kept else ""
    if match := _LABELED.fullmatch(leaf):  # It names no split: `X_test_labeled` is for testing.
        leaf = match[1]
    return Parsed(split, tuple(kept[:-1]), leaf)


def sparse_parts(paths: Collection[str]) -> dict[str, str]:
    """Map those of `paths` that are the parts of a sparse matrix to the path of its values."""
    parts: dict[str, str] = {}
    for path in paths:
        for values, *places in _SPARSE_LAYOUTS:
            if not path.endswith(places[0]):
                continue
            prefix = path.removesuffix(places[0])
            if prefix[-1:] in "/_." and all(prefix + part in paths for part in (values, *places)):
                parts |= {prefix + part: prefix + values for part in (values, *places)}
    return parts


def _words(piece: str) -> list[str]:
    match = _RUN_TOGETHER.fullmatch(piece.lower())
    return [word for word in (match.groups() if match else [piece]) if word]
