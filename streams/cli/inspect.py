"""`streams inspect`: what an HDF5 file holds, how it is read, and what would make that faster."""

import argparse
import json
import shlex
from collections.abc import Iterator
from typing import Any

import numpy as np

from streams.builders.registry import name_of_file
from streams.cli.file_options import (
    add_files,
    in_command_words,
    opener_of,
    reworded,
    source_options,
)
from streams.datasets import Dataset
from streams.errors import listed, printable
from streams.formats.entries import AmbiguousFileError
from streams.formats.hdf5 import diagnosis
from streams.formats.hdf5.contents import contents
from streams.formats.hdf5.dialects.fuel import has_split_table, provenance
from streams.formats.hdf5.files import examining
from streams.formats.hdf5.readers.choice import Budget
from streams.formats.hdf5.store import Opener
from streams.labels.reading import Reading, look_measured, read_classes
from streams.labels.values import OptionNeeded
from streams.opening import open_dataset
from streams.settings import memory_budget
from streams.spec import Array

_SAMPLE_BYTES = 16 << 20
_SAMPLE_RUNS = 4
_RAGGED_SAMPLE_ROWS = 16
_MOST_SHOWN = 30

Summary = dict[str, Any]


def configure(parser: argparse.ArgumentParser) -> None:
    add_files(parser)
    parser.add_argument("--json", action="store_true", help="print the same facts as JSON")


def run(arguments: argparse.Namespace) -> None:
    with in_command_words():
        summary = summarize(opener_of(arguments))
    print(json.dumps(summary, indent=2) if arguments.json else "\n".join(_lines(summary)))


def summarize(opener: Opener) -> Summary:
    """Describe the files as JSON values. It reads the labels, and a sample of the other sources."""
    summary: Summary = {"files": list(map(str, opener.paths)), "splits": {}, "advice": []}
    with examining(opener.paths[0]) as file:
        summary.update(fuel_format=has_split_table(file), provenance=provenance(file))
        try:
            summary["arrays"] = [
                {"path": entry.path, "shape": entry.shape, "dtype": entry.type_name}
                for entry in contents(file)
            ]
        except ValueError:  # Too many to list.
            summary["arrays"] = []
    slow: dict[str, str] = {}
    datasets: list[Dataset] = []
    first = opener.paths[0]
    # The registry knows which source of a published dataset holds its classes.
    is_published = opener == Opener((first,)) and name_of_file(first)
    try:
        for split in opener.splits() or ("train",):
            dataset = opener.open(split)
            datasets.append(dataset)
            glance = opener.open(split, Budget(memory_budget(), glance=True))
            summary["splits"][split] = {
                "rows": len(dataset),
                "sources": {name: _source(dataset, glance, name) for name in dataset.sources},
                **_classes(open_dataset(first, split) if is_published else glance),
            }
            for source in dataset.sources:
                if cost := diagnosis.slowness(dataset, source):
                    slow.setdefault(source, cost)
    except AmbiguousFileError as error:
        summary["advice"].append(reworded(error))
    summary["unused"] = diagnosis.unread_arrays(first, datasets)
    if slow:
        costs = "; ".join(f"{source!r} {cost}" for source, cost in slow.items())
        summary["advice"].append(
            f"{costs}. Stored contiguously, it would be read in place: {_repack_command(opener)}"
        )
    return summary


def _source(dataset: Dataset, glance: Dataset, source: str) -> Summary:
    spec, array = dataset.spec[source], next(diagnosis.stored_arrays(dataset, source))
    return {
        "path": array.path,
        "shape": spec.shape,
        "dtype": "text" if spec.dtype.kind in "SO" else str(spec.dtype),
        "axes": spec.axes,
        **_range(glance, source),
        "layout": array.layout,
        "chunks": array.chunks,
        "filters": array.filter_names,
        "reader": dataset.storage(source),
    }


