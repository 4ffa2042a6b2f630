"""Globs and patterns such as `part-{000..099}.tar`, which stand for a list of files."""

import glob
import os
import re
from pathlib import Path

from streams.errors import listed, many
from streams.files import PathLike

MOST_PATHS = 1_000_000

_WILD = re.compile(r"[*?]|\[.+\]")


def expanded(given: PathLike) -> list[Path]:
    """Return the paths that `given` stands for. An existing path stands for itself.

    Braces keep their order, and each name that they spell must exist. A glob's matches are sorted.
    """
    pattern = os.path.expanduser(given)
    if os.path.lexists(pattern) or not (_WILD.search(pattern) or "{" in pattern):
        return [Path(pattern)]
    import bracex

    try:
        names = bracex.expand(pattern, keep_escapes=True, limit=MOST_PATHS)
    except bracex.ExpansionLimitException:
        raise ValueError(
            f"{pattern} spells more than {MOST_PATHS:,} names. Check the range in its braces."
        ) from None
    found = {name: _matches(name) for name in names}
    if absent := [name for name in names if not found[name]]:
        which = f"{many(len(absent), 'name')} of {pattern}: {listed(absent, 3)}"
        raise FileNotFoundError(
            f"No file matches {which if names[1:] else pattern}. Check the pattern"
            + ("." if os.path.isabs(pattern) else f", which is looked for in {os.getcwd()}.")
        )
    return [Path(path) for path in dict.fromkeys(path for name in names for path in found[name])]


def _matches(name: str) -> list[str]:
    if os.path.lexists(name):
        return [name]
    folder = next(filter(os.path.isdir, Path(name).parents), Path())  # Perhaps `run[1]`.
    found = glob.glob(
        str(glob.escape(str(folder)) / Path(name).relative_to(folder)), recursive=True
    )
    # Spark leaves `_SUCCESS` beside its parts.
    return sorted(path for path in found if Path(path).name != "_SUCCESS")
