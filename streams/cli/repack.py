"""`streams repack`: whatever opens, written again as one HDF5 file in Fuel's format."""

import argparse
import hashlib
import json
import secrets
import shutil
import tempfile
from collections.abc import Iterable, Mapping, Sequence
from contextlib import ExitStack
from itertools import filterfalse
from pathlib import Path
from typing import Any

from streams.builders.registry import name_of
from streams.cli.file_options import add_files, files_of, print_written, sources_of, stem_of
from streams.datasets import Dataset, Subset
from streams.datasets.alignment import aligned
from streams.errors import NeedsOption, Option, listed, whole_number
from streams.files import file_at
from streams.formats.hdf5.dialects.fuel import FILE_NAMES
from streams.formats.hdf5.readers.base import arrays_behind
from streams.formats.hdf5.readers.choice import Room
from streams.formats.hdf5.store import HDF5Store
from streams.formats.hdf5.writer import Split, write_hdf5
from streams.formats.remote import Address, is_address
from streams.formats.sources import ALL, SourceMap
from streams.formats.store import Store
from streams.progress import tracked
from streams.seeding import make_key, shuffled
from streams.settings import Allowance, cache_folder, memory_budget
from streams.spec import enum_names, texts

# Each row is read once, so keeping many in memory gains nothing.
_MEMORY_BYTES = 16 << 20


def configure(parser: argparse.ArgumentParser) -> None:
    add_files(parser)
    parser.add_argument("--output", required=True, metavar="FILE", help="a file, or a folder/")
    parser.add_argument(
        "--compress", action="store_true", help="store each row as one gzip chunk, not contiguously"
    )
    parser.add_argument(
        "--longest-side",
        type=int,
        metavar="N",
        help="shrink larger images to N pixels, with their masks and boxes",
    )
    parser.add_argument(
        "--shuffle", action="store_true", help="write each split's rows in a random order"
    )
    parser.add_argument("--seed", type=int, metavar="N", help="of that order (default: 0)")


def run(arguments: argparse.Namespace) -> None:
    if arguments.seed is not None and not arguments.shuffle:
        raise ValueError("--seed decides the order of --shuffle. Pass that too, or neither.")
    with files_of(arguments) as store:
        output = file_at(arguments.output, repacked_name(store))
        options = {"compress": arguments.compress, "longest_side": arguments.longest_side}
        seed = whole_number("--seed", arguments.seed or 0) if arguments.shuffle else None
        splits = repack(store, output, sources_of(arguments), seed=seed, **options)
        print_written(output, splits)
        if left_out := unread(store, splits.values()) or store.unused(sources_of(arguments)):
            print(f"Not copied as sources: {listed(left_out)}")
        if arguments.shuffle and any(rows.names is None for rows in splits.values()):
            print("The rows have no names, and new numbers: a list of the old ones won't fit.")


def unread(store: Store, splits: Iterable[Dataset]) -> list[str]:
    """What the first HDF5 file of `store` holds besides the sources of `splits`."""
    if not isinstance(store, HDF5Store):
        return []
    with store.examining() as first:
        return first.unread(array for rows in splits for array in arrays_behind(rows))


def repacked_name(store: Store) -> str:
    """What to call the new file, where the user doesn't say."""
    return f"{stem_of(str(store.paths[0]))}-repacked.hdf5"


