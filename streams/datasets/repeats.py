"""Telling apart names that stand more than once: genes in a file, and barcodes in several."""

import os
from collections import Counter
from collections.abc import Sequence
from functools import partial
from itertools import takewhile
from pathlib import Path

from streams.datasets.base import Dataset
from streams.datasets.names import Names


def made_unique(names: Sequence[str]) -> tuple[str, ...]:
    """Number the repeats in `names` as AnnData's `var_names_make_unique` does: a, a-1, a-2."""
    taken, counts, unique = set(names), Counter[str](), dict[str, None]()
    if len(taken) == len(names):
        return tuple(names)
    for name in names:
        new = name
        while name in unique and new in taken:
            counts[name] += 1
            new = f"{name}-{counts[name]}"
        taken.add(new)
        unique[new] = None
    return tuple(unique)


def told_apart(parts: Sequence[Dataset], files: Sequence[Path | None]) -> Names | None:
    """The names of the rows of `parts` in turn, if all have some. Reads none.

    If a name stands in two parts, all get their part's file in front, as in `day1.h5ad/AACG-1`,
    without the folders that the `files` share. Unless each has its own, they get their number,
    as in `[0]/AACG-1`.
    """
    named = [part.names for part in parts if part.names is not None]
    if len(named) < len(parts):
        return None
    # The address of an object only passes for a path, and is whole already.
    paths = [Path(os.path.abspath(f)) if isinstance(f, os.PathLike) else f for f in files if f]
    return Names(sum(map(len, named)), partial(_told_apart, named, paths))


def _told_apart(parts: Sequence[Sequence[str]], paths: Sequence[Path]) -> list[str]:
    names = [name for part in parts for name in part]
    if len(set(names)) == sum(len(set(part)) for part in parts):
        return names
    levels = zip(*(path.parent.parts for path in paths), strict=False)
    shared = len(list(takewhile(lambda folders: len(set(folders)) == 1, levels)))
    fronts = ["/".join(path.parts[shared:]) for path in paths]
    if len(set(fronts)) < len(parts):
        fronts = [f"[{number}]" for number in range(len(parts))]
    return [f"{front}/{name}" for front, part in zip(fronts, parts, strict=True) for name in part]
