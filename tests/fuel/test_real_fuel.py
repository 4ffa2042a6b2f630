"""Comparisons with Fuel 0.2.0 itself, which `scripts/install_fuel.py` installs."""

import gzip
import importlib
import json
import os
import pickle
import random
import struct
import subprocess
import sys
from functools import partial

import numpy as np
import pytest

import install_fuel
import streams
from streams.formats.hdf5.writer import Split, write_hdf5
from streams.fuel import as_dataset, as_stream
from streams.fuel.tagger import DATASETS, Dataset, SemiDataStream, setup_data
from streams.spec import ragged
from tests.fuel import driver
from tests.fuel.helpers import batches_of, column, settings
from tests.fuel.recipes import DIGESTS, call, digest, random_pipeline, regrouped_pipeline

pytestmark = pytest.mark.real_fuel

PIPELINES = 500
ON_THIS_PYTHON = (
    "import sys, runpy, install_fuel; install_fuel.use_patched(); "
    "runpy.run_path(sys.argv[1], run_name='__main__')"
)


@pytest.fixture(scope="module", autouse=True)
def _installed():
    if not (install_fuel.RELEASED.is_dir() and install_fuel.use_patched()):
        pytest.fail("The real Fuel is not installed. Run: make test-fuel")


@pytest.fixture
def fuel():
    for module in ("datasets", "schemes", "streams", "transformers"):
        importlib.import_module(f"fuel.{module}")
    return sys.modules["fuel"]


def ask(copy, function, calls):
    """Run one of the driver's functions in one copy of the real Fuel, for each of `calls`."""
    if copy == "released":
        command, path = [install_fuel.PYTHON2], install_fuel.RELEASED
    else:
        command, path = (
            [sys.executable, "-c", ON_THIS_PYTHON],
            install_fuel.FOLDER.parent / "scripts",
        )
    done = subprocess.run(
        [*command, driver.__file__],
        input=json.dumps([function, calls], default=str),
        env=os.environ | {"PYTHONPATH": str(path)},
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)


both_copies = pytest.mark.parametrize("copy", ["released", "patched"])


def comparable(copy):
    pipelines = {seed: random_pipeline(seed) for seed in range(PIPELINES)}
    return {s: p.recipe for s, p in pipelines.items() if copy == "released" or not p.needs_numpy_1}


@both_copies
def test_random_pipelines_give_equal_batches(copy, layouts_file):
    recipes, folder = comparable(copy), str(layouts_file.parent)
    theirs = ask(copy, "pipeline", [[recipe, folder] for recipe in recipes.values()])
    assert len(theirs) > PIPELINES / 2
    for (seed, recipe), expected in zip(recipes.items(), theirs, strict=True):
        assert driver.pipeline("streams.fuel", recipe, folder) == expected, f"seed {seed}"


def assert_agree(copy, function, calls):
    for asked, expected in zip(calls, ask(copy, function, calls), strict=True):
        assert getattr(driver, function)("streams.fuel", *asked) == expected, asked


def regrouped(copy, count):
    pipelines = map(regrouped_pipeline, range(count))
    return [p.recipe for p in pipelines if copy == "released" or not p.needs_numpy_1]


@both_copies
@pytest.mark.parametrize("way", ["pipeline", "epochs"])
def test_pipelines_that_regroup_filter_and_pad_give_equal_batches(copy, way):
    recipes = regrouped(copy, PIPELINES)
    steps = ["Cache", "Filter", "SortMapping", "Unpack", "Padding"]
    for name in steps + ["ToBytes"] * (copy == "released"):
        assert sum(f".{name}'" in str(recipe) for recipe in recipes) > 10
    assert_agree(copy, way, [[recipe, ""] for recipe in recipes])


@both_copies
def test_background_processes_give_equal_epochs(copy):
    recipes = [call("transformers.MultiProcessing", recipe, 3) for recipe in regrouped(copy, 30)]
    assert_agree(copy, "epochs", [[recipe, ""] for recipe in recipes])