def repack(
    store: Store,
    output: Path,
    sources: SourceMap = ALL,
    *,
    compress: bool = False,
    longest_side: int | None = None,
    seed: int | None = None,
) -> dict[str, Dataset]:
    """Write every split to `output`, and return the splits that were read.

    Rows keep their order, unless a `seed` shuffles them, for 8 bytes of memory each.
    Chunks that span many rows pass through a temporary copy in the cache folder. Shrunk images,
    and remote rows that are to be shuffled, pass through one beside `output`.
    """
    asked = {"longest_side": longest_side, "shuffle_seed": seed}
    changes = {name: value for name, value in asked.items() if value is not None}
    if longest_side is not None and longest_side < 1:
        raise NeedsOption(Option("longest_side", longest_side), " is too small. Pass 1 or more.")
    scratch = cache_folder().absolute() / f"repack-{secrets.token_hex(4)}"
    room = Room(Allowance(min(memory_budget(), _MEMORY_BYTES)), cache=scratch)
    names = store.complete_splits(sources) or ("train",)
    within = {"room": room} if isinstance(store, HDF5Store) else {}
    opened = [store.dataset(split, sources, **within) for split in names]
    titles = [f"split {split!r} of {store.title}" for split in names]
    # The file keeps each source in one array, with one list of classes and one of columns.
    if _differ_in_names(opened):
        opened = aligned(
            opened, titles, inner=store.options(sources).get("join") == "inner", as_one=True
        )
    splits = dict(zip(names, opened, strict=True))
    inputs = {f.path for rows in splits.values() for a in arrays_behind(rows) for f in a.files}
    local = filterfalse(is_address, inputs | set(store.files()))
    if output.exists() and any(map(output.samefile, local)):
        raise ValueError(
            f"--output {output} is also an input, and whatever in it is not a source would be "
            "lost. Write to another name."
        )
    columns = [dataset.label_column for dataset in splits.values() if "targets" in dataset.spec]
    with ExitStack() as stack:
        stack.callback(shutil.rmtree, scratch, ignore_errors=True)
        if longest_side:
            from streams.formats.images.shrinking import shrunk

            output.parent.mkdir(parents=True, exist_ok=True)
            spool = stack.enter_context(tempfile.TemporaryFile(dir=output.parent))
            splits = {name: shrunk(rows, longest_side, spool) for name, rows in splits.items()}
        near = splits
        if seed is not None and any(map(is_address, store.paths)):
            # At random, each batch would fetch nearly every chunk anew.
            output.parent.mkdir(parents=True, exist_ok=True)
            folder = stack.enter_context(
                tempfile.TemporaryDirectory(dir=output.parent, ignore_cleanup_errors=True)
            )
            near = _copied(splits, Path(folder, "in-order.hdf5"), room)
        write_hdf5(
            output,
            {name: Split.of(_shuffled(rows, seed, name)) for name, rows in near.items()},
            compress=compress,
            provenance=_record(store, {"compress": compress, **changes, **store.options(sources)}),
            label_column=columns[0] if columns else None,
            notes=_notes(store, splits, in_order=seed is None),
        )
    return splits


def _copied(splits: Mapping[str, Dataset], path: Path, room: Room) -> dict[str, Dataset]:
    write_hdf5(path, {name: Split.of(rows) for name, rows in splits.items()})
    copy = HDF5Store([path])
    return {
        name: copy.dataset(name, SourceMap.of(rows.sources), room=room) if len(rows) else rows
        for name, rows in splits.items()
    }


def _shuffled(dataset: Dataset, seed: int | None, split: str) -> Dataset:
    if seed is None or not (count := len(dataset)):
        return dataset
    return Subset(dataset, shuffled(make_key(seed, "repack", split), count, 0, count))


def _differ_in_names(splits: Sequence[Dataset]) -> bool:
    namings = {
        (source, spec.class_names, spec.columns, frozenset(enum_names(spec.dtype).items()))
        for split in splits
        for source, spec in split.spec.items()
    }
    return len(namings) > len({source for source, *_ in namings})


def _record(store: Store, options: dict[str, Any]) -> dict[str, Any]:
    # Fuel's and Tagger's files are known by their names, which the copy loses.
    earlier = store.provenance or ((name := name_of(store)) and {"builder": name})
    inputs = {str(path): _sha256(path, store) for path in store.paths}
    options = json.loads(json.dumps(options, default=lambda v: "..." if v is ... else str(v)))
    record = {"builder": "repack", "options": options, "inputs": inputs}
    return record | {"earlier": earlier} if earlier else record


def _sha256(path: Path, store: Store) -> str:
    """The checksum of a file, or of the checksums of those files in a folder that were read."""
    import pooch

    if isinstance(path, Address):  # Hashing it would fetch it again.
        return f"etag:{path.version.etag}" if path.is_file() else ""
    if not path.is_dir():
        return pooch.file_hash(path)
    files = (file for file in store.files() if file.is_relative_to(path))
    sums = map(pooch.file_hash, tracked("Checking", files, unit="files"))
    return hashlib.sha256("".join(sums).encode()).hexdigest()


def _notes(
    store: Store, splits: Mapping[str, Dataset], *, in_order: bool
) -> dict[str, tuple[str, ...]]:
    """The lists of text to keep outside the splits, but for the rows' names, which they have.

    One that may have a line for each row is true only while they are `in_order`.
    """
    if not isinstance(store, HDF5Store):
        return {}
    with store.examining() as catalog:
        is_one = len(store.paths) == 1 and not store.one_row_per_file
        if not (is_one and store.provenance and catalog.is_fuel):
            return {}
        taken = {source for sources in catalog.found.values() for source in sources}
        taken.update([FILE_NAMES], *(dataset.sources for dataset in splits.values()))
        notes = {
            entry.path: texts(catalog.file[entry.path][()])
            for entry in catalog.entries
            if entry.is_text and entry.path not in taken and "/" not in entry.path
        }
    counts = [len(rows) for rows in splits.values()]
    stale = () if in_order else (*counts, sum(counts))
    return {name: lines for name, lines in notes.items() if len(lines) not in stale}
