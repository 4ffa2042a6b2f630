"""`streams build`: a published dataset by name, or the user's own data."""

import argparse
import os
import re
import shlex
from pathlib import Path

from streams import builders
from streams.cli.file_options import print_written
from streams.errors import plainly
from streams.opening import open_store

_OWN_OPTIONS = ("target", "features", "drop", "decimal", "header", "encoding", "size")


def configure(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("name", nargs="?", metavar="NAME", help=f"one of {', '.join(builders.NAMES)}")
    add(
        "--from",
        dest="origin",
        metavar="PATH",
        help="with NAME, the folder of its published files, in place of a download; without, your "
        "own .npz, .npy or CSV file, or folder of images",
    )
    add(
        "--output",
        metavar="FILE",
        help="the file to write, or a FOLDER/ for it (default with NAME: the data folder)",
    )
    add("--compress", action="store_true", help="store each row as one gzip chunk")
    add("--no-check", action="store_true", help="accept files that differ from the published ones")
    add = parser.add_argument_group("for your own data").add_argument
    add("--target", metavar="COLUMN", help="the labels: a column, an array, or a second .npy file")
    add("--features", metavar="ARRAY", help="the array of a .npz that holds the features")
    add(
        "--drop",
        metavar="COLUMN",
        action="append",
        nargs="+",
        help="leave out a CSV's column; repeatable",
    )
    add(
        "--header",
        action=argparse.BooleanOptionalAction,
        help="whether a CSV has a header; without one, --target and --drop count columns from 0",
    )
    add("--encoding", metavar="NAME", help="a CSV's encoding, such as cp1251")
    add("--decimal", metavar="MARK", help="a CSV's decimal mark, . or , where it is unclear")
    add("--size", metavar="HxW", type=_size, help="scale and cut each image to this size")


@plainly()
def run(arguments: argparse.Namespace) -> None:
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
    for option in _OWN_OPTIONS:
        if (value := getattr(arguments, option)) is None:
            continue
        if name not in builders.NAMES:
            raise ValueError(
                f"{name!r} belongs to no flag, and your own data takes no NAME. Leave it out, or "
                "quote it with the word before if they are one name."
            )
        flag = f"--{'no-' * (value is False)}{option}"
        raise ValueError(f"{flag} is for your own data, and not for {name}. Leave it out.")
    return builders.build(
        name,
        folder=arguments.origin,
        output=arguments.output,
        compress=arguments.compress,
        check=not arguments.no_check,
    )


def _convert(arguments: argparse.Namespace) -> Path:
    if arguments.origin is None:
        raise ValueError(
            f"Name a dataset ({', '.join(builders.NAMES)}), or convert your own data with "
            "--from PATH --output FILE."
        )
    if arguments.output is None:
        raise ValueError(
            f"Say where to write {arguments.origin}: pass --output FILE, such as data.hdf5. "
            "For a published dataset, give its name first."
        )
    if arguments.no_check:
        raise ValueError("--no-check is for published datasets. Leave it out.")
    options = {option: getattr(arguments, option) for option in _OWN_OPTIONS}
    options["drop"] = [_one_column(words) for words in arguments.drop or ()]
    return builders.convert(
        arguments.origin, arguments.output, compress=arguments.compress, **options
    )


def _one_column(words: list[str]) -> str:
    if len(words) > 1:
        flags = shlex.join(part for word in words for part in ("--drop", word))
        raise ValueError(
            f"--drop takes one column. Pass {flags} for several, or "
            f"--drop {shlex.quote(' '.join(words))} for a name with spaces."
        )
    return words[0]


def _size(text: str) -> tuple[int, int]:
    match = re.fullmatch(r"(\d+)(?:\s*[xX,]\s*(\d+))?", text.strip())
    if match is None:
        raise argparse.ArgumentTypeError(f"{text!r} is not a size. Pass one like 224x224.")
    return int(match[1]), int(match[2] or match[1])
