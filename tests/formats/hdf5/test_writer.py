import json
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import h5py
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from streams import files
from streams.datasets import ArrayDataset
from streams.formats.hdf5.writer import Split, write_hdf5
from streams.opening import available_splits, open_dataset
from streams.spec import Spec, ragged
from tests.builders.helpers import everything, peak_bytes

both_layouts = pytest.mark.parametrize("compress", [False, True])

OUT_OF_SPACE = """
import resource, sys
import numpy as np
from streams.formats.hdf5.writer import Split, write_hdf5
from streams.spec import Spec, ragged

resource.setrlimit(resource.RLIMIT_FSIZE, (200_000, 200_000))
rows = np.random.default_rng(0).random((10, 500))
for compress, shape in [(False, 500), (True, 500), (False, None)]:
    batches = [{"features": rows if shape else ragged(rows)}] * 100
    try:
        split = Split(1000, {"features": Spec([shape], float)}, batches)
        write_hdf5(sys.argv[1], {"train": split}, compress=compress)
    except OSError as error:
        print(error)
"""


def numbered(start, stop, width=80):
    return np.arange(start, stop, dtype=np.float32)[:, None].repeat(width, axis=1)


def split_of(**arrays):
    return Split.of(ArrayDataset(arrays))


def one_by_one(rows, batches):
    spec = {"features": Spec((80,), np.float32)}
    return {"train": Split(rows, spec, ({"features": batch} for batch in batches))}


@given(
    sizes=st.lists(st.integers(0, 5), min_size=1, max_size=4),
    shape=st.sampled_from([(), (1,), (3, 2), (300,), (2, 9, 17)]),
    dtype=st.sampled_from(["u1", "?", ">i2", "<i8", "f2", ">f4", "c8", "S3"]),
    compress=st.booleans(),
)
def test_what_is_written_is_read_back(tmp_path_factory, sizes, shape, dtype, compress):
    path = tmp_path_factory.mktemp("written") / "file.hdf5"
    rows = np.random.default_rng(0).integers(0, 100, (sum(sizes), *shape)).astype(dtype)
    batches = [{"features": part} for part in np.split(rows, np.cumsum(sizes)[:-1])]
    split = Split(len(rows), {"features": Spec(shape, dtype)}, batches)
    write_hdf5(path, {"train": split}, compress=compress)
    with h5py.File(path) as file:
        np.testing.assert_array_equal(file["features"][...], rows)
        assert file["features"].dtype == rows.dtype.newbyteorder("=")


def test_the_split_table_has_the_fields_of_one_that_fuel_wrote(tmp_path, recorded):
    splits = {
        "train": split_of(features=numbered(0, 3), targets=[0, 1, 2]),
        "unlabeled": split_of(features=numbered(3, 5)),
        "test": split_of(features=numbered(5, 6), targets=[5]),
    }
    write_hdf5(tmp_path / "file", splits)
    with (
        h5py.File(tmp_path / "file") as ours,
        h5py.File(recorded / "fuel-files/layouts.hdf5") as its,
    ):
        table = ours.attrs["split"]
        assert table.dtype == its.attrs["split"].dtype
        assert not any(table["indices"])
    assert table[["split", "source", "start", "stop", "available"]].tolist() == [
        (b"train", b"features", 0, 3, True),
        (b"train", b"targets", 0, 3, True),
        (b"unlabeled", b"features", 3, 5, True),
        (b"unlabeled", b"targets", 0, 0, False),
        (b"test", b"features", 5, 6, True),
        (b"test", b"targets", 3, 4, True),
    ]
    test = everything(tmp_path / "file", "test")
    assert (test["features"][0, 0], test["targets"][0]) == (5, 5)


def test_arrays_are_contiguous_and_aligned_even_after_an_odd_number_of_bytes(tmp_path):
    split = split_of(targets=np.zeros(3, np.uint8), features=numbered(0, 3))
    write_hdf5(tmp_path / "file", {"train": split})
    with h5py.File(tmp_path / "file") as file:
        assert file["features"].id.get_offset() % 64 == 0


