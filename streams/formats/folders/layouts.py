"""What the folders above a file say of it: its split, and its class or that it has none.

A name is judged among its neighbours: `train` is a split beside `test`, and a class beside `bus`.
"""

import itertools
import re
from collections import Counter
from collections.abc import Callable, Collection, Mapping
from pathlib import Path
from typing import NamedTuple

from streams.errors import listed, warn
from streams.formats.folders.files import Folder
from streams.formats.names import FEATURES, SPLITS, parse, usual_split

_LABELED = re.compile(r"(un[ _-]?|non[ _-]?)?labell?ed", re.IGNORECASE)
FILLERS = {*FEATURES, "", "set", "dataset", "split", "dir", "folder"}


class Contents(NamedTuple):
    """A kind of file that folders hold.

    Attributes:
        noun: What messages call one.
        verb: How messages say to pass a folder.
        plain: The names of folders that are no classes, if all beside them are such too.
        check: Refuses a folder, given the files directly in each of its own.
        warn: Takes each doubt about the classes.
    """

    noun: str
    verb: str
    plain: str = ""
    check: Callable[[Path, Mapping[str, Collection[str]]], None] | None = None
    warn: Callable[[str], None] = warn


class Part(NamedTuple):
    """What a folder's files are. `labeled` is `None` unless a folder's name says which."""

    split: str | None = None
    labeled: bool | None = None
    label: str | None = None


class _Name(NamedTuple):
    """A folder's name taken apart: `seg_train` is the split "train" and the rest "seg"."""

    split: str | None
    labeled: bool | None
    rest: str

    @classmethod
    def of(cls, name: str) -> "_Name":
        mark = _LABELED.search(name)
        parsed = parse(re.sub(r"\d+", "_", _LABELED.sub("_", name)))
        rest = "_".join(word for word in words_of(parsed.leaf) if word not in FILLERS)
        return cls(parsed.split, None if mark is None else not mark[1], rest)


def tree_of(
    files: Mapping[Folder, Collection[str]],
) -> dict[Folder, dict[str, Collection[str]]]:
    """From the top down, each folder's own folders, with the `files` directly in each."""
    tree: dict[Folder, dict[str, Collection[str]]] = {}
    for folder in sorted(files):
        for depth, name in enumerate(folder):
            tree.setdefault(folder[:depth], {})[name] = files.get(folder[: depth + 1], ())
    return tree


def splits_named(names: Collection[str]) -> dict[str, str]:
    """The split that each of some folders' `names` gives, where none of them can be a class."""
    found = {folder: name for folder in names if (name := _Name.of(folder)).split}
    pairs = {(name.rest, name.split) for name in found.values()}
    rests = Counter(rest for rest, _ in pairs)
    return {
        f: str(name.split) for f, name in found.items() if not name.rest or rests[name.rest] > 1
    }


def lay_out(
    root: Path, files: Mapping[Folder, Collection[str]], kind: Contents
) -> dict[Folder, Part]:
    """Give each folder its part, from the `files` directly in each."""
    tree = tree_of(files)
    parts: dict[Folder, Part] = {(): Part()}
    for above, held in tree.items():
        where = root.joinpath(*above)
        if kind.check:
            kind.check(where, held)
        inner = _parts(where, parts[above], held, kind.plain)
        parts.update({(*above, name): part for name, part in inner.items()})
    for above, names in tree.items():
        outer = parts[above[:-1]]
        if outer.label and not outer.split and parts[above].split and len(names) > 1:
            kind.warn(
                f"The {kind.noun}s in {root.joinpath(*above)} have the class {outer.label!r}. If "
                f"the classes are {listed(names, 3)}, {kind.verb} the folder that holds the splits."
            )
            break
    return parts


def _parts(
    where: Path, outer: Part, held: Mapping[str, Collection[str]], plain: str
) -> dict[str, Part]:
    """The part of each folder in `where`, given the files that each has `held` directly."""
    names = {folder: _Name.of(folder) for folder in held}
    splits = _splits(where, outer, names, held)
    others = [f for f, name in names.items() if f not in splits and name.labeled is None]
    are_classes = not (plain and all(re.fullmatch(plain, f, re.IGNORECASE) for f in others))
    parts = {}
    for folder, name in names.items():
        part = outer._replace(split=name.split) if folder in splits else outer
        is_marked = name.labeled is False or (name.labeled and (folder in splits or not name.rest))
        if is_marked or (name.labeled and _has_unlabeled_twin(name, names.values())):
            part = part._replace(labeled=name.labeled, label=part.label if name.labeled else None)
        elif folder not in splits and part.labeled is not False and are_classes:
            part = part._replace(label=part.label or folder)
        parts[folder] = part
    return parts


def _has_unlabeled_twin(name: _Name, names: Collection[_Name]) -> bool:
    return any(other.labeled is False and other.rest == name.rest for other in names)


def _splits(
    where: Path, outer: Part, names: Mapping[str, _Name], held: Mapping[str, Collection[str]]
) -> list[str]:
    """Those of the folders in `where` that are splits, and not classes that sound like one."""
    found = {folder: name for folder, name in names.items() if name.split}
    others = [f for f, name in names.items() if not name.split and name.labeled is None]
    pairs = list(itertools.combinations(found, 2))
    differing = [(found[a], found[b]) for a, b in pairs if found[a].split != found[b].split]
    is_sure = any(first.rest == second.rest for first, second in differing)
    is_plain = {f: not name.rest for f, name in found.items()}
    if outer.split and not outer.label:  # Here are the classes, unless an archive doubled a folder.
        is_doubled = not others and {name.split for name in found.values()} == {outer.split}
        if is_doubled and len(found) == 1 and (any(is_plain.values()) or where.name in found):
            return list(found)
        if others or not is_sure:
            return []
    if others:
        is_top = outer == Part()
        if is_sure or any(is_top and is_plain[f] and not held[f] for f in found):
            raise ValueError(
                f"{where} has both the splits {listed(found)} and the folders {listed(others)}. "
                "Keep only train, valid, test and unlabeled there, with the classes inside them."
            )
        return []
    hold_classes = all(is_plain[f] or not (held[f] or outer.label) for f in found)
    if not (is_sure or hold_classes or (differing and any(is_plain.values()))):
        return []
    for a, b in pairs:
        if found[a][:2] == found[b][:2] and not all(usual_split(f) in SPLITS for f in (a, b)):
            raise ValueError(
                f"In {where}, both {a!r} and {b!r} could be the split {found[a].split!r}. Keep one "
                "folder for each split, with the classes inside it, or pass the two as a list."
            )
    if outer.split not in (None, "train") and any(n.split != outer.split for n in found.values()):
        raise ValueError(
            f"{where} is in the split {outer.split!r}, but holds the splits {listed(found)}. "
            "Rename one or the other."
        )
    return list(found)


def words_of(name: str) -> list[str]:
    """The words in a folder's name, in lower case."""
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z])", " ", name)
    return re.findall(r"[^\W\d_]+", spaced.lower())
