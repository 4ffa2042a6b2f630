"""Small HDF5 files whose rows hold their own number."""

import h5py
import numpy as np


def numbered(count, *shape, dtype="f4", start=0):
    """Rows whose first value is their number, and whose other values differ from each other."""
    size = int(np.prod(shape, dtype=int))
    values = np.arange(start, start + count)[:, None] + np.arange(size) * 3
    return values.reshape(count, *shape).astype(dtype)


def numbers(batch):
    """The numbers of the rows in a batch of `numbered` features."""
    return [int(np.ravel(row)[0]) for row in batch]


def write(path, arrays, **storage):
    """Write `{path in the file: array or link}`, with h5py's `storage` options for each array."""
    with h5py.File(path, "w") as file:
        for name, array in arrays.items():
            if isinstance(array, h5py.SoftLink | h5py.ExternalLink):
                file[name] = array
            else:
                file.create_dataset(name, data=array, **storage)
    return path


def write_fuel(path, arrays, splits, **storage):
    """Write Fuel's format. A split is `(start, stop)` or a list of rows, for all sources."""
    write(path, arrays, **storage)
    fields = [("split", "S12"), ("source", "S12"), ("start", "i8"), ("stop", "i8")]
    fields += [("indices", h5py.ref_dtype), ("available", "?"), ("comment", "S1")]
    with h5py.File(path, "r+") as file:
        table = []
        for split, rows in splits.items():
            where = (*rows, h5py.Reference())
            if isinstance(rows, list):
                where = (-1, -1, file.create_dataset(f"{split}_rows", data=rows).ref)
            table += [(split, source, *where, True, ".") for source in arrays]
        file.attrs["split"] = np.array(table, fields)
    return path


def write_matlab(path, arrays, **storage):
    """Write `arrays`, given in MATLAB's shapes, as `save(..., '-v7.3')` does."""
    with h5py.File(path, "w", userblock_size=512) as file:
        for name, array in arrays.items():
            stored = file.create_dataset(name, data=np.asarray(array, "f8").T, **storage)
            stored.attrs["MATLAB_class"] = np.bytes_("double")
    with open(path, "r+b") as file:
        file.write(b"MATLAB 7.3 MAT-file, Platform: GLNXA64".ljust(124) + b"\0\2IM")
    return path


def flip_a_bit(path, name, corner, at=0.5):
    """Damage the chunk of array `name` that begins at `corner`."""
    with h5py.File(path) as file:
        chunk = file[name].id.get_chunk_info_by_coord(corner)
    with open(path, "r+b") as file:
        file.seek(chunk.byte_offset + int(chunk.size * at))
        byte = file.read(1)[0]
        file.seek(-1, 1)
        file.write(bytes([byte ^ 4]))


def assert_fresh(array):
    assert array.flags.writeable
    assert array.flags.c_contiguous
    assert array.flags.aligned
    assert array.dtype.isnative


def write_cells(path, cells="abc", genes="xy", sparse=True, **obs):
    """Write with the anndata package. A value is 100 times its cell's letter, plus its gene's."""
    import anndata
    import pandas as pd
    import scipy.sparse

    values = np.add.outer([100.0 * ord(cell) for cell in cells], list(map(ord, genes)))
    data = anndata.AnnData(
        scipy.sparse.csr_matrix(values) if sparse else values,
        pd.DataFrame({name: pd.Categorical(column) for name, column in obs.items()}, list(cells)),
        pd.DataFrame(index=list(genes)),
    )
    data.write_h5ad(path)
    return path
