"""`streams inspect`: what files hold, how they are read, and what would make that faster."""

import argparse
import json
import shlex
from collections.abc import Iterator
from typing import Any

import numpy as np

from streams.builders.registry import name_of
from streams.cli import as_flags, in_flags
from streams.cli.check import faults_in
from streams.cli.file_options import add_files, files_of, sources_of
from streams.cli.repack import repacked_name, unread
from streams.datasets import ArrayDataset, Column, Dataset
from streams.errors import NeedsOption, Option, listed, many, printable
from streams.formats.entries import AmbiguousFileError
from streams.formats.hdf5.readers.base import arrays_behind, readers_of
from streams.formats.hdf5.readers.choice import Room
from streams.formats.hdf5.store import HDF5Store
from streams.formats.sources import SourceMap
from streams.formats.store import Store, title_of
from streams.labels.reading import Reading, look_measured, read_classes
from streams.opening import open_dataset
from streams.report.facts import value_range

_SAMPLE_BYTES = 16 << 20
_SAMPLE_RUNS = 4
_RAGGED_SAMPLE_ROWS = 16
_MOST_SHOWN = 30
_NAMES_SHOWN = 3
_COLUMNS_SHOWN = 12

Summary = dict[str, Any]


def configure(parser: argparse.ArgumentParser) -> None:
    add_files(parser)
    parser.add_argument("--json", action="store_true", help="print the same facts as JSON")
    parser.add_argument(
        "--check", action="store_true", help="read every row, and list each file that fails"
    )


def run(arguments: argparse.Namespace) -> None:
    with files_of(arguments) as store:
        if arguments.check:
            return _check(store, sources_of(arguments), arguments.json)
        summary = summarize(store, sources_of(arguments))
    print(json.dumps(summary, indent=2) if arguments.json else "\n".join(_lines(summary)))


def _check(store: Store, sources: SourceMap, as_json: bool) -> None:
    splits = [
        store.dataset(split, sources) for split in store.complete_splits(sources) or ["train"]
    ]
    rows, faults = sum(map(len, splits)), [fault for split in splits for fault in faults_in(split)]
    lines = faults or [f"All {many(rows, 'row')} can be read."]
    print(json.dumps({"rows": rows, "faults": faults}, indent=2) if as_json else "\n".join(lines))
    if faults:
        raise ValueError(f"{store.title} has {many(len(faults), 'fault')} in {many(rows, 'row')}.")


def summarize(store: Store, sources: SourceMap) -> Summary:
    """Describe the files as JSON values. It reads the labels, and a sample of the other sources."""
    summary: Summary = {"files": list(map(str, store.paths)), "splits": {}, "advice": []}
    summary.update(fuel_format=False, provenance=store.provenance, arrays=[])
    if isinstance(store, HDF5Store):
        with store.examining() as first:
            summary["fuel_format"] = first.is_fuel
            for entry in first.entries:
                array = {"path": entry.path, "shape": entry.shape, "dtype": entry.type_name}
                summary["arrays"].append(array)
    slow: dict[str, str] = {}
    opened = []
    # The registry knows which source of a published dataset holds its classes.
    is_published = len(store.paths) == 1 and not store.options(sources) and name_of(store)
    try:
        for split in store.complete_splits(sources) or ("train",):
            opened.append(dataset := store.dataset(split, sources))
            glance = None
            if isinstance(store, HDF5Store):
                glance = store.dataset(split, sources, Room(glance=True))
            labeled = open_dataset(store.paths[0], split) if is_published else glance or dataset
            summary["splits"][split] = {
                "rows": len(dataset),
                "names": None if dataset.names is None else list(dataset.names[:_NAMES_SHOWN]),
                "sources": {name: _source(dataset, glance, name) for name in dataset.sources},
                **_classes(labeled),
            }
            for source in dataset.sources:
                if cost := _slowness(dataset.stored_column(source)):
                    slow.setdefault(source, cost)
    except AmbiguousFileError as error:
        summary["advice"].append(in_flags(error))
    summary["unused"] = unread(store, opened)
    if slow:
        listing = "; ".join(f"{source!r} {cost}" for source, cost in slow.items())
        command = _repack_command(store, sources)
        summary["advice"].append(
            f"{listing}. Stored contiguously, it would be read in place: {command}"
        )
    return summary


def _slowness(column: Column) -> str | None:
    """What reading `column` costs that contiguous storage would save, if anything."""
    costs = map(_slowness, column.parts)
    return getattr(column, "slowness", None) or next(filter(None, costs), None)