def _range(dataset: Dataset, source: str) -> Summary:
    """The least and greatest finite value in a few runs of rows, which few chunks hold."""
    spec, count = dataset.spec[source], len(dataset)
    if spec.dtype.kind not in "biuf" or not count or diagnosis.needs_disk_cache(dataset, source):
        return {"range": None, "range_rows": 0, "all_finite": None}
    most = _RAGGED_SAMPLE_ROWS if spec.nbytes is None else _SAMPLE_BYTES // (spec.nbytes + 8)
    runs = [np.arange(min(count, most))]
    if count > most:
        length = max(1, most // _SAMPLE_RUNS)
        starts = np.unique(np.linspace(0, count - length, _SAMPLE_RUNS).astype(np.int64))
        runs = [np.arange(start, start + length) for start in starts]
    ends: list[Any] = []
    all_finite = True
    for rows in runs:
        batch = dataset.read(rows, [source])[source]
        for values in batch if spec.ragged else [batch]:
            finite: Array = values[np.isfinite(values)]
            all_finite &= finite.size == values.size
            ends += [finite.min(), finite.max()] if finite.size else []
    number = float if spec.dtype.kind == "f" else int
    return {
        "range": [number(min(ends)), number(max(ends))] if ends else None,
        "range_rows": sum(map(len, runs)),
        "all_finite": all_finite,
    }


def _classes(dataset: Dataset) -> Summary:
    labels = None
    if "targets" in dataset.spec and len(dataset):
        column = dataset.label_column if dataset.spec["targets"].shape else None
        try:
            labels = read_classes(dataset, "targets", Reading(column=column))
        except OptionNeeded:  # Only -1 and +1: show both, without saying what -1 means.
            labels = read_classes(dataset, "targets", Reading(markers=(), column=column))
    if labels is None or look_measured(labels):
        return {"classes": None, "unlabeled": None}
    values = labels.classes.tolist()
    return {
        "classes": [
            {"value": value, "name": name, "count": count}
            for value, name, count in zip(
                values, labels.names, labels.counts().tolist(), strict=True
            )
        ],
        "unlabeled": int(np.count_nonzero(~labels.known)),
    }


def _repack_command(opener: Opener) -> str:
    first = opener.paths[0]
    words = source_options(opener.sources)
    if opener.one_row_per_file is not None:
        words.append("--one-row-per-file" if opener.one_row_per_file else "--no-one-row-per-file")
    if opener.row_axis:
        words += ["--row-axis", opener.row_axis]
    words.append(f"--output={first.with_name(f'{first.stem}-repacked.hdf5')}")
    files = shlex.join(f"./{path}" if str(path)[0] == "-" else str(path) for path in opener.paths)
    return f"streams repack {files if len(opener.paths) <= 4 else 'FILE...'} {shlex.join(words)}"


def _lines(summary: Summary) -> Iterator[str]:
    first, *others = summary["files"]
    yield printable(
        first
        + (f" and {len(others):,} more" if others else "")
        + (", in Fuel's format" if summary["fuel_format"] else "")
    )
    if isinstance(summary["provenance"], dict) and "builder" in summary["provenance"]:
        yield printable(f"Made by the builder {summary['provenance']['builder']}")
    for name, split in summary["splits"].items():
        yield ""
        yield printable(f"{name}: {split['rows']:,} rows")
        yield from (printable(f"  {line}") for line in _split_lines(split))
    if not summary["splits"]:
        yield ""
        for array in summary["arrays"]:
            yield printable(f"  {array['path']}  {array['shape']} {array['dtype']}")
    elif summary["unused"]:
        yield ""
        yield f"Not sources: {listed(summary['unused'])}"
    yield ""
    yield from map(printable, summary["advice"] or ["Repacking would not make it faster."])


def _split_lines(split: Summary) -> Iterator[str]:
    width = max(len("classes"), *map(len, split["sources"]))
    for name, source in split["sources"].items():
        values = f"{source['shape']} {source['dtype']}"
        if source["axes"]:
            values += f" ({', '.join(source['axes'])})"
        if source["range"]:
            low, high = (f"{n:.6g}" if isinstance(n, float) else n for n in source["range"])
            values += f", from {low} to {high}"
            if source["range_rows"] < split["rows"]:
                values += f" in a sample of {source['range_rows']:,} rows"
        if source["all_finite"] is False:
            values += ", with NaN or infinite values"
        layout = (
            f"chunks of {source['chunks']}" if source["layout"] == "chunked" else source["layout"]
        )
        yield f"{name:{width}}  {values}"
        stored = ", ".join([repr(source["path"]), layout, *source["filters"]])
        yield f"{'':{width}}  stored: {stored}"
        yield f"{'':{width}}  reader: {source['reader']}"
    if split["classes"] is not None:
        counts = [f"{entry['name']}: {entry['count']:,}" for entry in split["classes"]]
        if len(counts) > _MOST_SHOWN:
            counts[_MOST_SHOWN:] = [f"and {len(counts) - _MOST_SHOWN:,} more (see --json)"]
        if split["unlabeled"]:
            counts.append(f"no label: {split['unlabeled']:,}")
        yield f"{'classes':{width}}  {'; '.join(counts)}"
