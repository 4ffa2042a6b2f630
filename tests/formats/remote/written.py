"""The same rows in each format that a server can hold, written by its own package."""

import io
import json
import tempfile
from pathlib import Path

import anndata
import h5py
import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import scipy.sparse
import webdataset
import zarr
from PIL import Image

from streams.cli import main
from streams.spec import ragged

ROWS, WIDTH = 300, 2048
FEATURES = np.random.default_rng(0).random((ROWS, WIDTH), np.float32)
FEATURES[:, 0] = np.arange(ROWS)
TARGETS = np.arange(ROWS) % 3
THIRDS = np.split(np.arange(ROWS), 3)

WRITERS = {}


def writer(write):
    """`write` fills a folder, and returns the name or the pattern to open in it."""
    WRITERS[write.__name__] = write
    return write


@writer
def npy(folder):
    np.save(folder / "rows.npy", FEATURES)
    return "rows.npy"


@writer
def npy_folder(folder):
    np.save(folder / "X.npy", FEATURES.astype(">f4"))
    np.save(folder / "y.npy", TARGETS)
    return ""


@writer
def npy_glob(folder):
    for number, rows in enumerate(THIRDS):
        np.save(folder / f"part-{number}.npy", FEATURES[rows])
    return "part-*.npy"


@writer
def npz(folder):
    np.savez(folder / "rows.npz", X=FEATURES, y=TARGETS)
    return "rows.npz"


@writer
def tar(folder):
    for number, rows in enumerate(THIRDS):
        with webdataset.TarWriter(str(folder / f"shard-{number}.tar")) as shard:
            for row in rows.tolist():
                shard.write({"__key__": f"k{row}", "npy": FEATURES[row], "cls": row % 3})
    return "shard-{0..2}.tar"


def in_hdf5(folder, **layout):
    with h5py.File(folder / "rows.h5", "w") as file:
        file.create_dataset("features", data=FEATURES, **layout)
        file["targets"] = TARGETS
    return "rows.h5"


@writer
def hdf5(folder):
    return in_hdf5(folder)


@writer
def hdf5_gzip(folder):
    return in_hdf5(folder, chunks=(12, 800), compression="gzip", shuffle=True)


@writer
def hdf5_lzf(folder):
    return in_hdf5(folder, chunks=(4, WIDTH), compression="lzf")


@writer
def hdf5_ragged(folder):
    with h5py.File(folder / "rows.h5", "w") as file:
        rows = file.create_dataset("features", (ROWS,), h5py.vlen_dtype(np.float32))
        rows[:] = ragged(row[: 1900 + number % 100] for number, row in enumerate(FEATURES))
        file["targets"] = [f"class {target}" for target in TARGETS]
    return "rows.h5"


@writer
def hdf5_parts(folder):
    for number, rows in enumerate(THIRDS):
        with h5py.File(folder / f"{number}.h5", "w") as file:
            file.create_dataset("features", data=FEATURES[rows], chunks=(10, WIDTH))
            file["targets"] = TARGETS[rows]
    return ""


def cells():
    counts = scipy.sparse.csr_matrix(np.where(FEATURES > 0.4, FEATURES, 0))
    obs = pd.DataFrame({"label": pd.Categorical(np.array(list("abc"))[TARGETS])})
    obs.index = pd.Index([f"cell {row}" for row in range(ROWS)], dtype=object)
    obs["label"] = obs["label"].cat.rename_categories(pd.Index(list("abc"), dtype=object))
    return anndata.AnnData(counts, obs)


@writer
def h5ad(folder):
    cells().write_h5ad(folder / "cells.h5ad", compression="gzip")
    return "cells.h5ad"


@writer
def parquet(folder):
    for number, rows in enumerate(THIRDS):
        table = pa.table({"features": list(FEATURES[rows]), "label": TARGETS[rows].astype(str)})
        pq.write_table(table, folder / f"{number}.parquet", row_group_size=15, use_dictionary=False)
    return "*.parquet"


@writer
def named_parquet(folder):
    frame = pd.DataFrame({"features": list(FEATURES), "label": TARGETS})
    frame.rename(index="row {}".format).to_parquet(
        folder / "rows.parquet", row_group_size=15, use_dictionary=False
    )
    return "rows.parquet"


def in_zarr(folder, **layout):
    group = zarr.open_group(folder / "rows.zarr", mode="w")
    create = getattr(group, "create_array", None) or group.create_dataset
    create("X", shape=FEATURES.shape, dtype="f4", chunks=(10, 1024), **layout)[:] = FEATURES
    create("y", shape=TARGETS.shape, dtype="i8", chunks=(130,))[:] = TARGETS
    return "rows.zarr"


@writer
def zarr_chunks(folder):
    return in_zarr(folder)


@writer
def zarr_shards(folder):
    if zarr.__version__.startswith("2."):
        pytest.skip("zarr 2 has no shards")
    return in_zarr(folder, shards=(100, WIDTH))


def picture(row):
    file, pixels = io.BytesIO(), FEATURES[row].view(np.uint8)[:768].reshape(16, 16, 3)
    Image.fromarray(pixels).save(file, "png")
    return file.getvalue()


@writer
def images(folder):
    for row in range(ROWS):
        (folder / "abc"[row % 3]).mkdir(exist_ok=True)
        (folder / "abc"[row % 3] / f"{row} é.png").write_bytes(picture(row))
    return ""


@writer
def images_packed(folder):
    with tempfile.TemporaryDirectory() as loose:
        assert not main(
            ["repack", str(Path(loose, images(Path(loose)))), "--output", f"{folder}/p.h5"]
        )
    return "p.h5"


@writer
def images_in_parquet(folder):
    column = [{"bytes": picture(row), "path": None} for row in range(ROWS)]
    noted = {"huggingface": json.dumps({"info": {"features": {"image": {"_type": "Image"}}}})}
    table = pa.table({"image": column, "label": TARGETS}, metadata=noted)
    pq.write_table(table, folder / "rows.parquet", row_group_size=20)
    return "rows.parquet"


def assert_same(found, expected):
    assert found.keys() == expected.keys()
    for source in found:
        assert found[source].dtype == expected[source].dtype
        for row, other in zip(found[source], expected[source], strict=True):
            np.testing.assert_array_equal(row, other)