def _source(dataset: Dataset, glance: Dataset | None, source: str) -> Summary:
    """`glance` reads a few rows of HDF5 files cheaply. Of any other format, the first are read."""
    spec, array = dataset.spec[source], next(arrays_behind(dataset, [source]), None)
    return {
        "path": array and array.path,
        "shape": spec.shape,
        "dtype": "text" if spec.dtype.kind in "SO" else str(spec.dtype),
        "axes": spec.axes,
        "columns": spec.columns,
        "rate": spec.rate,
        **(_first_range(dataset, source) if glance is None else _range(glance, source)),
        "layout": array and array.layout,
        "chunks": array and array.chunks,
        "filters": array.filter_names if array else [],
        "reader": dataset.storage(source),
    }


def _first_range(dataset: Dataset, source: str) -> Summary:
    if dataset.spec[source].dtype.kind not in "biuf" or not len(dataset):
        return _range(dataset, source)
    rows = next(dataset.blocks([source]))[source]
    return _range(ArrayDataset({source: rows}), source)


def _range(dataset: Dataset, source: str) -> Summary:
    """The least and greatest finite value in a few runs of rows, which few chunks hold."""
    spec, count = dataset.spec[source], len(dataset)
    is_costly = any(getattr(reader, "cache", None) for reader in readers_of(dataset, [source]))
    if spec.dtype.kind not in "biuf" or not count or is_costly:
        return {"range": None, "range_rows": 0, "all_finite": None}
    most = _RAGGED_SAMPLE_ROWS if spec.nbytes is None else _SAMPLE_BYTES // (spec.nbytes + 8)
    runs = [np.arange(min(count, most))]
    if count > most:
        length = max(1, most // _SAMPLE_RUNS)
        starts = np.unique(np.linspace(0, count - length, _SAMPLE_RUNS).astype(np.int64))
        runs = [np.arange(start, start + length) for start in starts]
    ends, all_finite = value_range(dataset, source, runs)
    return {"range": ends, "range_rows": sum(map(len, runs)), "all_finite": all_finite}


def _classes(dataset: Dataset) -> Summary:
    labels = None
    if "targets" in dataset.spec and len(dataset):
        column = dataset.label_column if dataset.spec["targets"].shape else None
        try:
            labels = read_classes(dataset, "targets", Reading(column=column))
        except NeedsOption:  # Only -1 and +1: show both, without saying what -1 means.
            labels = read_classes(dataset, "targets", Reading(markers=(), column=column))
    if labels is None or look_measured(labels):
        return {"classes": None, "unlabeled": None}
    columns = zip(labels.classes.tolist(), labels.names, labels.counts().tolist(), strict=True)
    classes = [{"value": value, "name": name, "count": count} for value, name, count in columns]
    return {"classes": classes, "unlabeled": int(np.count_nonzero(~labels.known))}


def _repack_command(store: Store, sources: SourceMap) -> str:
    first, paths = store.paths[0], store.paths
    files = shlex.join(f"./{path}" if str(path)[0] == "-" else str(path) for path in paths)
    flags = [as_flags(Option(*option)) for option in store.options(sources).items()]
    output = shlex.quote(f"--output={first.parent / repacked_name(store)}")
    return " ".join(["streams repack", files if len(paths) <= 4 else "FILE...", *flags, output])


def _lines(summary: Summary) -> Iterator[str]:
    yield printable(title_of(summary["files"]) + ", in Fuel's format" * summary["fuel_format"])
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
        if source["rate"]:
            values += f" at {source['rate']:,} Hz"
        if source["range"]:
            low, high = (f"{n:.6g}" if isinstance(n, float) else n for n in source["range"])
            values += f", from {low} to {high}"
            if source["range_rows"] < split["rows"]:
                values += f" in a sample of {source['range_rows']:,} rows"
        if source["all_finite"] is False:
            values += ", with NaN or infinite values"
        yield f"{name:{width}}  {values}"
        if source["columns"]:
            yield f"{'':{width}}  columns: {listed(source['columns'], _COLUMNS_SHOWN)}"
        if source["layout"]:
            is_chunked = source["layout"] == "chunked"
            layout = f"chunks of {source['chunks']}" if is_chunked else source["layout"]
            stored = ", ".join([repr(source["path"]), layout, *source["filters"]])
            yield f"{'':{width}}  stored: {stored}"
        yield f"{'':{width}}  reader: {source['reader']}"
    if split["names"]:
        more = ", ..." * (split["rows"] > len(split["names"]))
        yield f"{'names':{width}}  {listed(split['names'])}{more}"
    if split["classes"] is not None:
        counts = [f"{entry['name']}: {entry['count']:,}" for entry in split["classes"]]
        if len(counts) > _MOST_SHOWN:
            counts[_MOST_SHOWN:] = [f"and {len(counts) - _MOST_SHOWN:,} more (see --json)"]
        if split["unlabeled"]:
            counts.append(f"no label: {split['unlabeled']:,}")
        yield f"{'classes':{width}}  {'; '.join(counts)}"
