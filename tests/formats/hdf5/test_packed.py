import os
import pickle
import tarfile

import h5py
import numpy as np
import pytest
import soundfile

import streams
from streams import open_dataset
from streams.cli import main
from streams.cli.repack import repack
from streams.datasets import Subset
from streams.formats.hdf5.writer import Split, write_hdf5
from streams.opening import open_store
from tests.formats.clips import numbers, write


@pytest.fixture
def folder(tmp_path):
    write(tmp_path / "in/train", "no/a.flac", "no/b.wav", "yes/c.flac", "d.wav", length=None)
    return write(tmp_path / "in/test", "no/e.wav", "yes/f.flac").parent


def packed(given, place, **options):
    if isinstance(given, streams.Dataset):
        write_hdf5(place / "out.hdf5", {"train": Split.of(given)})
    else:
        repack(open_store(given, **options), place / "out.hdf5")
    return place / "out.hdf5"


def files_in(path):
    with h5py.File(path) as file:
        stored = file[".encoded/features"][()].tobytes()
        return [stored[start : start + size] for start, size, *_ in file["features"]]


def assert_alike(ours, theirs):
    assert (ours.spec, list(ours.names)) == (theirs.spec, list(theirs.names))
    rows = np.arange(len(theirs))[::-1]
    for source in theirs.sources:
        np.testing.assert_equal(list(ours.read(rows)[source]), list(theirs.read(rows)[source]))


def test_a_folders_files_keep_their_bytes_and_open_to_the_same_rows(folder, tmp_path):
    output = tmp_path / "out.hdf5"
    assert main(["repack", str(folder), "--output", str(output)]) == 0
    names = [name for split in ("train", "test") for name in open_dataset(folder, split).names]
    assert files_in(output) == [(folder / name).read_bytes() for name in names]
    for split in ("train", "test", ["train", "test"]):
        assert_alike(open_dataset(output, split), open_dataset(folder, split))
    again = pickle.loads(pickle.dumps(open_dataset(output)))
    assert again.stored_column("features").lengths().tolist() == [60, 70, 80, 90]
    assert main(["inspect", str(output)]) == 0


def test_lists_subsets_and_packed_files_keep_their_bytes_too(folder, tmp_path):
    train = open_dataset(packed(folder / "train", tmp_path))
    (again := tmp_path / "again").mkdir()
    output = packed(open_dataset([Subset(train, [2, 0]), open_dataset(folder / "test")]), again)
    names = ["train/yes/c.flac", "train/no/a.flac", "test/no/e.wav", "test/yes/f.flac"]
    assert files_in(output) == [(folder / name).read_bytes() for name in names]
    assert numbers(open_dataset(output).whole("features")) == [3, 1, 1, 2]


@pytest.mark.parametrize("mode", ["w", "w:gz"])
def test_a_shards_members_keep_their_bytes(folder, tmp_path, mode):
    files = sorted(folder.glob("train/*/*.flac"))
    shard = tmp_path / ("shard.tar" + ".gz" * mode.endswith("gz"))
    with tarfile.open(shard, mode) as archive:
        for file in files:
            archive.add(file, file.name)
    output = packed(shard, tmp_path)
    assert files_in(output) == [file.read_bytes() for file in files]
    assert_alike(open_dataset(output), open_dataset(shard))


def test_sounds_that_were_averaged_stay_so(folder, tmp_path):
    soundfile.write(folder / "train/no/!.wav", np.tile([0.5, 0.25], (30, 1)), 8000)
    output = packed(folder, tmp_path, mode="mono")
    assert open_dataset(output).read([0])["features"][0].tolist() == [[0.375] * 30]


def test_windows_are_written_as_samples(folder, tmp_path):
    windows = streams.windows(open_dataset(folder), 60)
    found = open_dataset(packed(windows, tmp_path)).whole("features")
    np.testing.assert_array_equal(found, windows.whole("features"), strict=True)


def test_spawned_workers_read_a_packed_file(folder, tmp_path):
    data = streams.semi_supervised(packed(folder, tmp_path), workers=1, processes="spawn")
    assert sorted(numbers(next(iter(data.train))["features_unlabeled"])) == [1, 2, 3, 4]


def test_a_cut_off_flac_file_is_not_packed(folder, tmp_path):
    path = folder / "train/no/a.flac"
    soundfile.write(path, np.random.default_rng(0).uniform(-1, 1, 9000), 8000)
    os.truncate(path, 9000)
    with pytest.raises(ValueError, match=r"a\.flac cannot be read"):
        packed(folder, tmp_path)
    assert not (tmp_path / "out.hdf5").exists()


def test_a_damaged_row_is_refused_by_the_name_of_its_file(folder, tmp_path):
    with h5py.File(output := packed(folder, tmp_path), "a") as file:
        start = file["features"][5, 0]
        file[".encoded/features"][start : start + 4] = 0
        assert file.attrs["streams_format_version"] == 2
    with pytest.raises(ValueError, match=r"'test/yes/f\.flac' of .*out\.hdf5.* cannot be read"):
        open_dataset(output, "test").read([1])
    with h5py.File(output, "a") as file:
        file["features"][0, 1] = 10**9
    with pytest.raises(OSError, match="outside their bytes"):
        open_dataset(output)
