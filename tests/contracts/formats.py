"""The same rows in every format, written by its own package. Each row holds its own number.

A new format needs a function here. It returns what to open, and any names that its rows have.
"""

import h5py
import numpy as np
import pytest

ROWS = 12
FEATURES = np.arange(ROWS, dtype=np.float32).repeat(4).reshape(ROWS, 4)
TARGETS = np.arange(ROWS) // 6
NAMES = [f"row{number:02}" for number in range(ROWS)]

WRITERS = []


def writer(*marks):
    def listed(write):
        WRITERS.append(pytest.param(write, id=write.__name__, marks=marks))
        return write

    return listed


def frame():
    import pandas as pd

    return pd.DataFrame(FEATURES, columns=list("abcd")).assign(label=TARGETS)


def cells():
    import anndata
    import pandas as pd
    from scipy import sparse

    obs = pd.DataFrame({"label": pd.Categorical.from_codes(TARGETS, ["B", "T"])}, NAMES)
    return anndata.AnnData(sparse.csr_matrix(FEATURES), obs, pd.DataFrame(index=list("abcd")))


@writer()
def hdf5(folder):
    with h5py.File(folder / "rows.h5", "w") as file:
        file.update(X=FEATURES, y=TARGETS)
    return folder / "rows.h5", None


@writer()
def npy_folder(folder):
    np.save(folder / "X.npy", FEATURES)
    np.save(folder / "y.npy", TARGETS)
    return folder, None


@writer()
def npz(folder):
    np.savez(folder / "rows.npz", X=FEATURES, y=TARGETS)
    return folder / "rows.npz", None


@writer()
def npz_compressed(folder):
    np.savez_compressed(folder / "rows.npz", X=FEATURES, y=TARGETS)
    return folder / "rows.npz", None


@writer()
def matlab(folder):
    from scipy.io import savemat

    savemat(folder / "rows.mat", {"X": FEATURES, "y": TARGETS[:, None]}, do_compression=True)
    return folder / "rows.mat", None


def _zarr(folder, version):
    import zarr

    if version == 3 and zarr.__version__.startswith("2."):
        pytest.skip("This Python's zarr writes only version 2.")
    options = {} if zarr.__version__.startswith("2.") else {"zarr_format": version}
    group = zarr.open_group(str(folder / "rows.zarr"), mode="w", **options)
    group["X"], group["y"] = FEATURES, TARGETS
    return folder / "rows.zarr", None


@writer()
def zarr_2(folder):
    return _zarr(folder, 2)


@writer()
def zarr_3(folder):
    return _zarr(folder, 3)


@writer()
def sparse_in_a_mapping(folder):
    from scipy import sparse

    return {"features": sparse.csr_matrix(FEATURES), "targets": TARGETS}, None


@writer()
def anndata_object(folder):
    return cells(), NAMES


@writer()
def anndata_zarr(folder):
    cells().write_zarr(folder / "cells.zarr")
    return folder / "cells.zarr", NAMES


@writer()
def anndata_files(folder):
    for part, rows in enumerate([slice(8), slice(8, None)]):
        cells()[rows].copy().write_h5ad(folder / f"cells{part}.h5ad", compression="gzip")
    return folder / "*.h5ad", NAMES


@writer()
def csv(folder):
    frame().to_csv(folder / "rows.csv", index=False)
    return folder / "rows.csv", None


@writer()
def parquet(folder):
    frame().set_axis(NAMES).to_parquet(folder / "rows.parquet", row_group_size=5)
    return folder / "rows.parquet", NAMES


@writer()
def parquet_folder(folder):
    frame()[:8].to_parquet(folder / "part-0.parquet", index=False)
    frame()[8:].iloc[:, ::-1].to_parquet(folder / "part-1.parquet", index=False)
    return folder, None


@writer()
def arrow(folder):
    frame().to_feather(folder / "rows.arrow")
    return folder / "rows.arrow", None


@writer()
def json_lines(folder):
    frame().to_json(folder / "rows.jsonl", orient="records", lines=True)
    return folder / "rows.jsonl", None


@writer()
def mixed_list(folder):
    frame()[:4].to_csv(folder / "first.csv", index=False)
    frame()[4:].to_parquet(folder / "second.parquet", index=False)
    return [folder / "first.csv", folder / "second.parquet"], None


@writer()
def pandas(folder):
    return frame().set_axis(NAMES), NAMES


@writer()
def polars(folder):
    import polars as pl

    return pl.from_pandas(frame()), None


@writer()
def arrow_table(folder):
    import pyarrow as pa

    return pa.Table.from_pandas(frame()), None


@writer(pytest.mark.frameworks)
def hugging_face(folder):
    import datasets

    return datasets.Dataset.from_pandas(frame()), None


@writer(pytest.mark.frameworks)
def hugging_face_folder(folder):
    import datasets

    datasets.DatasetDict(train=hugging_face(folder)[0]).save_to_disk(folder / "rows")
    return folder / "rows", None


@writer()
def shards(folder):
    import webdataset

    with webdataset.ShardWriter(str(folder / "part-%02d.tar"), maxcount=8, verbose=0) as sink:
        for name, row, target in zip(NAMES, FEATURES, TARGETS, strict=True):
            sink.write({"__key__": name, "npy": row, "cls": int(target)})
    return folder / "part-{00..01}.tar", NAMES


@writer()
def sounds(folder):
    import soundfile

    names = [f"{target}/{name}.wav" for name, target in zip(NAMES, TARGETS, strict=True)]
    for name, row in zip(names, FEATURES, strict=True):
        (folder / name).parent.mkdir(exist_ok=True)
        soundfile.write(folder / name, row, 16000, subtype="FLOAT")
    return folder, names


def _pictures():
    from PIL import Image

    return [Image.new("RGB", (8, 6), (number,) * 3) for number in range(ROWS)]


@writer()
def images(folder):
    names = [f"{target}/{name}.png" for name, target in zip(NAMES, TARGETS, strict=True)]
    for name, picture in zip(names, _pictures(), strict=True):
        (folder / name).parent.mkdir(exist_ok=True)
        picture.save(folder / name)
    return folder, names


@writer()
def packed_images(folder):
    from streams.cli.repack import repack
    from streams.opening import open_store

    (loose := folder.with_name(f"{folder.name}-loose")).mkdir()
    names = images(loose)[1]
    repack(open_store(loose), folder / "rows.hdf5")
    return folder / "rows.hdf5", names


@writer()
def image_shards(folder):
    import webdataset

    with webdataset.ShardWriter(str(folder / "part-%02d.tar"), maxcount=8, verbose=0) as sink:
        for name, picture, target in zip(NAMES, _pictures(), TARGETS, strict=True):
            sink.write({"__key__": name, "png": picture, "cls": int(target)})
    return folder / "part-{00..01}.tar", NAMES
