"""Writing rows in Fuel's format, a batch at a time."""

import json
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import Executor, ThreadPoolExecutor
from dataclasses import dataclass, replace
from typing import Any, BinaryIO

import h5py
import numpy as np

from streams.datasets import Dataset
from streams.datasets.names import chained
from streams.errors import listed
from streams.files import PathLike, replacing_file, require_space
from streams.formats.hdf5.dialects import fuel
from streams.progress import progress_bar
from streams.settings import thread_count
from streams.spec import Array, Batch, Spec, texts

# Below this size a chunk's entry in the index costs more than compression saves.
_SMALLEST_COMPRESSED_ROW = 256
_GZIP_LEVEL = 6

Put = Callable[[int, Array], None]


@dataclass(frozen=True)
class Split:
    """A part of a file to write: `batches` give `rows` rows in all of each source in `spec`."""

    rows: int
    spec: Mapping[str, Spec]
    batches: Iterable[Batch]
    names: Sequence[str] | None = None

    @classmethod
    def of(cls, dataset: Dataset) -> "Split":
        """All rows of `dataset`, read a few megabytes at a time."""
        return cls(len(dataset), dataset.spec, dataset.blocks(), dataset.names)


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
            rows are tiny, ragged or text stay uncompressed.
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
    if not compress:
        require_space(path, sum(totals[name] * (spec.nbytes or 0) for name, spec in specs.items()))
    with (
        replacing_file(path) as stream,
        _Sink(stream) as sink,
        h5py.File(sink, "w", rdcc_nbytes=0, alignment_interval=1 if compress else 64) as file,
        ThreadPoolExecutor(thread_count()) as threads,
        progress_bar("Writing", sum(split.rows for split in splits.values())) as bar,
    ):
        puts = {
            source: _create(file, source, totals[source], spec, threads if compress else None)
            for source, spec in specs.items()
        }
        for name, split in splits.items():
            for done, count, batch in _checked(name, split):
                for source, (start, _) in ranges[name].items():
                    puts[source](start + done, batch[source])
                sink.check()
                bar.update(count)
        for name, lines in {**_row_names(splits, specs), **(notes or {})}.items():
            file.create_dataset(name, data=lines, dtype=h5py.string_dtype())
        file.attrs["split"] = fuel.split_array(ranges, list(specs))
        file.attrs[fuel.VERSION] = fuel.FORMAT_VERSION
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
        self.check()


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
            if (widened := _widened(first, spec)) is None:
                raise ValueError(
                    f"A row of {source!r} is {spec} in {name!r}, but {first} in {home!r}. Fuel's "
                    "format keeps a source in one array, so write these splits to separate files."
                )
            specs[source] = widened
    if not specs:
        raise ValueError("There is nothing to write. Give at least one split with a source.")
    return specs


def _widened(first: Spec, second: Spec) -> Spec | None:
    """The spec that holds the rows of both unchanged, if there is one."""
    both_ragged = first.ragged and second.ragged and len(first.shape) == len(second.shape)
    if first.shape != second.shape and not both_ragged:
        return None
    kinds = {first.dtype.kind, second.dtype.kind}
    if first.dtype == second.dtype:
        return first
    if not (kinds <= set("biufc") or kinds <= set("SUO")):
        return None
    dtype = np.result_type(first.dtype, second.dtype)
    if kinds == {"i", "u"} and dtype.kind == "f":  # No integer holds both uint64 and int64.
        return None
    return replace(first, dtype=dtype)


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


def _create(file: h5py.File, source: str, rows: int, spec: Spec, packing: Executor | None) -> Put:
    """Make the array of `source`, and return a function that puts a batch at a row of it.

    With `packing`, each row is compressed on its threads.
    """
    if spec.ragged:
        return _create_ragged(file, source, rows, spec)
    text = spec.dtype.kind in "UO"
    if text or not rows or (spec.nbytes or 0) < _SMALLEST_COMPRESSED_ROW:
        packing = None
    layout = {"chunks": (1, *spec.shape), "compression": "gzip", "compression_opts": _GZIP_LEVEL}
    array = _new_array(
        file,
        source,
        spec,
        shape=(rows, *spec.shape),
        dtype=h5py.string_dtype() if text else spec.dtype,
        **(layout if packing else {}),
    )
    for axis, label in zip(array.dims, ("batch", *spec.axes), strict=False):
        axis.label = label

    def put(start: int, batch: Array) -> None:
        batch = np.ascontiguousarray(batch, object if text else spec.dtype)
        if packing:
            _put_compressed(array, start, batch, packing)
        else:
            array[start : start + len(batch)] = batch

    return put


def _put_compressed(array: h5py.Dataset, start: int, batch: Array, threads: Executor) -> None:
    import deflate

    def compressed(rows: Array) -> list[Any]:
        return [deflate.zlib_compress(row, _GZIP_LEVEL) for row in rows]

    corner = (0,) * (array.ndim - 1)
    parts = np.array_split(batch.reshape(len(batch), -1).view(np.uint8), 4 * thread_count())
    chunks = (chunk for part in threads.map(compressed, parts) for chunk in part)
    for row, chunk in enumerate(chunks, start):
        array.id.write_direct_chunk((row, *corner), chunk)


def _create_ragged(file: h5py.File, source: str, rows: int, spec: Spec) -> Put:
    array = _new_array(file, source, spec, shape=(rows,), dtype=h5py.vlen_dtype(spec.dtype))
    array.dims[0].label = "batch"
    # In a group, these cannot take the name of another source.
    scales = file.require_group(".scales").create_group(source)
    shapes = scales.create_dataset("shapes", (rows, len(spec.shape)), np.int64)
    labels = [label.encode() for label in spec.axes or [""] * len(spec.shape)]
    scales["shape_labels"] = np.array(labels)
    for name, scale in scales.items():
        scale.make_scale(name)
        array.dims[0].attach_scale(scale)

    def put(start: int, batch: Array) -> None:
        shapes[start : start + len(batch)] = [row.shape for row in batch]
        flat = np.empty(len(batch), array.dtype)
        for place, row in enumerate(batch):
            flat[place] = np.ascontiguousarray(row, spec.dtype).ravel()
        # Assigning to a slice would stack rows that happen to have one length, and fail.
        array.write_direct(flat, dest_sel=np.s_[start : start + len(batch)])

    return put


def _new_array(file: h5py.File, source: str, spec: Spec, **options: Any) -> h5py.Dataset:
    # Tracking their order lifts HDF5's limit of 64 KB on attributes, which many classes pass.
    lists = {fuel.CLASS_NAMES: spec.class_names, fuel.COLUMN_NAMES: spec.columns}
    array = file.create_dataset(source, track_order=any(lists.values()), **options)
    for key, names in lists.items():
        if names:
            array.attrs.create(key, names, dtype=h5py.string_dtype())
    return array
