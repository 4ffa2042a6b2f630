"""`streams build`: a published dataset by name, or the user's own data."""

import argparse
import os
import re
import shlex
from pathlib import Path
from typing import Any

from streams import builders
from streams.cli.file_options import add_options, file_options, print_written, sources_of
from streams.errors import plainly
from streams.opening import open_store

_OWN_OPTIONS = ("target", "features", "drop", "keep", "table", "size")


def configure(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("name", nargs="?", metavar="NAME", help=f"one of {', '.join(builders.NAMES)}")
    add(
        "--from",
        dest="origin",
        action="extend",
        nargs="+",
        metavar="PATH",
        help="with NAME, the folder of its published files, in place of a download; without, your "
        "own files, folders or patterns",
    )
    add(
        "--output",
        metavar="FILE",
        help="the file to write, or a FOLDER/ for it (default with NAME: the data folder)",
    )
    add("--compress", action="store_true", help="store each row as one gzip chunk")
    add("--no-check", action="store_true", help="accept files that differ from the published ones")
    add("--dtype", metavar="TYPE", help="with NAME, float32 or float64 stores pixels in 0..1")
    add = parser.add_argument_group("for your own data").add_argument
    add("--target", metavar="COLUMN", help="the labels: a column, an array, or a second .npy file")
    add("--features", metavar="ARRAY", help="the array or column that holds the features")
    columns = {"--drop": "leave out a table's column", "--keep": "make a table's column a source"}
    for flag, purpose in columns.items():
        add(flag, metavar="COLUMN", action="append", nargs="+", help=f"{purpose}; repeatable")
    add(
        "--table",
        action="store_true",
        default=None,
        help="keep a CSV's empty cells, categories and dates, and need no labels",
    )
    add("--size", metavar="HxW", type=_size, help="scale and cut each image to this size")
    add_options(parser)


@plainly()
def run(arguments: argparse.Namespace) -> None:
    origins = arguments.origin or []
    # NAME may come last, where --from takes it for a second path.
    if arguments.name is None and origins[1:] and origins[-1] in builders.NAMES:
        arguments.name = origins.pop()
    path = _convert(arguments) if arguments.name is None else _build(arguments)
    with open_store(path) as store:
        print_written(path, {split: store.dataset(split) for split in store.splits()})


def _build(arguments: argparse.Namespace) -> Path:
    name = arguments.name
    if name not in builders.NAMES and os.path.exists(name):
        raise ValueError(
            f"{name} is a path, and not a dataset's name. To convert it, pass it as --from, "
            "with --output FILE."
        )
    for option, value in _own_options(arguments).items():
        if name not in builders.NAMES:
            raise ValueError(
                f"{name!r} belongs to no flag, and your own data takes no NAME. Leave it out, or "
                "quote it with the word before if they are one name."
            )
        flag = (
            f"--{'no-' * (value is False)}{option.replace('_', '-').replace('sources', 'source')}"
        )
        raise ValueError(f"{flag} is for your own data, and not for {name}. Leave it out.")
    return builders.build(
        name,
        folder=arguments.origin and arguments.origin[-1],
        output=arguments.output,
        compress=arguments.compress,
        check=not arguments.no_check,
        dtype=arguments.dtype,
    )


def _convert(arguments: argparse.Namespace) -> Path:
    if arguments.origin is None:
        raise ValueError(
            f"Name a dataset ({', '.join(builders.NAMES)}), or convert your own data with "
            "--from PATH --output FILE."
        )
    if arguments.output is None:
        raise ValueError(
            f"Say where to write {arguments.origin[0]}: pass --output FILE, such as data.hdf5. "
            "For a published dataset, give its name first."
        )
    if arguments.no_check:
        raise ValueError("--no-check is for published datasets. Leave it out.")
    if arguments.dtype is not None:
        raise ValueError(
            "--dtype is for published datasets. Leave it out, and scale your own pixels as they "
            "load, with transforms.Scale()."
        )
    options, origins = _own_options(arguments), arguments.origin
    for option in options.keys() & {"drop", "keep"}:
        options[option] = [_one_column(f"--{option}", words) for words in options[option]]
    given = origins if origins[1:] else origins[0]
    return builders.convert(given, arguments.output, compress=arguments.compress, **options)


def _own_options(arguments: argparse.Namespace) -> dict[str, Any]:
    """Those of the options for the user's own data that were given."""
    options = {option: getattr(arguments, option) for option in _OWN_OPTIONS}
    options |= {"sources": sources_of(arguments).option, **file_options(arguments)}
    return {option: value for option, value in options.items() if value is not None}


def _one_column(flag: str, words: list[str]) -> str:
    if len(words) > 1:
        flags = shlex.join(part for word in words for part in (flag, word))
        raise ValueError(
            f"{flag} takes one column. Pass {flags} for several, or "
            f"{flag} {shlex.quote(' '.join(words))} for a name with spaces."
        )
    return words[0]


def _size(text: str) -> tuple[int, int]:
    match = re.fullmatch(r"(\d+)(?:\s*[xX,]\s*(\d+))?", text.strip())
    if match is None:
        raise argparse.ArgumentTypeError(f"{text!r} is not a size. Pass one like 224x224.")
    return int(match[1]), int(match[2] or match[1])
