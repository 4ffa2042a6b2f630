"""Writing rows in Fuel's format, a batch at a time."""

import json
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, BinaryIO

import h5py
import numpy as np

from streams.datasets import Dataset
from streams.datasets.names import chained
from streams.datasets.sparse import SparseRows, sparse_rows
from streams.errors import listed
from streams.files import PathLike, replacing_file, require_space
from streams.formats.hdf5.creating import Put, create, creating_sparse
from streams.formats.hdf5.dialects import fuel, own
from streams.formats.hdf5.packed import Packer
from streams.formats.runs import Run, encoded_runs
from streams.progress import progress_bar
from streams.settings import thread_count
from streams.spec import Batch, Spec, texts


@dataclass(frozen=True)
class Split:
    """A part of a file to write: `batches` give `rows` rows in all of each source in `spec`.

    A source in `sparse` comes from there instead, and is stored sparse. So does one in `encoded`,
    which keeps its bytes.
    """

    rows: int
    spec: Mapping[str, Spec]
    batches: Iterable[Batch]
    names: Sequence[str] | None = None
    sparse: Mapping[str, SparseRows] = field(default_factory=dict)
    encoded: Mapping[str, Sequence[Run]] = field(default_factory=dict)

    @classmethod
    def of(cls, dataset: Dataset) -> "Split":
        """All rows of `dataset`, read a few megabytes at a time."""
        found = {source: sparse_rows(dataset.stored_column(source)) for source in dataset.spec}
        sparse = {source: rows for source, rows in found.items() if rows is not None}
        encoded = {
            s: runs for s in dataset.spec if (runs := encoded_runs(dataset.stored_column(s)))
        }
        dense = [source for source in dataset.spec if source not in {*sparse, *encoded}]
        batches = dataset.blocks(dense) if dense else ()
        return cls(len(dataset), dataset.spec, batches, dataset.names, sparse, encoded)


def write_hdf5(
    path: PathLike,
    splits: Mapping[str, Split],
    *,
    compress: bool = False,
    provenance: Mapping[str, Any] | Callable[[], Mapping[str, Any]] | None = None,
    label_column: int | None = None,
    notes: Mapping[str, Sequence[str]] | None = None,
) -> None:
    """Write `splits`, in order, holding one batch at a time. `path` is replaced only on success.

    Args:
        path: The file to write.
        splits: The parts by name. They may differ in their sources, but not in a source's shape.
        compress: Store each row as one gzip chunk, in place of contiguous arrays. Sources whose
            rows are tiny, ragged or text stay uncompressed, and sparse rows share their chunks.
        provenance: JSON values that say how the file was made, or a function that gives them. They
            are taken after the last batch.
        label_column: The column of `targets` that holds the class, where it has several.
        notes: Lists of text to keep in the file outside every split, such as the columns' names.
    """
    specs = _common_specs(splits)
    totals = dict.fromkeys(specs, 0)
    ranges: dict[str, dict[str, tuple[int, int]]] = {name: {} for name in splits}
    for name, split in splits.items():
        for source in split.spec:
            ranges[name][source] = (totals[source], totals[source] + split.rows)
            totals[source] += split.rows
    sparse = {source for split in splits.values() for source in split.sparse}
    runs = {s: [run for one in splits.values() for run in one.encoded.get(s, ())] for s in specs}
    if not compress:
        sizes = (
            sum(run.nbytes for run in runs[s]) or totals[s] * (spec.nbytes or 0)
            for s, spec in specs.items()
            if s not in sparse
        )
        require_space(path, sum(sizes))
    facts = {source: own.facts_of(spec) for source, spec in specs.items()}
    with (
        replacing_file(path) as stream,
        _Sink(stream) as sink,
        h5py.File(sink, "w", rdcc_nbytes=0, alignment_interval=1 if compress else 64) as file,
        ThreadPoolExecutor(thread_count()) as threads,
        progress_bar("Writing", sum(split.rows for split in splits.values())) as bar,
    ):
        with ExitStack() as stack:
            puts: dict[str, Put] = {}
            for source, spec in specs.items():
                place = file, source, totals[source], spec
                if source in sparse:
                    facts[source]["sparse"] = True
                    making = creating_sparse(*place, compress, Path(path).absolute().parent)
                    puts[source] = stack.enter_context(making)
                elif runs[source]:
                    puts[source] = Packer(*place, runs[source], facts[source])
                else:
                    puts[source] = create(*place, threads if compress else None, facts[source])
            for name, split in splits.items():
                for done, count, batch in _pieces(name, split):
                    for source, rows in batch.items():
                        puts[source](ranges[name][source][0] + done, rows)
                    sink.check()
                    bar.update(count)
        for name, lines in {**_row_names(splits, specs), **(notes or {})}.items():
            file.create_dataset(name, data=lines, dtype=h5py.string_dtype())
        file.attrs["split"] = fuel.split_array(ranges, list(specs))
        file.attrs[fuel.VERSION] = own.record(file, facts)
        file.attrs[fuel.PROVENANCE] = json.dumps(
            dict(provenance() if callable(provenance) else provenance or {}), default=int
        )
        if label_column is not None and "targets" in specs:
            file["targets"].attrs[fuel.LABEL_COLUMN] = label_column