def test_compression_gives_each_wide_row_a_chunk_and_leaves_labels_contiguous(tmp_path):
    split = split_of(features=numbered(0, 3), targets=[0, 1, 2])
    write_hdf5(tmp_path / "file", {"train": split}, compress=True)
    with h5py.File(tmp_path / "file") as file:
        assert (file["features"].chunks, file["features"].compression) == ((1, 80), "gzip")
        assert file["targets"].chunks is None


@both_layouts
@pytest.mark.parametrize("shapes", [[(2, 3), (3, 2), (1, 6)], [(1, 1)], [(0, 2), (4, 1)]])
def test_ragged_rows_keep_their_shapes(tmp_path, shapes, compress):
    rows = [np.arange(a * b, dtype=np.int16).reshape(a, b) + a for a, b in shapes]
    spec = {"features": Spec((None, None), np.int16, ("height", "width"))}
    split = Split(len(rows), spec, [{"features": ragged(rows)}])
    write_hdf5(tmp_path / "file", {"train": split}, compress=compress)
    for found, row in zip(everything(tmp_path / "file")["features"], rows, strict=True):
        np.testing.assert_array_equal(found, row, strict=True)
    assert open_dataset(tmp_path / "file").spec["features"].axes == ("height", "width")


def test_text_and_names_outside_ascii_are_kept(tmp_path):
    write_hdf5(tmp_path / "file", {"prüfung": split_of(features=[1, 2], größe=["ß", "犬"])})
    with h5py.File(tmp_path / "file") as file:
        assert file["größe"].asstr()[...].tolist() == ["ß", "犬"]
    assert available_splits(tmp_path / "file") == ("prüfung",)


def test_more_class_names_than_fit_a_plain_attribute_are_kept(tmp_path):
    spec = {"targets": Spec((), np.int64, (), [f"class {n}" for n in range(22_000)])}
    write_hdf5(tmp_path / "file", {"train": Split(1, spec, [{"targets": np.array([7])}])})
    assert open_dataset(tmp_path / "file").spec == spec


def test_splits_of_different_dtypes_share_the_wider_one(tmp_path):
    train, test = split_of(features=np.uint8([200])), split_of(features=np.int8([-1]))
    write_hdf5(tmp_path / "file", {"train": train, "test": test})
    assert everything(tmp_path / "file", ["train", "test"])["features"].tolist() == [200, -1]


@pytest.mark.parametrize("other", [np.zeros((1, 3)), np.array([["a", "b"]])])
def test_splits_that_cannot_share_an_array_are_refused(tmp_path, other):
    splits = {"train": split_of(features=np.zeros((1, 2))), "test": split_of(features=other)}
    with pytest.raises(ValueError, match=r"in 'test', but \(2,\) float64 in 'train'"):
        write_hdf5(tmp_path / "file", splits)


@pytest.mark.parametrize(
    ("batches", "message"),
    [
        ([numbered(0, 3)], "3 of its 10 rows"),
        ([numbered(0, 6), numbered(6, 12)], "more than its 10 rows"),
        ([numbered(0, 3), numbered(3, 10, width=1)], r"At row 3 .* is \(7, 1\) and not \(7, 80\)"),
    ],
)
def test_batches_that_are_not_as_declared_write_nothing(tmp_path, batches, message):
    with pytest.raises(ValueError, match=message):
        write_hdf5(tmp_path / "file", one_by_one(10, batches))
    assert not any(tmp_path.iterdir())


@both_layouts
def test_a_failure_after_3_of_10_rows_leaves_no_new_file_and_the_old_one_intact(tmp_path, compress):
    def failing():
        yield numbered(0, 3)
        raise RuntimeError("the input went away")

    write_hdf5(tmp_path / "old", one_by_one(2, [numbered(0, 2)]))
    old = (tmp_path / "old").read_bytes()
    for name in ("old", "new"):
        with pytest.raises(RuntimeError, match="went away"):
            write_hdf5(tmp_path / name, one_by_one(10, failing()), compress=compress)
    assert [(path.name, path.read_bytes()) for path in tmp_path.iterdir()] == [("old", old)]


