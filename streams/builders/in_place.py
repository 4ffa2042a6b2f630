"""What `convert` writes of data that opens in place: its sources, its splits and its record."""

import hashlib
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from streams.datasets import Dataset
from streams.datasets.alignment import aligned
from streams.datasets.sparse import sparse_rows
from streams.datasets.wrappers import Described
from streams.errors import NeedsOption, Option
from streams.formats import FOLDER, files_within, format_of, main_format, store_of_object
from streams.formats.blocks import file_md5
from streams.formats.hdf5.writer import Split
from streams.formats.opened import Opened
from streams.formats.parts import Parts
from streams.formats.sources import SourceMap

_TABLES = ("csv", "parquet", "arrow", "jsonl")


def chosen_sources(
    store: Parts,
    sources: Any,
    features: str | None,
    target: str | None,
    keep: Sequence[str],
    drop: Sequence[str],
) -> SourceMap:
    """`sources`, with what the shorter options add. Dropped columns are named there too."""
    given = SourceMap.of(sources)
    if not (features or target or keep or drop):
        return given
    if not all(map(_is_table, store.parts)) and (
        drop or not (given.paths or (features and target))
    ):
        raise NeedsOption(
            f"{store.title} is no table, so say where each of its sources lies, as in ",
            Option("sources", {"features": "X", "targets": target or "y"}),
            ".",
        )
    paths: dict[str, Any] = dict(given.paths) or {"features": ...}
    paths |= {"features": features} if features else {}
    others = {column: column for column in (*keep, *drop)}
    if clash := sorted(others.keys() & {"features", "targets", *given.paths}):
        raise NeedsOption(
            f"The column {clash[0]!r} has the name of a source. Choose the columns with ",
            Option("sources"),
            " alone.",
        )
    if target:
        return replace(given, paths=paths | {"targets": target} | others, outright=True)
    usual = SourceMap({"targets": "targets"} | others)
    if not given.paths and any("targets" in held for held in store.splits(usual).values()):
        if features:
            raise NeedsOption("Pass ", Option("target"), " beside ", Option("features"), ".")
        paths["targets"] = "targets"
    return replace(given, paths=paths | others, outright=given.outright or bool(features))


def splits_of(
    store: Parts, sources: SourceMap, drop: Sequence[str]
) -> tuple[dict[str, Split], int | None]:
    """Each split with those of `sources` that it has, in one coding; and the labels' column."""
    held = store.splits(sources)
    if not held or sources.paths.keys() - {name for names in held.values() for name in names}:
        store.dataset(next(iter(held), "train"), sources)  # It says what is missing.
    opened = [store.dataset(split, sources.within(names)) for split, names in held.items()]
    # Read through `base`, a pass in order keeps no rows.
    datasets = [rows.base if isinstance(rows, Opened) else rows for rows in opened]
    titles = [f"split {split!r} of {store.title}" for split in held]
    datasets = aligned(datasets, titles, inner=store.join == "inner", as_one=True)
    columns = [rows.label_column for rows in datasets if "targets" in rows.spec]
    splits = [_split(rows, sources, drop) for rows in datasets]
    return dict(zip(held, splits, strict=True)), next(iter(columns), None)


def checksums(store: Parts) -> dict[str, str]:
    """The MD5 sum of each file that was given, and of each folder's files that were read."""
    return {str(path): _md5(path, store) for path in store.paths}


def _split(rows: Dataset, sources: SourceMap, drop: Sequence[str]) -> Split:
    traits = {name: own for name, own in sources.traits.items() if name in rows.spec}
    spec = {name: row for name, row in Described(rows, traits).spec.items() if name not in drop}
    found = {source: sparse_rows(rows.stored_column(source)) for source in spec}
    sparse = {source: matrix for source, matrix in found.items() if matrix is not None}
    dense = [source for source in spec if source not in sparse]
    return Split(len(rows), spec, rows.blocks(dense) if dense else (), rows.names, sparse)


def _is_table(part: Any) -> bool:
    if maker := store_of_object(part):
        return ".tables." in str(maker)
    kind = format_of(part)
    return (
        (main_format(list(files_within(part))) if kind is FOLDER else None) or kind
    ).name in _TABLES


def _md5(path: Path, store: Parts) -> str:
    if not path.is_dir():
        return file_md5(path)
    sums = (file_md5(file) for file in store.files() if file.is_relative_to(path))
    return hashlib.md5("".join(sums).encode(), usedforsecurity=False).hexdigest()
