"""`streams repack`: any HDF5 file that opens, written again in Fuel's format."""

import argparse
import os
import secrets
import shutil
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from streams.builders.registry import name_of_file
from streams.cli.file_options import add_files, in_command_words, opener_of, print_written
from streams.datasets import Dataset
from streams.errors import listed
from streams.formats.hdf5.contents import contents
from streams.formats.hdf5.diagnosis import stored_arrays, unread_arrays
from streams.formats.hdf5.dialects.fuel import has_split_table, provenance, split_table, texts
from streams.formats.hdf5.files import open_file
from streams.formats.hdf5.readers.choice import Budget
from streams.formats.hdf5.store import Opener
from streams.formats.hdf5.writer import Split, write_hdf5
from streams.settings import cache_folder, memory_budget

# Each row is read once, so keeping many in memory gains nothing.
_MEMORY_BYTES = 16 << 20


def configure(parser: argparse.ArgumentParser) -> None:
    add_files(parser)
    parser.add_argument("--output", required=True, metavar="FILE", help="the file to write")
    parser.add_argument(
        "--compress", action="store_true", help="store each row as one gzip chunk, not contiguously"
    )


def run(arguments: argparse.Namespace) -> None:
    opener, output = opener_of(arguments), Path(arguments.output).expanduser()
    with in_command_words():
        splits = repack(opener, output, compress=arguments.compress)
    print_written(output, splits)
    if left_out := unread_arrays(opener.paths[0], splits.values()):
        print(f"Not copied as sources: {listed(left_out)}")


def repack(opener: Opener, output: Path, *, compress: bool = False) -> dict[str, Dataset]:
    """Write every split to `output` with its rows in order, and return the splits that were read.

    Chunks that span many rows pass through a temporary copy in the cache folder.
    """
    scratch = cache_folder().absolute() / f"repack-{secrets.token_hex(4)}"
    budget = Budget(min(memory_budget(), _MEMORY_BYTES), cache=scratch)
    splits = {split: opener.open(split, budget) for split in opener.splits() or ("train",)}
    _refuse_to_overwrite_an_input(output, splits)
    columns = [dataset.label_column for dataset in splits.values() if "targets" in dataset.spec]
    try:
        write_hdf5(
            output,
            {name: Split.of(dataset) for name, dataset in splits.items()},
            compress=compress,
            provenance=_record(opener, compress),
            label_column=columns[0] if columns else None,
            notes=_notes(opener, splits),
        )
    finally:
        shutil.rmtree(scratch, ignore_errors=True)
    return splits


def _refuse_to_overwrite_an_input(output: Path, splits: Mapping[str, Dataset]) -> None:
    inputs = {
        file.path
        for dataset in splits.values()
        for source in dataset.sources
        for array in stored_arrays(dataset, source)
        for file in array.files
    }
    if output.exists() and any(os.path.samefile(output, path) for path in inputs):
        raise ValueError(
            f"--output {output} is also an input, and whatever in it is not a source would be "
            "lost. Write to another name."
        )


def _record(opener: Opener, compress: bool) -> dict[str, Any]:
    with open_file(opener.paths[0]) as file:
        earlier = provenance(file)
    # Fuel's and Tagger's files are known by their names, which the copy loses.
    if not earlier and (name := name_of_file(opener.paths[0])):
        earlier = {"builder": name}
    options = {
        "compress": compress,
        "sources": opener.sources,
        "one_row_per_file": opener.one_row_per_file,
        "row_axis": opener.row_axis,
    }
    return {
        "builder": "repack",
        "options": {name: value for name, value in options.items() if value is not None},
        "inputs": {str(path): _checksum(path) for path in opener.paths},
        **({"earlier": earlier} if earlier else {}),
    }


def _notes(opener: Opener, splits: Mapping[str, Dataset]) -> dict[str, tuple[str, ...]]:
    """The lists of text to keep outside the splits, such as the names of columns or of files."""
    if opener.one_row_per_file:
        return {"file_names": texts(map(os.fsencode, opener.paths)) * len(splits)}
    with open_file(opener.paths[0]) as file:
        if not provenance(file) or not has_split_table(file) or len(opener.paths) > 1:
            return {}
        taken = {source for sources in split_table(file).values() for source in sources}
        taken.update(source for dataset in splits.values() for source in dataset.sources)
        return {
            entry.path: texts(file[entry.path][()])
            for entry in contents(file)
            if entry.is_text and entry.path not in taken and "/" not in entry.path
        }


def _checksum(path: Path) -> str:
    import pooch

    return str(pooch.file_hash(path))
