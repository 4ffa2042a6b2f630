"""A pickle whose file was copied to another machine, under the same path."""

import os
import pickle
import shutil
import time

import h5py
import numpy as np
import pytest

import streams
from streams.formats import copies
from streams.formats.local import StoredFile
from streams.fuel.datasets import H5PYDataset
from streams.fuel.schemes import SequentialScheme
from streams.fuel.streams import DataStream
from tests.formats.hdf5.helpers import numbered, numbers, write_fuel


@pytest.fixture(params=["hashed whole", "sampled"])
def path(tmp_path, monkeypatch, request):
    if request.param == "sampled":
        monkeypatch.setattr(copies, "_WHOLE_BYTES", 20_000)
        monkeypatch.setattr(copies, "_SAMPLED_BYTES", 1)
    arrays = {"features": numbered(400, 50), "targets": np.arange(400) % 4, "z": numbered(400, 50)}
    return write_fuel(tmp_path / "rows.h5", arrays, {"train": (0, 400)})


def move(path, edit=lambda file: None):
    with h5py.File(shutil.copy(path, path.with_name("copy")), "r+") as file:
        edit(file)
    os.replace(path.with_name("copy"), path)


def test_a_loader_resumes_on_a_copy_and_on_a_copy_of_that(path):
    loader = streams.semi_supervised(path, labeled=8, batch_size=4).train
    batches = iter(loader)
    next(batches)
    saved, expected = pickle.dumps(loader), [next(batches), next(batches)]
    for batch in expected:
        move(path)
        loader = pickle.loads(saved)
        np.testing.assert_equal(next(iter(loader)), batch)
        saved = pickle.dumps(loader)


def test_a_fuel_iterator_resumes_on_a_copy(path):
    dataset = H5PYDataset(path, ["train"], sources=["features"])
    epoch = DataStream(dataset, iteration_scheme=SequentialScheme(400, 2)).get_epoch_iterator()
    next(epoch)
    saved = pickle.dumps(epoch)
    move(path)
    assert numbers(next(pickle.loads(saved))[0]) == [2, 3]


@pytest.mark.parametrize(("source", "rows"), [("targets", 200), ("features", slice(None))])
def test_a_copy_with_other_values_is_refused(path, source, rows):
    saved = pickle.dumps(streams.open_dataset(path))
    move(path, edit=lambda file: file[source].__setitem__(rows, 3))
    with pytest.raises(OSError, match="has changed"):
        pickle.loads(saved).read([0])


def test_a_file_edited_in_place_is_refused_however_small_the_change(path):
    saved = pickle.dumps(streams.open_dataset(path))
    with h5py.File(path, "r+") as file:
        file["features"][300, 7] = 0
    os.utime(path, (5, 5))
    with pytest.raises(OSError, match="has changed"):
        pickle.loads(saved).read([0])


def test_a_new_version_of_the_same_size_and_time_is_refused(path):
    os.utime(path, (5, 5))
    saved = pickle.dumps(streams.open_dataset(path))
    time.sleep(0.02)  # The system's clock for files ticks slowly.
    with h5py.File(path, "r+") as file:
        file["features"][...] = 0
    os.utime(path, (5, 5))
    with pytest.raises(OSError, match="has changed"):
        pickle.loads(saved).read([0])


@pytest.mark.parametrize(
    ("modified", "copy", "is_taken"),
    [
        (5_000_000_123, shutil.copy2, True),
        (5_000_000_123, shutil.copy, False),
        (5 * 10**9, shutil.copy2, False),
    ],
)
def test_the_first_releases_pickles_take_only_a_copy_that_kept_a_precise_time(
    path, modified, copy, is_taken
):
    os.utime(path, ns=(modified, modified))
    file = object.__new__(StoredFile)
    file.__setstate__({"path": path, "identity": StoredFile(path).identity, "_handle": None})
    os.replace(copy(path, path.with_name("copy")), path)
    if is_taken:
        file.check()
    else:
        with pytest.raises(OSError, match="has changed"):
            file.check()