class _Sink:
    """A file that keeps a failed write from HDF5, which can crash the process after one."""

    def __init__(self, stream: BinaryIO) -> None:
        self.stream = stream
        self.failure: BaseException | None = None

    def __getattr__(self, name: str) -> Callable[..., Any]:
        method = getattr(self.stream, name)

        def call(*arguments: Any) -> Any:
            try:
                return method(*arguments)
            except BaseException as error:
                self.failure = self.failure or error
                return 0

        self.__dict__[name] = call
        return call

    def check(self) -> None:
        if self.failure is not None:
            raise self.failure from None

    def __enter__(self) -> "_Sink":
        return self

    def __exit__(self, *exception: object) -> None:
        try:
            self.check()
        finally:
            self.failure = None  # Its frames may lead to h5py's hold on this, which is then leaked.


def _row_names(splits: Mapping[str, Split], specs: Mapping[str, Spec]) -> dict[str, Sequence[str]]:
    names = chained([split.names for split in splits.values() if split.rows])
    if not names or fuel.FILE_NAMES in specs:
        return {}
    return {fuel.FILE_NAMES: texts(name.encode(errors="surrogateescape") for name in names)}


def _common_specs(splits: Mapping[str, Split]) -> dict[str, Spec]:
    specs: dict[str, Spec] = {}
    homes: dict[str, str] = {}
    for name, split in splits.items():
        for source, spec in split.spec.items():
            first = specs.setdefault(source, spec)
            home = homes.setdefault(source, name)
            if source in ("", ".") or "/" in source:
                raise ValueError(f"{source!r} cannot name a source. Use a name without '/'.")
            if first.class_names != spec.class_names:
                raise ValueError(
                    f"The codes of {source!r} stand for {listed(spec.class_names)} in {name!r}, "
                    f"but for {listed(first.class_names)} in {home!r}. Store them with one coding."
                )
            if first.columns and spec.columns and first.columns != spec.columns:
                raise ValueError(
                    f"The columns of {source!r} are {listed(spec.columns)} in {name!r}, but "
                    f"{listed(first.columns)} in {home!r}. Store them in one order."
                )
            if first.categories != spec.categories or first.rate != spec.rate:
                what = "categories" if first.rate == spec.rate else "samples a second"
                raise ValueError(
                    f"The splits {home!r} and {name!r} differ in the {what} of {source!r}, and a "
                    "file keeps one source in one way. Write them to separate files."
                )
            if (widened := _widened(first, spec)) is None:
                raise ValueError(
                    f"A row of {source!r} is {spec} in {name!r}, but {first} in {home!r}. Fuel's "
                    "format keeps a source in one array, so write these splits to separate files."
                )
            specs[source] = replace(
                widened,
                columns=first.columns or spec.columns,
                kind=first.kind or spec.kind,
                hidden=first.hidden or spec.hidden,
            )
    if not specs:
        raise ValueError("There is nothing to write. Give at least one split with a source.")
    return specs


def _widened(first: Spec, second: Spec) -> Spec | None:
    """The spec that holds the rows of both unchanged, if there is one."""
    kinds = {first.dtype.kind, second.dtype.kind}
    # Where one split's rows differ in shape, another's may agree by chance.
    varies = (any if kinds <= set("biufc") else all)([first.ragged, second.ragged])
    if varies and len(first.shape) == len(second.shape):
        sizes = zip(first.shape, second.shape, strict=True)
        first = replace(first, shape=tuple(a if a == b else None for a, b in sizes))
    elif first.shape != second.shape:
        return None
    if first.dtype == second.dtype:
        return first
    if not (kinds <= set("biufc") or kinds <= set("SUO")):
        return None
    dtype = np.result_type(first.dtype, second.dtype)
    if kinds == {"i", "u"} and dtype.kind == "f":  # No integer holds both uint64 and int64.
        return None
    return replace(first, dtype=dtype)


def _pieces(name: str, split: Split) -> Iterator[tuple[int, int, Mapping[str, Any]]]:
    """Yield some rows of some sources, after their first row and how many they add to the bar."""
    apart = [*split.sparse, *split.encoded]
    dense = {source: spec for source, spec in split.spec.items() if source not in apart}
    for done, count, batch in _checked(name, replace(split, spec=dense)) if dense else ():
        yield done, 0 if apart else count, {source: batch[source] for source in dense}
    for number, (source, rows) in enumerate(split.sparse.items()):
        done = 0
        for block in rows.blocks():
            yield done, 0 if number else block.shape[0], {source: block}
            done += block.shape[0]
        rows.check()
    for source, runs in split.encoded.items():
        done = 0
        for files in (files for run in runs for files in run.blocks()):
            yield done, len(files) * (source == apart[0]), {source: files}
            done += len(files)


def _checked(name: str, split: Split) -> Iterator[tuple[int, int, Batch]]:
    """Yield each batch after the number of rows before it and its own, if it is as declared."""
    done = 0
    for batch in split.batches:
        count = len(next(iter(batch.values())))
        for source, spec in split.spec.items():
            found = batch[source].shape if source in batch else "absent"
            expected = (count,) if spec.ragged else (count, *spec.shape)
            if found != expected:
                raise ValueError(
                    f"At row {done:,} of split {name!r}, {source!r} is {found} and not {expected}. "
                    "Give each source one row of its declared shape for each example."
                )
        if done + count <= split.rows and count:
            yield done, count, batch
        done += count
        if done > split.rows:
            break
    if done != split.rows:
        raise ValueError(
            f"Split {name!r} gave {'more than' if done > split.rows else f'{done:,} of'} its "
            f"{split.rows:,} rows. If its input changed meanwhile, build it again."
        )