@both_copies
def test_cross_validation_gives_equal_folds(copy):
    schemes = {"SequentialExampleScheme": {}, "ShuffledScheme": {"batch_size": 3}}
    calls = [
        [name, rows, count, options | {"strict": strict}]
        for name, options in schemes.items()
        for rows in (2, 10, 12)
        for count in (1, 3, 4)
        for strict in (True, False)
    ]
    assert_agree(copy, "folds", calls)


@both_copies
def test_axis_labels_get_equal_verdicts(copy):
    choose, labels = random.Random(0).choice, [["batch", "index"], ["index"], None]
    asked = [[[labels[0], choose(labels), choose("ab")] for _ in range(5)] for _ in range(20)]
    assert_agree(copy, "verdicts", [[calls] for calls in asked])


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_mnist_as_floats_has_the_pixels_of_its_converter(dtype, tmp_path):
    for part in ("train", "t10k"):
        images = tmp_path / f"{part}-images-idx3-ubyte.gz"
        images.write_bytes(gzip.compress(struct.pack(">4I", 2051, 1, 16, 16) + bytes(range(256))))
        (tmp_path / f"{part}-labels-idx1-ubyte").write_bytes(struct.pack(">2IB", 2049, 1, 7))
    options = {"folder": tmp_path, "output": tmp_path / "out.hdf5", "check": False}
    ours = streams.open_dataset(streams.builders.build("mnist", dtype=dtype, **options))
    theirs = ask("released", "mnist_pixels", [[images, dtype]])
    assert [driver.plain(ours.whole("features"))] == theirs


def test_the_recorded_digests_are_the_released_fuels(layouts_file, tmp_path):
    calls = [[random_pipeline(seed).recipe, layouts_file.parent] for seed in range(300)]
    found = [digest(result) for result in ask("released", "pipeline", calls)]
    (tmp_path / DIGESTS.name).write_text(json.dumps(found, indent=0) + "\n")
    assert json.loads(DIGESTS.read_text()) == found, f"If the recipes changed, copy {tmp_path}/*"


def test_pipelines_that_mix_its_classes_with_ours_give_the_same_batches(layouts_file):
    folder, either = (
        str(layouts_file.parent),
        partial(random.Random(0).choice, ["fuel", "streams.fuel"]),
    )
    for seed, recipe in comparable("patched").items():
        ours = driver.pipeline("streams.fuel", recipe, folder)
        assert driver.run(recipe, either, folder) == ours, f"seed {seed}"


@both_copies
@pytest.mark.parametrize("compress", [False, True])
def test_fuel_reads_what_the_writer_writes(copy, compress, tmp_path):
    numbers = np.arange(9)
    arrays = {
        "features": (numbers[:, None, None] + np.ones((9, 8, 9))).astype("float32"),
        "targets": numbers[:, None].astype("uint8"),
        "images": ragged(np.full((row % 3 + 1, 2), row, "int16") for row in numbers),
    }
    parts = {"train": slice(0, 4), "test": slice(4, 7), "unlabeled": slice(7, 9)}
    data = {name: {s: array[rows] for s, array in arrays.items()} for name, rows in parts.items()}
    del data["unlabeled"]["targets"]
    path = tmp_path / "ours.hdf5"
    splits = {name: Split.of(streams.ArrayDataset(part)) for name, part in data.items()}
    write_hdf5(path, splits, compress=compress)

    calls = [[path, [name], in_memory] for name in data for in_memory in (False, True)]
    for asked, found in zip(calls, ask(copy, "read", calls), strict=True):
        written = {source: array[::-1] for source, array in data[asked[1][0]].items()}
        assert found["data"] == driver.plain(written)
        assert found == driver.read("streams.fuel", *asked)


