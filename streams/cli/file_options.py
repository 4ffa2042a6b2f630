"""The options with which commands read files."""

import argparse
import os
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from streams.datasets import Dataset
from streams.errors import listed, printable
from streams.formats.patterns import addresses, expanded
from streams.formats.remote import is_address, shown
from streams.formats.sources import SourceMap
from streams.formats.store import Store
from streams.opening import file_named, open_store

_OPTIONS: tuple[str, ...] = ("one_row_per_file", "row_axis", "join", "names", "index")
_OPTIONS += ("decimal", "header", "encoding", "separator", "missing", "mode")


def add_files(parser: argparse.ArgumentParser, metavar: str = "FILE") -> None:
    """Add the files to read, and the options of `open_dataset` that say how."""
    parser.add_argument(
        "files",
        nargs="+",
        metavar=metavar,
        help="files, folders or patterns, or a built dataset's name",
    )
    add_options(parser)


def add_options(parser: argparse.ArgumentParser) -> None:
    """Add the options of `open_dataset`."""
    add = parser.add_argument_group("reading a file").add_argument
    add(
        "--source",
        action="append",
        default=[],
        metavar="NAME[=PATH]",
        help="a source to keep, or the array or column that holds it; "
        "a repeated NAME joins columns, and the PATH ... is all other columns",
    )
    add(
        "--one-row-per-file",
        action=argparse.BooleanOptionalAction,
        help="whether each file is one example",
    )
    add("--row-axis", choices=("first", "last"), help="where MATLAB's arrays count the examples")
    add("--join", choices=("inner",), help="keep only the named columns that all files have")
    add("--names", metavar="PATH", help="the column or array that names the rows")
    add("--index", metavar="FILE", help="a list, a CSV or COCO's JSON of the files in a folder")
    add(
        "--mode",
        help="how to decode images: RGB, RGBA, L (grey), I;16, I, F or stored; "
        "or mono, to average each sound's channels",
    )
    add("--decimal", metavar="MARK", help="the decimal mark of a CSV, . or , where it is unclear")
    add("--header", action=argparse.BooleanOptionalAction, help="whether a CSV has one")
    add("--encoding", metavar="NAME", help="that of a CSV, such as cp1251")
    add("--separator", metavar="MARK", help="that of a CSV, or lines for one document to a line")
    add("--missing", action="append", metavar="CELL", help="a CSV's word for no value; repeatable")
    add(
        "--storage-options",
        action="append",
        default=[],
        metavar="NAME=VALUE",
        help="one of obstore's settings for an address, such as endpoint=URL or "
        "client_options.timeout=5m; repeatable",
    )


def storage_options(arguments: argparse.Namespace) -> dict[str, Any] | None:
    """Return the settings that `--storage-options` gave, if any."""
    options: dict[str, Any] = {}
    for name, equals, value in (option.partition("=") for option in arguments.storage_options):
        if not equals:  # It may be a key, and so is not shown.
            raise ValueError("--storage-options takes NAME=VALUE, such as region=eu-west-1.")
        group, _, name = name.rpartition(".")
        own = options.setdefault(group, {}) if group else options
        own[name] = int(value) if name == "max_retries" and value.isdecimal() else value
    return options or None


def located(given: str, arguments: argparse.Namespace) -> list[Path]:
    """Return the files or objects that a path, an address or a pattern stands for."""
    return (
        addresses(given, storage_options(arguments), {}) if is_address(given) else expanded(given)
    )


def file_options(arguments: argparse.Namespace) -> dict[str, Any]:
    """Return the options that were given, but for the sources, as keywords for `open_store`."""
    options = {name: getattr(arguments, name) for name in _OPTIONS}
    options["storage_options"] = storage_options(arguments)
    return {name: value for name, value in options.items() if value is not None}


def sources_of(arguments: argparse.Namespace) -> SourceMap:
    """Return the sources that `--source` named."""
    paths: dict[str, list[Any]] = {}
    for name, _, path in (option.partition("=") for option in arguments.source):
        paths.setdefault(name, []).append(... if path == "..." else path or name)
    if not any("=" in option for option in arguments.source):
        return SourceMap.of(list(paths) or None)
    return SourceMap.of({name: found if found[1:] else found[0] for name, found in paths.items()})


def files_of(arguments: argparse.Namespace) -> Store:
    """Return the files that `add_files` named, with their options."""
    return open_store(list(map(file_named, arguments.files)), **file_options(arguments))


def store_of(arguments: argparse.Namespace) -> Store:
    """Like `files_of`, but as `open_dataset` opens them: a published dataset has its classes."""
    given = arguments.files
    return open_store(given if given[1:] else given[0], **file_options(arguments))


def stem_of(given: str) -> str:
    """A word for a file, a folder or a pattern, with which to name what is made from it."""
    path = Path(shown(given))
    if os.path.lexists(path):
        return path.stem or path.resolve().name
    return re.split(r"[-_.]*[*?[{]", path.stem)[0] or path.absolute().parent.name


def print_written(path: Path, splits: Mapping[str, Dataset]) -> None:
    """Say what a command wrote to `path`."""
    size = path.stat().st_size
    amount = f"{size / 1e6:,.1f} MB" if size >= 1e5 else f"{size / 1e3:,.0f} kB"
    print(printable(f"Wrote {path} ({amount})"))
    for name, dataset in splits.items():
        sources = "; ".join(f"{source} {spec}" for source, spec in dataset.spec.items())
        print(printable(f"  {name}: {len(dataset):,} rows of {sources}"))
    targets = next((d.spec["targets"] for d in splits.values() if "targets" in d.spec), None)
    if targets and targets.class_names:
        print(f"  classes: {listed(targets.class_names)}")