def test_running_out_of_space_is_an_error_in_every_layout_and_not_a_crash(tmp_path):
    (tmp_path / "file").write_bytes(b"old")
    command = [sys.executable, "-c", OUT_OF_SPACE, tmp_path / "file"]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    assert done.stdout.count("Free some space") == 3
    assert done.stderr == ""
    assert [path.read_bytes() for path in tmp_path.iterdir()] == [b"old"]


def test_a_file_larger_than_the_disk_is_refused_before_a_row_is_read(tmp_path):
    with pytest.raises(OSError, match=r"needs 320,000,000,000 MB, but its disk has"):
        write_hdf5(tmp_path / "file", one_by_one(10**15, map(pytest.fail, ["a row was read"])))


@pytest.mark.parametrize("nameless", [True, False])
def test_two_writers_at_once_leave_the_whole_file_of_one(tmp_path, monkeypatch, nameless):
    if not nameless:
        monkeypatch.setattr(files, "_nameless_file", lambda folder: None)
    together = threading.Barrier(2)

    def write(value):
        together.wait()
        write_hdf5(tmp_path / "file", one_by_one(300, [numbered(value, value + 1)] * 300))

    with ThreadPoolExecutor(2) as threads:
        list(threads.map(write, [1, 2]))
    assert np.unique(everything(tmp_path / "file")["features"]).tolist() in ([1], [2])


@both_layouts
def test_one_batch_is_held_at_a_time(tmp_path, compress):
    spec = {"features": Spec((1 << 16,), np.uint8)}
    batches = ({"features": np.zeros((8, 1 << 16), np.uint8)} for _ in range(64))
    splits = {"train": Split(512, spec, batches)}
    assert peak_bytes(lambda: write_hdf5(tmp_path / "file", splits, compress=compress)) < 8 << 20


def version_1(path):
    """Write what tests/recorded/formats/dataset-1.hdf5 holds."""
    spec = {
        "features": Spec((80,), np.float32, ("feature",)),
        "tokens": Spec((None,), np.int16, ("time",)),
        "targets": Spec((2,), np.int64, ("index",), ("cat", "Bär")),
    }

    def split(start, stop, sources):
        batch = {
            "features": numbered(start, stop),
            "tokens": ragged(np.arange(row + 1) for row in range(start, stop)),
            "targets": np.array([[row % 2, 0] for row in range(start, stop)]),
        }
        return Split(stop - start, {source: spec[source] for source in sources}, [batch])

    splits = {"train": split(0, 4, spec), "unlabeled": split(4, 6, ["features", "tokens"])}
    write_hdf5(path, splits, compress=True, provenance={"builder": "example"}, label_column=0)
    return path


@pytest.mark.parametrize("made", ["by version 1", "now"])
def test_a_file_of_format_version_1_opens(tmp_path, recorded, made):
    path = version_1(tmp_path / "file") if made == "now" else recorded / "formats/dataset-1.hdf5"
    train = open_dataset(path)
    assert train.spec["features"] == Spec((80,), np.float32, ("feature",))
    assert (train.spec["targets"].class_names, train.label_column) == (("cat", "Bär"), 0)
    assert train.read([3, 0])["targets"].tolist() == [[1, 0], [0, 0]]
    unlabeled = everything(path, "unlabeled")
    assert unlabeled.keys() == {"features", "tokens"}
    assert unlabeled["features"][:, 0].tolist() == [4, 5]
    assert unlabeled["tokens"][0].tolist() == [0, 1, 2, 3, 4]
    with h5py.File(path) as file:
        assert file.attrs["streams_format_version"] == 1
        assert json.loads(file.attrs["streams_provenance"]) == {"builder": "example"}


def test_the_same_rows_give_the_same_bytes(tmp_path):
    assert version_1(tmp_path / "a").read_bytes() == version_1(tmp_path / "b").read_bytes()
