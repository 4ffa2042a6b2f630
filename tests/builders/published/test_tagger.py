import hashlib
import json
import shutil
from contextlib import ExitStack

import h5py
import numpy as np
import pytest

import streams
from streams.builders import build
from streams.builders.inputs import Inputs
from streams.builders.published import shapes, textured_mnist
from streams.opening import available_splits, open_dataset
from tests.builders.helpers import NOT_PUBLISHED, idx_folder

RECIPES = {
    "shapes50k20x20": shapes.shapes,
    "freq20-1mnist": textured_mnist.one_digit,
    "freq20-2mnist": textured_mnist.two_digits,
}


@pytest.mark.parametrize("name", RECIPES)
def test_the_rows_equal_the_originals(request, recorded, tmp_path, name):
    """Checked on their way to the writer, as the three files would take two gigabytes."""
    original = json.loads((recorded / "tagger-datasets.json").read_text())[name]
    sources = original["sources"]
    folder = request.getfixturevalue("shared") / "data" / "mnist" if "mnist" in name else None
    digests = {source: hashlib.sha256() for source in sources if "sha256" in sources[source]}
    probes = {source: {} for source in sources if "probe" in sources[source]}
    done = 0
    with ExitStack() as stack:
        for part, split in RECIPES[name](Inputs(name, folder, tmp_path / "out", stack)).items():
            assert [done, done + split.rows] == original["splits"].pop(part)
            assert {s: (list(spec.shape), spec.dtype) for s, spec in split.spec.items()} == {
                s: (known["shape"][1:], known["dtype"]) for s, known in sources.items()
            }
            for batch in split.batches:
                for source, digest in digests.items():
                    digest.update(np.ascontiguousarray(batch[source]))
                rows = range(done, done + len(batch["features"]))
                for source, found in probes.items():
                    for row in (row for row in sources[source]["probe"] if int(row) in rows):
                        values = batch[source][int(row) - done].ravel()
                        found[row] = values @ np.arange(1, len(values) + 1) / len(values)
                done = rows.stop
    assert not original["splits"]
    for source, digest in digests.items():
        assert digest.hexdigest() == sources[source]["sha256"]
    for source, found in probes.items():
        assert found == pytest.approx(sources[source]["probe"], abs=1e-3)


@pytest.fixture
def two_digits(tmp_path):
    idx_folder(tmp_path / "in", train=120, test=10)
    return build("freq20-2mnist", folder=tmp_path / "in")


@pytest.mark.filterwarnings(NOT_PUBLISHED)
def test_two_digits_are_balanced_on_the_first_label(two_digits):
    data = streams.semi_supervised("freq20-2mnist", labeled=20, batch_size=10)
    first_labels = data.dataset.read(data.selection.labeled)["targets"][:, 0]
    assert np.bincount(first_labels).tolist() == [2] * 10
    assert available_splits("freq20-2mnist") == ("train", "valid", "test")


@pytest.mark.filterwarnings(NOT_PUBLISHED)
def test_the_label_column_is_known_by_path_also_for_taggers_own_file(two_digits, tmp_path):
    assert open_dataset(shutil.copy(two_digits, tmp_path / "renamed.h5")).label_column == 0
    with h5py.File(two_digits, "r+") as file:
        del file.attrs["streams_provenance"], file.attrs["streams_format_version"]
        del file["targets"].attrs["label_column"]
    original = two_digits.rename(two_digits.with_name("freq20-2MNIST_compressed.h5"))
    assert open_dataset(original).label_column == open_dataset("freq20-2mnist").label_column == 0
    assert open_dataset(original.rename(tmp_path / "unknown.h5")).label_column is None
