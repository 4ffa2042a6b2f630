"""Pickles that a release wrote go on with the batches that they would have given then."""

import copy
import io
import os
import pickle
import shutil
from pathlib import PurePosixPath

import h5py
import numpy as np
import pytest

import streams
from streams import compat
from streams.formats.hdf5.store import HDF5Store
from streams.formats.local import StoredFile
from tests.compat import stored

VERSIONS = sorted(stored.FILES.parent.glob("pickles-*"))


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    return shutil.copytree(stored.FILES, tmp_path_factory.mktemp("pickles") / "files")


class Relocating(pickle.Unpickler):
    """Loads a pickle as if it had been made over `files`, whose paths and inodes it holds."""

    def __init__(self, file, files):
        super().__init__(file)
        self.files = files

    def find_class(self, module, name):
        if name == "PosixPath":
            return lambda *parts: self.files / PurePosixPath(*parts).name
        if np.lib.NumpyVersion(np.__version__) < "2.0.0":
            module = module.replace("numpy._core", "numpy.core")
            if name == "__randomstate_ctor":
                pytest.skip("NumPy 1 cannot load the generators that NumPy 2 has pickled.")
        found = super().find_class(module, name)
        if name != "Identity":
            return found
        by_size = {path.stat().st_size: os.stat(path) for path in self.files.iterdir()}
        return type(name, (), {"__new__": lambda _, inode, size, time: found.of(by_size[size])})


@pytest.fixture
def relocated_recipes(files, monkeypatch):
    """The same for recipes, which hold paths as text."""

    def here(path):
        return files / PurePosixPath(path).name

    def store(self, paths, **options):
        HDF5Store.__init__(self, map(here, paths), **options)

    monkeypatch.setattr(HDF5Store, "_remake", store)
    monkeypatch.setattr(StoredFile, "_remake", lambda self, path, **_: self.__init__(here(path)))


@pytest.mark.parametrize("name", stored.CASES)
@pytest.mark.parametrize("version", VERSIONS, ids=lambda folder: folder.name)
def test_a_released_pickle_goes_on_as_it_would_have(version, name, files, relocated_recipes):
    expected = stored.recorded_sequel(version, name)
    with (version / f"{name}.pkl").open("rb") as file:
        thing = Relocating(file, files).load()
    again = pickle.loads(pickle.dumps(thing))
    assert stored.sequel(thing) == stored.sequel(again) == expected


@pytest.mark.parametrize("name", stored.CASES)
def test_the_same_program_gives_what_the_first_release_gave(name):
    expected = stored.recorded_sequel(VERSIONS[0], name)
    assert stored.sequel(pickle.loads(pickle.dumps(stored.started(name)))) == expected


@pytest.mark.parametrize("name", stored.CASES)
@pytest.mark.parametrize("version", VERSIONS, ids=lambda folder: folder.name)
def test_released_states_and_pickles_meet_those_of_today(version, name, files, relocated_recipes):
    def loaders(thing):
        if isinstance(thing, streams.SemiSupervised):
            return [thing.train, thing.valid, thing.labels_only, thing.mixed, thing.in_order()]
        return [thing] * isinstance(thing, streams.Loader)

    with (version / f"{name}.pkl").open("rb") as file:
        pickled = loaders(Relocating(file, files).load())
    recorded = stored.recorded_sequel(version, name)
    sequels = recorded if len(pickled) > 1 else [recorded]
    for old, new, (state, batches) in zip(
        pickled, loaders(stored.CASES[name]()), sequels[: len(pickled)], strict=True
    ):
        for loader, other in ((old, new), (new, old)):
            loader.load_state_dict(other.state_dict())
            loader.load_state_dict(state)
            assert stored.sequel(loader) == [state, batches]


@pytest.mark.parametrize("name", stored.CASES)
def test_a_new_pickle_names_no_private_module_of_the_core(name):
    modules = set()

    class Noting(pickle.Unpickler):
        def find_class(self, module, name):
            modules.add(module)
            return super().find_class(module, name)

    Noting(io.BytesIO(pickle.dumps(stored.started(name)))).load()
    own = {module for module in modules if module.startswith("streams")}
    assert {m for m in own if not m.startswith("streams.fuel")} <= {
        "streams.compat",
        "streams.spec",
    }


def test_the_pickles_of_this_version_are_recorded():
    assert VERSIONS[-1].name == f"pickles-{compat.VERSION}"


def test_a_pickle_of_a_later_version_is_refused(monkeypatch):
    later = pickle.dumps(stored.started("views"))
    monkeypatch.setattr(compat, "VERSION", compat.VERSION - 1)
    with pytest.raises(ValueError, match="Upgrade streams"):
        pickle.loads(later)


def test_a_recipe_refuses_a_file_that_was_written_to(tmp_path):
    path = shutil.copy(stored.FILES / "fuel.hdf5", tmp_path)
    pickled = pickle.dumps(stored.experiment(path).train)
    with h5py.File(path, "r+") as file:
        file["features"][0] = 99
    with pytest.raises(OSError, match="has changed since it was opened"):
        pickle.loads(pickled).batch_at(0)


class Restoring:
    def __setstate__(self, state):
        vars(self).update(state, restored=True)


class Slotted(streams.ArrayDataset):
    __slots__ = ("note",)


class Mixed(streams.ArrayDataset, Restoring):
    pass


@pytest.mark.parametrize("again", [copy.copy, copy.deepcopy])
def test_what_users_assign_and_their_subclasses_state_are_kept(again):
    arrays, file = stored.arrays(), streams.open_dataset(stored.FILES / "fuel.hdf5")
    for thing in (streams.ArrayDataset(arrays), Slotted(arrays), file, stored.by_hand()):
        thing.note, thing.label_column = "mine", 1
        assert (again(thing).note, again(thing).label_column) == ("mine", 1)
    assert again(Mixed(arrays)).restored


def test_a_copy_of_a_dataset_keeps_the_rows_of_a_deleted_file(tmp_path):
    dataset = streams.open_dataset(shutil.copy(stored.FILES / "fuel.hdf5", tmp_path))
    dataset.read([1])
    (tmp_path / "fuel.hdf5").unlink()
    assert copy.copy(dataset).read([1])["features"].tolist() == [[1, 21]]
