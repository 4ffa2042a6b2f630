import pickle
import shutil

import h5py
import numpy as np
import pytest

import streams
from streams.builders import locate
from streams.datasets import ArrayDataset
from streams.opening import available_splits, open_dataset

ARRAYS = {"X": np.arange(4), "y": np.arange(4) + 10, "other": np.arange(4) + 20}


def test_a_name_opens_its_built_file():
    assert available_splits("digits") == ("train", "test")
    assert len(open_dataset("digits", ["train", "test"])) == 1797
    assert open_dataset("digits", "test", sources=["targets"]).sources == ("targets",)


def test_a_path_or_several_open_as_files(tmp_path, monkeypatch):
    shutil.copy(locate("digits"), tmp_path / "copy")
    monkeypatch.chdir(tmp_path)
    assert len(open_dataset("copy")) == len(open_dataset(tmp_path / "copy")) == 1500
    assert len(open_dataset(path for path in [locate("digits"), "copy"])) == 3000


def test_an_open_file_keeps_its_splits_and_is_not_loaded_as_a_mapping():
    with h5py.File(locate("digits")) as file:
        assert available_splits(file) == ("train", "test")
        assert len(open_dataset(file)) == 1500


def test_a_mistyped_name_gets_the_nearest_one():
    with pytest.raises(KeyError, match=r"no file or dataset 'mnsit'.* Did you mean 'mnist'"):
        open_dataset("mnsit")


def test_a_missing_file_is_not_taken_for_a_name():
    with pytest.raises(FileNotFoundError, match=r"absent\.h5"):
        open_dataset("absent.h5")


@pytest.mark.parametrize("given", [np.zeros((3, 2)), (np.zeros(3), np.zeros(3)), None, 5])
def test_what_is_no_dataset_gets_the_forms_that_are(given):
    with pytest.raises(TypeError, match="'features': X"):
        open_dataset(given)


@pytest.mark.parametrize("given", [ARRAYS, ArrayDataset(ARRAYS)], ids=["mapping", "dataset"])
class TestInMemory:
    def test_it_has_the_training_split_alone(self, given):
        assert available_splits(given) == ("train",)
        assert open_dataset(given).sources == ("X", "y", "other")
        with pytest.raises(KeyError, match="no split 'test'"):
            open_dataset(given, "test")

    def test_sources_narrow_it(self, given):
        assert open_dataset(given, sources=["y", "X"]).sources == ("y", "X")
        assert open_dataset(given, sources="other").sources == ("other",)

    def test_sources_rename_it(self, given):
        dataset = open_dataset(given, sources={"features": "X", "targets": "y"})
        batch = pickle.loads(pickle.dumps(dataset)).read([3, 1])
        assert {key: rows.tolist() for key, rows in batch.items()} == {
            "features": [3, 1],
            "targets": [13, 11],
        }
        assert dataset.whole("targets").tolist() == [10, 11, 12, 13]

    def test_unknown_sources_and_options_for_files_are_refused(self, given):
        with pytest.raises(KeyError, match="no source 'z'"):
            open_dataset(given, sources=["z"])
        with pytest.raises(TypeError, match="'one_row_per_file' applies to HDF5"):
            open_dataset(given, one_row_per_file=True)


@pytest.mark.parametrize(
    "sources",
    [None, ["features", "targets"], {"features": "X_train", "targets": "y_train"}],
    ids=str,
)
def test_the_front_door_opens_a_file_once_for_all_its_splits_and_closes_it(
    tmp_path, monkeypatch, sources
):
    with h5py.File(tmp_path / "rows.h5", "w") as file:
        for split in ("train", "valid", "test"):
            file.update({f"X_{split}": np.zeros((4, 2)), f"y_{split}": np.arange(4) % 2})
    opened, start = [], h5py.File.__init__

    def noting(self, name, *arguments, **options):
        opened.extend([self] * (name == tmp_path / "rows.h5"))
        start(self, name, *arguments, **options)

    monkeypatch.setattr(h5py.File, "__init__", noting)
    data = streams.semi_supervised(tmp_path / "rows.h5", sources=sources)
    assert None not in (data.valid, data.test)
    assert [bool(file) for file in opened] == [False]
