"""An AnnData object, under the paths that its `.h5ad` file would have."""

import copyreg
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from streams.compat import changed
from streams.datasets import Column
from streams.datasets.arrays import ArrayColumn, column_of
from streams.datasets.derived import Derived, Picked
from streams.datasets.sparse import PickedRows, Reordered, SparseRows, is_sparse, sparse_rows
from streams.errors import hearing
from streams.formats.arrays import ArrayStore
from streams.formats.entries import TEXT, Entry
from streams.formats.hdf5.store import open_hdf5
from streams.spec import Spec, text, texts


class AnnDataStore(ArrayStore):
    """The cells of `adata`, which is neither copied nor changed.

    A view reads its parent's matrices, and a backed object its file's, as an `.h5ad` file is read.
    """

    def __init__(self, adata: Any, *, names: str | None = None) -> None:
        super().__init__("the AnnData", names)
        self.paths = [Path(adata.filename)] if adata.isbacked else []
        if adata.isbacked:
            copyreg.pickle(type(adata.file), _closed)
        self._columns: dict[str, Callable[[], Column]] = {}
        self._categories: dict[str, tuple[str, ...]] = {}
        self._listed = list(self._elements(adata))

    def listed(self) -> list[Entry]:
        return self._listed

    def stored(self, entry: Entry) -> Column:
        return self._columns[entry.path]()

    @property
    def is_anndata(self) -> bool:
        return True

    def index_of(self, frame: str) -> str | None:
        return path if (path := f"{frame}/_index") in self._columns else None

    def categories(self, entry: Entry) -> tuple[str, ...]:
        return self._categories.get(entry.path, ())

    def _elements(self, adata: Any) -> Iterator[Entry]:
        # Asking a view for a matrix would copy it, or read all of it from the file.
        state = vars(adata)
        parent = state["_adata_ref"] if adata.is_view else adata
        rows = np.arange(parent.n_obs)[state["_oidx"]].ravel() if adata.is_view else None
        genes = np.arange(parent.n_vars)[state["_vidx"]].ravel() if adata.is_view else None
        if genes is not None and np.array_equal(genes, np.arange(parent.n_vars)):
            genes = None
        has_x = not parent.isbacked or not parent.file.is_open or "X" in parent.file
        matrices = {"X": parent.X if has_x else None, "raw/X": parent.raw and parent.raw.X}
        matrices |= {
            f"layers/{key}": parent.layers[key] for key in sorted(filter(None, parent.layers))
        }
        matrices |= {f"obsm/{key}": parent.obsm[key] for key in sorted(parent.obsm)}
        frames = {"obs": adata.obs, "var": adata.var, "raw/var": parent.raw and parent.raw.var}
        for path, matrix in matrices.items():
            if hasattr(matrix, "iloc"):
                frames[path] = matrix if rows is None else matrix.iloc[rows]
            elif matrix is not None:
                has_genes = path == "X" or path.startswith("layers/")
                yield self._matrix(path, matrix, rows, genes if has_genes else None)
        for name, frame in frames.items():
            if frame is not None:
                yield self._index(f"{name}/_index", frame.index)
                for key in sorted(frame.columns, key=str) if "var" not in name.split("/") else ():
                    yield self._series(f"{name}/{key}", frame[key], adata)

    def _matrix(self, path: str, matrix: Any, rows: Any, genes: Any) -> Entry:
        kind = "sparse" if hasattr(matrix, "format") else "array"
        if isinstance(matrix, np.ndarray) or is_sparse(matrix):
            whole = partial(column_of, matrix, path)
        elif self.paths and path in ("X", "raw/X"):
            whole = partial(_in_file, self.paths[0], path)
        else:
            problem = ValueError(
                f"{path!r} in {self.title} is a {type(matrix).__name__}, and no NumPy or SciPy "
                "array. Pass the path of its file or store, or load it with .to_memory()."
            )
            return Entry(path, kind, problem=problem)
        self._columns[path] = lambda: _within(whole(), rows, genes)
        shape = [
            n if own is None else len(own)
            for n, own in zip(matrix.shape, (rows, genes), strict=False)
        ]
        return Entry(path, kind, (*shape, *matrix.shape[2:]), matrix.dtype, target=path)

    def _index(self, path: str, index: Any) -> Entry:
        self._columns[path] = lambda: ArrayColumn(index.to_numpy(object), path)
        return Entry(path, "array", index.shape, TEXT, target=path)

    def _series(self, path: str, series: Any, adata: Any) -> Entry:
        """Missing values become what means "no label": -1, or empty text."""
        kind = "array"
        if series.dtype.kind == "O" and series.dtype.name != "category":
            adata.strings_to_categoricals(
                frame := series.infer_objects().to_frame()
            )  # As write does.
            series = frame.iloc[:, 0]
        if series.dtype.name == "category":
            kind, values = "categorical", series.cat.codes.to_numpy()
            self._categories[path] = texts(series.cat.categories)
        elif series.dtype.kind == "O":
            values = np.fromiter(map(text, series.to_numpy(object, na_value="")), TEXT, len(series))
        elif series.dtype.kind not in "biufc":
            problem = ValueError(
                f"{path!r} in {self.title} has the dtype {series.dtype}. Make it numbers or text."
            )
            return Entry(path, kind, series.shape, problem=problem)
        elif isinstance(series.dtype, np.dtype):
            values = series.to_numpy()
        else:
            kind, dtype = "nullable", np.result_type(series.dtype.numpy_dtype, np.int8)
            values = series.to_numpy(dtype, na_value=np.nan if dtype.kind == "f" else -1)
        self._columns[path] = partial(ArrayColumn, values, path)
        return Entry(
            path, kind, values.shape, TEXT if values.dtype == object else values.dtype, target=path
        )


def _closed(manager: Any) -> tuple[Any, ...]:
    """Let a backed object pickle without its open file, which AnnData then opens by itself."""
    path = manager.filename and manager.filename.absolute()
    state = manager.__getstate__() | {"_file": None, "_filename": path, "_filemode": path and "r"}
    return object.__new__, (type(manager),), state


def _in_file(file: Path, path: str) -> Column:
    with hearing(quiet=True):
        column = open_hdf5(file, sources={"features": path}).stored_column("features")
    return sparse_rows(column) or column


def _within(column: Column, rows: Any, genes: Any) -> Column:
    """The part of `column` that a view shows."""
    column = changed(column, spec=replace(column.spec, columns=()))  # The object's names count.
    if rows is not None:
        column = (
            PickedRows(column, rows) if isinstance(column, SparseRows) else Picked(column, rows)
        )
    if genes is None:
        return column
    spec = Spec(genes.shape, column.spec.dtype)
    if isinstance(column, SparseRows) and len(np.unique(genes)) == len(genes):
        return Reordered(column, spec, genes.tolist())
    return Derived([column], partial(np.take, indices=genes, axis=1), spec)
