"""The options with which commands read HDF5 files."""

import argparse
import re
import shlex
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from streams.datasets import Dataset
from streams.errors import listed, printable
from streams.formats.entries import AmbiguousFileError
from streams.formats.hdf5.store import Opener, as_paths
from streams.opening import file_named

_OPTION_WORDS = {
    r"open_dataset\(\.\.\., (\S+)\)": r"\1",
    "one_row_per_file=True": "--one-row-per-file",
    "one_row_per_file=False": "--no-one-row-per-file",
    r"row_axis='(first|last)'": r"--row-axis \1",
    r"sources={'features': (PATH|\.\.\.)}": "--source features=PATH",
    r"sources={'features': (PATH|\.\.\.), 'targets': \1}": (
        "--source features=PATH --source targets=PATH"
    ),
    r"sources=(?=[ .,])": "--source",
}


def add_files(parser: argparse.ArgumentParser) -> None:
    """Add the files to read, and the options that say how."""
    parser.add_argument(
        "files", nargs="+", metavar="FILE", help="an HDF5 file, several, or a built dataset's name"
    )
    add_file_options(parser)


def add_file_options(parser: argparse.ArgumentParser) -> None:
    """Add the options of `open_dataset`, which `file_options` reads back."""
    add = parser.add_argument_group("reading a file").add_argument
    add(
        "--source",
        action="append",
        default=[],
        metavar="NAME[=PATH]",
        help="a source to keep, or the array that holds it; a repeated NAME joins columns",
    )
    add(
        "--one-row-per-file",
        action=argparse.BooleanOptionalAction,
        help="whether each file is one example",
    )
    add("--row-axis", choices=("first", "last"), help="where MATLAB's arrays count the examples")


def file_options(arguments: argparse.Namespace) -> dict[str, Any]:
    """Return the options that were given, as keywords for `open_dataset`."""
    paths: dict[str, list[str]] = {}
    for option in arguments.source:
        name, _, path = option.partition("=")
        paths.setdefault(name, []).append(path or name)
    sources: Any = list(paths) or None
    if any("=" in option for option in arguments.source):
        sources = {name: found if len(found) > 1 else found[0] for name, found in paths.items()}
    options = {
        "sources": sources,
        "one_row_per_file": arguments.one_row_per_file,
        "row_axis": arguments.row_axis,
    }
    return {name: value for name, value in options.items() if value is not None}


def opener_of(arguments: argparse.Namespace) -> Opener:
    """Return the files that `add_files` named, with their options."""
    return Opener(as_paths(map(file_named, arguments.files)), **file_options(arguments))


@contextmanager
def in_command_words() -> Iterator[None]:
    """Reword advice about reading a file, from Python's arguments to options."""
    try:
        yield
    except AmbiguousFileError as error:
        raise ValueError(reworded(error)) from None
    except ValueError as error:
        message = str(error)
        for argument, option in _OPTION_WORDS.items():
            message = re.sub(argument, option, message)
        if message == str(error):
            raise
        raise ValueError(message) from None


def source_options(sources: Any) -> list[str]:
    """Spell the argument `sources` as options."""
    if not isinstance(sources, dict):
        return [word for name in sources or () for word in ("--source", name)]
    return [
        word
        for name, paths in sources.items()
        for path in ([paths] if isinstance(paths, str) else paths)
        for word in ("--source", f"{name}={path}")
    ]


def reworded(error: AmbiguousFileError) -> str:
    """Return the message of `error` with options in place of a Python argument."""
    return f"{error.cause} Say which to use, as in: {shlex.join(source_options(error.sources))}"


def print_written(path: Path, splits: Mapping[str, Dataset]) -> None:
    """Say what a command wrote to `path`."""
    size = path.stat().st_size
    shown = f"{size / 1e6:,.1f} MB" if size >= 1e5 else f"{size / 1e3:,.0f} kB"
    print(printable(f"Wrote {path} ({shown})"))
    for name, dataset in splits.items():
        sources = "; ".join(f"{source} {spec}" for source, spec in dataset.spec.items())
        print(printable(f"  {name}: {len(dataset):,} rows of {sources}"))
    targets = next((d.spec["targets"] for d in splits.values() if "targets" in d.spec), None)
    if targets and targets.class_names:
        print(f"  classes: {listed(targets.class_names)}")
