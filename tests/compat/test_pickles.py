"""Pickles that a release wrote go on with the batches that they would have given then."""

import json
import os
import pickle
import shutil
from pathlib import PurePosixPath

import numpy as np
import pytest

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
        found = super().find_class(module, name)
        if name != "Identity":
            return found
        by_size = {path.stat().st_size: os.stat(path) for path in self.files.iterdir()}
        return type(name, (), {"__new__": lambda _, inode, size, time: found.of(by_size[size])})


@pytest.mark.parametrize("name", stored.CASES)
@pytest.mark.parametrize("version", VERSIONS, ids=lambda folder: folder.name)
def test_a_released_pickle_goes_on_as_it_would_have(version, name, files):
    expected = json.loads((version / "sequels.json").read_text())[name]
    with (version / f"{name}.pkl").open("rb") as file:
        thing = Relocating(file, files).load()
    again = pickle.loads(pickle.dumps(thing))
    assert stored.sequel(thing) == stored.sequel(again) == expected


@pytest.mark.parametrize("name", stored.CASES)
def test_the_same_program_gives_what_the_first_release_gave(name):
    expected = json.loads((VERSIONS[0] / "sequels.json").read_text())[name]
    assert stored.sequel(pickle.loads(pickle.dumps(stored.started(name)))) == expected
