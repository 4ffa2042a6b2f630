"""Making what holds one source in a new file: an array, text, ragged rows or a sparse matrix."""

import contextlib
import tempfile
from collections.abc import Callable, Iterator
from concurrent.futures import Executor
from pathlib import Path
from typing import Any

import h5py
import numpy as np

from streams.datasets.sparse import BLOCK_VALUES, index_type, sparsified
from streams.formats.hdf5.dialects import fuel, own
from streams.formats.hdf5.matrices import ENCODING, SCIPY
from streams.settings import thread_count
from streams.spec import Array, Spec, ragged

# Below this size a chunk's entry in the index costs more than compression saves.
_SMALLEST_COMPRESSED_ROW = 256
_GZIP: dict[str, Any] = {"compression": "gzip", "compression_opts": 6}

Put = Callable[[int, Any], None]
"""Puts a batch at a row."""


def create(
    file: h5py.File,
    source: str,
    rows: int,
    spec: Spec,
    packing: Executor | None,
    facts: dict[str, Any],
) -> Put:
    """Make the array of `source`. With `packing`, each row is compressed on its threads.

    What a reader has to know of how the rows were stored is added to `facts`.
    """
    if spec.dtype.kind in "UO" or (spec.ragged and spec.dtype.kind == "S"):
        return _create_text(file, source, rows, spec, facts)
    if spec.ragged:
        return _create_ragged(file, source, rows, spec)
    if not rows or (spec.nbytes or 0) < _SMALLEST_COMPRESSED_ROW:
        packing = None
    dtype = h5py.opaque_dtype(spec.dtype) if spec.dtype.kind in "Mm" else spec.dtype
    layout = {"chunks": (1, *spec.shape), **_GZIP} if packing else {}
    array = _labeled(new_array(file, source, spec, (rows, *spec.shape), dtype, **layout), spec)

    def put(start: int, batch: Array) -> None:
        batch = np.ascontiguousarray(batch, spec.dtype).view(dtype)
        if packing:
            _put_compressed(array, start, batch, packing)
        else:
            array[start : start + len(batch)] = batch

    return put


@contextlib.contextmanager
def creating_sparse(
    file: h5py.File, source: str, rows: int, spec: Spec, compress: bool, folder: Path
) -> Iterator[Put]:
    """Yield what takes rows in order, sparse or dense. They wait in `folder` until all have come.

    Only then is their size known, which a contiguous array needs.
    """
    group = _with_names(file.create_group(source, track_order=True), spec)
    width = spec.shape[0] or 0
    group.attrs.update({ENCODING: "csr_matrix", "encoding-version": "0.1.0"}, shape=(rows, width))
    dtypes, counts = (spec.dtype, index_type(0, width)), np.zeros(rows + 1, np.int64)
    with tempfile.TemporaryFile(dir=folder) as values, tempfile.TemporaryFile(dir=folder) as places:

        def put(start: int, batch: Any) -> None:
            batch = sparsified(batch) if isinstance(batch, np.ndarray) else batch
            counts[start + 1 :][: batch.shape[0]] = np.diff(batch.indptr)
            values.write(np.ascontiguousarray(batch.data, dtypes[0]).data)
            places.write(np.ascontiguousarray(batch.indices, dtypes[1]).data)

        yield put
        starts = counts.cumsum()
        stored, index = int(starts[-1]), index_type(int(starts[-1]), width)
        layout = {"chunks": (min(stored, 1 << 16),), **_GZIP} if compress and stored else {}
        for name, waiting, dtype in zip(SCIPY, (values, places), dtypes, strict=False):
            array = group.create_dataset(name, stored, dtype if name == "data" else index, **layout)
            waiting.seek(0)
            for start in range(0, stored, BLOCK_VALUES):
                block = np.frombuffer(waiting.read(BLOCK_VALUES * dtype.itemsize), dtype)
                array[start : start + len(block)] = block
        group["indptr"] = starts.astype(index)


def new_array(
    file: h5py.File, source: str, spec: Spec, shape: Any, dtype: Any, **layout: Any
) -> h5py.Dataset:
    """Make an array that has the names of the classes and the columns of `spec`."""
    # Tracking their order lifts HDF5's limit of 64 KB on attributes, which many classes pass.
    tracks = bool(spec.class_names or spec.columns)
    return _with_names(
        file.create_dataset(source, shape, dtype, track_order=tracks, **layout), spec
    )


def _with_names(node: Any, spec: Spec) -> Any:
    for key, names in ((fuel.CLASS_NAMES, spec.class_names), (fuel.COLUMN_NAMES, spec.columns)):
        if names:
            node.attrs.create(key, names, dtype=h5py.string_dtype())
    return node


def _labeled(array: h5py.Dataset, spec: Spec) -> h5py.Dataset:
    for axis, label in zip(array.dims, ("batch", *spec.axes), strict=False):
        axis.label = label
    return array


def _put_compressed(array: h5py.Dataset, start: int, batch: Array, threads: Executor) -> None:
    import deflate

    def compressed(rows: Array) -> list[Any]:
        return [deflate.zlib_compress(row, _GZIP["compression_opts"]) for row in rows]

    corner = (0,) * (array.ndim - 1)
    parts = np.array_split(batch.reshape(len(batch), -1).view(np.uint8), 4 * thread_count())
    chunks = (chunk for part in threads.map(compressed, parts) for chunk in part)
    for row, chunk in enumerate(chunks, start):
        array.id.write_direct_chunk((row, *corner), chunk)


def _create_text(file: h5py.File, source: str, rows: int, spec: Spec, facts: dict[str, Any]) -> Put:
    shape = (rows,) if spec.ragged else (rows, *spec.shape)
    array = _labeled(new_array(file, source, spec, shape, h5py.string_dtype()), spec)

    def put(start: int, batch: Array) -> None:
        strings = ragged(map(own.escaped, np.asarray(batch, object).flat))
        if any(map(own.is_escaped, strings)):
            facts["escaped"] = True
        array[start : start + len(batch)] = strings.reshape(batch.shape)

    return put


def _create_ragged(file: h5py.File, source: str, rows: int, spec: Spec) -> Put:
    array = _labeled(new_array(file, source, spec, (rows,), h5py.vlen_dtype(spec.dtype)), spec)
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