@both_copies
@pytest.mark.parametrize("compression", [None, "gzip"])
@pytest.mark.parametrize("author", ["fuel", "streams.fuel"])
def test_both_read_the_same_from_a_file_that_either_wrote(copy, compression, author, tmp_path):
    path = tmp_path / "written.hdf5"
    if (author, copy) == ("fuel", "patched") and np.lib.NumpyVersion(np.__version__) >= "2.5.0":
        pytest.skip("Fuel's own create_split_array fails on NumPy 2.5")
    if author == "fuel":
        ask(copy, "write", [[path, compression]])
    else:
        driver.write(author, path, compression)
    sets = [["train"], ["test"], ["unlabeled"], ["test", "train"], ["test", "unlabeled"]]
    calls = [[path, names, in_memory] for names in sets for in_memory in (False, True)]
    assert [driver.read("streams.fuel", *asked) for asked in calls] == ask(copy, "read", calls)
    assert streams.open_dataset(path, "test").whole("numbers").tolist() == [1, 3, 5, 9]


def its_stream(fuel, path, rows, batch_size):
    dataset = fuel.datasets.H5PYDataset(str(path), ("train",), sources=("features",))
    scheme = fuel.schemes.SequentialScheme(rows, batch_size)
    stream = fuel.streams.DataStream(dataset, iteration_scheme=scheme)
    return fuel.transformers.Rename(stream, {"features": "theirs"})


def test_its_stream_is_either_side_of_a_semi_stream_and_pickles(fuel, rows_file):
    as_labeled = SemiDataStream(its_stream(fuel, rows_file, 3, 2), batches_of(6, 2))
    assert column(as_labeled, "theirs") == [[0, 1], [2], [0, 1]]
    as_unlabeled = SemiDataStream(batches_of(2, 2), its_stream(fuel, rows_file, 5, 2))
    epoch = as_unlabeled.get_epoch_iterator(as_dict=True)
    next(epoch)
    assert column(pickle.loads(pickle.dumps(epoch)), "theirs") == [[2, 3], [4]]


@pytest.mark.parametrize("in_memory", [False, True])
def test_its_dataset_in_the_registry_gives_the_same_batches(
    fuel, rows_file, in_memory, monkeypatch
):
    classes = partial(fuel.datasets.H5PYDataset, str(rows_file), load_in_memory=in_memory)
    monkeypatch.setitem(DATASETS, "theirs", partial(Dataset, classes, dim=(2,), has_valid=True))
    theirs, ours = (
        setup_data(settings(name, labeled_samples=20)) for name in ("theirs", rows_file)
    )
    for key in ("features_labeled", "features_unlabeled"):
        assert column(theirs.train, key) == column(ours.train, key)


@pytest.mark.parametrize("options", [{}, {"workers": 2}, {"workers": 2, "processes": True}])
def test_its_dataset_feeds_semi_supervised(fuel, rows_file, options):
    dataset = as_dataset(fuel.datasets.H5PYDataset(str(rows_file), ("train",)))
    theirs = streams.semi_supervised(dataset, labeled=10, batch_size=30, **options)
    ours = streams.semi_supervised(rows_file, labeled=10, batch_size=30)
    for key in ("features_labeled", "features_unlabeled"):
        assert column(theirs.train, key) == column(ours.train, key)
    theirs.train.close()


def test_its_ragged_and_iterable_datasets_become_core_datasets(fuel, layouts_file):
    theirs = as_dataset(fuel.datasets.H5PYDataset(str(layouts_file), ("train",)))
    ours = streams.open_dataset(layouts_file)
    assert theirs.spec["images"] == ours.spec["images"]
    assert driver.plain(theirs.read([5, 1, 5])) == driver.plain(ours.read([5, 1, 5]))
    iterable = as_dataset(fuel.datasets.IterableDataset({"features": range(4)}))
    assert iterable.read([3, 0])["features"].tolist() == [3, 0]


def test_its_transformers_work_on_a_loader_and_on_setup_data(fuel, rows_file):
    def make_streams():
        loader = streams.semi_supervised(rows_file, labeled=10, batch_size=30).train
        return as_stream(loader), setup_data(settings(rows_file, labeled_samples=20)).train

    key = "features_unlabeled"
    for stream, twin in zip(make_streams(), make_streams(), strict=True):
        kept = fuel.transformers.FilterSources(fuel.transformers.Flatten(stream), (key,))
        doubled = fuel.transformers.ScaleAndShift(kept, 2, 0)
        assert column(doubled, key) == [[2 * row for row in rows] for rows in column(twin, key)]
