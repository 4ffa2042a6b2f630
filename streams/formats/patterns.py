"""Globs and patterns such as `part-{000..099}.tar`, which stand for a list of files."""

import glob
import os
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from streams.errors import listed, many, scheme_in
from streams.files import PathLike
from streams.formats.remote import Address, concurrently, is_address, shown

MOST_PATHS = 1_000_000

_WILD = re.compile(r"[*?]|\[.+\]")


def expanded(given: PathLike) -> list[Path]:
    """Return the paths that `given` stands for. An existing path stands for itself.

    Braces keep their order, and each name that they spell must exist. A glob's matches are sorted.
    """
    if is_address(given):
        raise ValueError(
            f"{shown(given)} is on a server, and this needs a path. To copy its rows into a local "
            "file, use `streams repack`."
        )
    pattern = os.path.expanduser(given)
    if (scheme := scheme_in(pattern)) and not os.path.lexists(pattern):
        raise FileNotFoundError(
            f"This path has {scheme}:/ in it, which is what Path makes of {scheme}://. Pass an "
            "address as a str, with both slashes."
        )
    if os.path.lexists(pattern) or not (_WILD.search(pattern) or "{" in pattern):
        return [Path(pattern)]
    names = _spelled(pattern, pattern)
    found = {name: _matches(name) for name in names}
    if absent := [name for name in names if not found[name]]:
        which = f"{many(len(absent), 'name')} of {pattern}: {listed(absent, 3)}"
        raise FileNotFoundError(
            f"No file matches {which if names[1:] else pattern}. Check the pattern"
            + ("." if os.path.isabs(pattern) else f", which is looked for in {os.getcwd()}.")
        )
    return [Path(path) for path in dict.fromkeys(path for name in names for path in found[name])]


def addresses(text: str, options: Mapping[str, Any] | None, services: dict[Any, Any]) -> list[Path]:
    """Like `expanded`, for objects. A glob lists its folder, and any other name is asked for."""
    pattern = Address.of(text, options, services)
    if "{" not in pattern.key and not _WILD.search(pattern.key):
        if not (len(pattern.listing.keys) if text.rstrip().endswith("/") else pattern.exists()):
            raise pattern.service.missing(pattern.key)
        return [pattern]
    names = [Address(pattern.service, key) for key in _spelled(pattern.key, pattern)]
    if pattern.service.has(pattern.key):  # As a path that exists, it is no pattern.
        return [pattern]
    found = concurrently(_objects, names)
    if absent := [str(name) for name, own in zip(names, found, strict=True) if not own]:
        which = f"{many(len(absent), 'name')} of {pattern}: {listed(absent, 3)}"
        raise FileNotFoundError(
            f"No object matches {which if names[1:] else pattern}. Check the pattern."
        )
    return list(dict.fromkeys(address for own in found for address in own))


def _objects(name: Address) -> list[Address]:
    if not (wild := _WILD.search(name.key)):
        is_web = name.service.root.startswith("http")  # Few of those servers list a folder.
        return [name] if (name.is_file() if is_web else name.exists()) else []
    folder = name.key[: name.key.rfind("/", 0, wild.start()) + 1]
    found = Address(name.service, folder.rstrip("/")).glob(name.key[len(folder) :])
    return [address for address in found if address.name != "_SUCCESS"]


def _spelled(pattern: str, title: object) -> list[str]:
    import bracex

    try:
        return list(bracex.expand(pattern, keep_escapes=True, limit=MOST_PATHS))
    except bracex.ExpansionLimitException:
        raise ValueError(
            f"{title} spells more than {MOST_PATHS:,} names. Check the range in its braces."
        ) from None


def _matches(name: str) -> list[str]:
    if os.path.lexists(name):
        return [name]
    folder = next(filter(os.path.isdir, Path(name).parents), Path())  # Perhaps `run[1]`.
    found = glob.glob(
        str(glob.escape(str(folder)) / Path(name).relative_to(folder)), recursive=True
    )
    # Spark leaves `_SUCCESS` beside its parts.
    return sorted(path for path in found if Path(path).name != "_SUCCESS")
