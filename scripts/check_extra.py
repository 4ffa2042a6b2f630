"""Use one of the package's extras, where no other is installed. Usage: check_extra.py EXTRA"""

import sys
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

import h5py
import numpy as np

import streams
from streams import transforms

ROWS = np.random.default_rng(0).integers(256, size=(8, 64), dtype=np.uint8)


def filters(folder: Path) -> None:
    import hdf5plugin

    with h5py.File(folder / "rows.h5", "w") as file:
        file.create_dataset("features", data=ROWS, **hdf5plugin.Zstd())
    assert np.array_equal(_features(folder / "rows.h5"), ROWS)


def augment(folder: Path) -> None:
    rows = np.resize(ROWS, (4000, 3, 64, 64))
    assert _features({"features": rows}, transforms.RandAugment()).shape == rows.shape


def tables(folder: Path) -> None:
    import pyarrow as pa
    import pyarrow.parquet as pq

    labels = ["cat", "dog"] * 4
    pq.write_table(pa.table({"pixels": list(ROWS), "label": labels}), folder / "rows.parquet")
    assert np.array_equal(_features(folder / "rows.parquet"), ROWS)


def zarr(folder: Path) -> None:
    from zarr import save_array

    save_array(str(folder / "rows.zarr"), ROWS)
    assert np.array_equal(_features(folder / "rows.zarr"), ROWS)


def audio(folder: Path) -> None:
    import soundfile

    for number, row in enumerate(ROWS):
        soundfile.write(folder / f"{number}.flac", row / 256, 16_000)
    assert np.array_equal(np.stack(list(_features(folder))).reshape(ROWS.shape), ROWS / 256)


def images(folder: Path) -> None:
    from PIL import Image

    for number, row in enumerate(ROWS):
        Image.fromarray(row.reshape(8, 8)).convert("RGB").save(folder / f"{number}.jpg")
    assert _features(folder, transforms.ResizedCrop(4)).shape == (8, 3, 4, 4)


def remote(folder: Path) -> None:
    from servers import FolderServer

    with FolderServer(folder) as server:
        np.save(folder / "rows.npy", ROWS)
        pool = streams.open_dataset("s3://bucket/rows.npy", storage_options=server.storage_options)
        assert np.array_equal(_features(pool), ROWS)


def _features(given: Any, *steps: Any) -> Any:
    dataset = given if isinstance(given, streams.Dataset) else streams.open_dataset(given)
    stream = streams.Stream(dataset, streams.Sequential(len(dataset), len(dataset)))
    for step in steps:
        stream = stream.map(step)
    return streams.Loader(stream).batch_at(0)["features"]


CHECKS: list[Callable[[Path], None]] = [filters, augment, tables, zarr, audio, images, remote]

if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        {check.__name__: check for check in CHECKS}[sys.argv[1]](Path(scratch))
