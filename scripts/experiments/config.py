"""A small TOML file that stands in for command-line options."""

import argparse
import re
import sys
from collections.abc import Mapping
from pathlib import Path

from streams.errors import unknown_name
from streams.formats.text import read_text

if sys.version_info >= (3, 11):
    import tomllib
else:
    import tomli as tomllib

LARGEST_BYTES = 100_000


def read_flags(path: Path, parser: argparse.ArgumentParser, names: Mapping[str, str]) -> list[str]:
    """Return the arguments of `parser` that the file at `path` spells out.

    Args:
        path: Lines such as `epochs = 50` and `labeled = [20, 100]`.
        parser: It checks each value, and must have `exit_on_error=False`.
        names: The option that each allowed key stands for, both written with underscores.
    """
    flags: list[str] = []
    keys: dict[str, str] = {}
    for key, value in _read(path).items():
        name = names.get(key.strip().lower().replace("-", "_"))
        if name is None:
            raise unknown_name("setting", key, dict.fromkeys(names.values()), str(path))
        if keys.setdefault(name, key) != key:
            raise ValueError(f"{path} sets both {keys[name]} and {key}. Keep one of them.")
        flag = "--" + name.replace("_", "-")
        values = value if isinstance(value, list) else [value]
        if (
            not values
            or "" in values
            or not all(type(item) in (str, int, float) for item in values)
        ):
            raise ValueError(f"{path} has {key} = {value!r}. Give a number, text, or a list.")
        words = [f"{flag}={values[0]}"] if len(values) == 1 else [flag, *map(str, values)]
        try:
            _, unused = parser.parse_known_args(words)
        except argparse.ArgumentError as error:
            raise ValueError(f"{path} has {key} = {value!r}: {error.message}.") from None
        if unused:
            raise ValueError(f"{path} has {key} = {value!r}, but it takes one value.")
        flags += words
    if not flags:
        raise ValueError(f"{path} sets nothing. Write lines such as labeled = [20, 100].")
    return flags


def _read(path: Path) -> dict[str, object]:
    if path.expanduser().stat().st_size > LARGEST_BYTES:
        raise ValueError(f"{path} has over {LARGEST_BYTES:,} bytes. Pass a small TOML file.")
    lines = read_text(path, "a config file").splitlines()
    try:
        return tomllib.loads("\n".join(lines))
    except tomllib.TOMLDecodeError as error:
        # Quoting the line shows characters that an editor hides.
        place = re.search(r"at line (\d+)", str(error))
        line = f" in {lines[int(place[1]) - 1][:80]!r}" if place else ""
        raise ValueError(
            f"{path} is not valid TOML: {error}{line}. "
            'Write lines such as labeled = [20, 100] and dataset = "digits", with plain quotes.'
        ) from None
