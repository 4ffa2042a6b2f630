import pickle
import subprocess
import sys

import h5py
import numpy as np
import pytest

from streams.formats.hdf5.store import open_hdf5
from streams.opening import available_splits
from tests.formats.hdf5.helpers import assert_fresh, numbered, numbers, write


def shard(folder, start, count, **storage):
    arrays = {"X": numbered(count, 3, start=start), "y": np.arange(start, start + count)}
    return write(folder / f"{start}.h5", arrays, **storage)


def scan(folder, number, shape, **storage):
    image = numbered(*shape, start=number)
    return write(folder / f"{number}.h5", {"image": image, "label": image > 5}, **storage)


def test_files_follow_in_the_order_given_whatever_their_storage(tmp_path):
    files = [
        shard(tmp_path, 20, 12, compression="gzip"),
        shard(tmp_path, 5, 0),
        shard(tmp_path, 0, 2),
    ]
    batch = open_hdf5(files).read([13, 0, 11, 12, 0])
    assert numbers(batch["features"]) == batch["targets"].tolist() == [1, 20, 31, 0, 20]


def test_only_splits_that_all_files_have_are_offered(tmp_path):
    both = write(tmp_path / "both.h5", {"X_train": numbered(2, 3), "X_test": numbered(2, 3)})
    one = write(tmp_path / "one.h5", {"X": numbered(2, 3)})
    assert available_splits([both, one]) == ("train",)
    with pytest.raises(KeyError, match=r"no split 'test' in .*one.h5"):
        open_hdf5([both, one], "test")


@pytest.mark.parametrize(
    ("arrays", "cause"),
    [
        ({"X": numbered(2, 3), "y": [[0, 1]] * 2}, r"\(2,\)"),
        ({"X": numbered(2, 4), "y": [0, 1]}, r"\(4,\)"),
    ],
)
def test_a_file_that_differs_is_named(tmp_path, arrays, cause):
    with pytest.raises(ValueError, match=cause) as caught:
        open_hdf5([shard(tmp_path, 0, 2), write(tmp_path / "odd.h5", arrays)])
    assert "odd.h5" in str(caught.value)


def test_fixed_text_takes_the_width_of_the_widest_file(tmp_path):
    words = [b"ox", b"horse"]
    files = [write(tmp_path / f"{len(w)}.h5", {"X": [[0]], "y": np.array([w])}) for w in words]
    assert open_hdf5(files).whole("targets").tolist() == words


def test_enums_that_disagree_are_joined_by_name(tmp_path):
    files = [
        write(tmp_path / f"{name}.h5", {"X": [[0]], "y": np.zeros(1, h5py.enum_dtype({name: 0}))})
        for name in ("cat", "dog")
    ]
    dataset = open_hdf5(files)
    assert h5py.check_enum_dtype(dataset.spec["targets"].dtype) == {"cat": 0, "dog": 1}
    assert dataset.whole("targets").tolist() == [0, 1]


def test_files_share_one_memory_budget(tmp_path, monkeypatch):
    monkeypatch.setenv("STREAMS_MEMORY_MB", "1")
    files = [shard(tmp_path, start, 30_000, chunks=True) for start in (0, 30_000)]
    assert "into memory" in open_hdf5(files[0]).storage("features")
    assert "into memory" not in open_hdf5(files).storage("features")


def test_there_may_be_more_files_than_descriptors(tmp_path):
    files = [shard(tmp_path, start, 1) for start in range(200)]
    code = (
        "import resource, sys; resource.setrlimit(resource.RLIMIT_NOFILE, (180, 180))\n"
        "from streams.formats.hdf5.store import open_hdf5\n"
        "assert open_hdf5(sys.argv[1:]).whole('targets').tolist() == list(range(200))"
    )
    subprocess.run([sys.executable, "-c", code, *files], check=True)


@pytest.mark.parametrize(
    ("files", "error"), [([], ValueError), ({"a", "b"}, TypeError), (3, TypeError)]
)
def test_what_is_not_a_list_of_files_is_refused(files, error):
    with pytest.raises(error):
        open_hdf5(files)


@pytest.mark.parametrize("storage", [{}, {"compression": "gzip"}, {"compression": "lzf"}])
def test_each_file_can_be_one_example_of_its_own_shape(tmp_path, storage):
    files = [scan(tmp_path, 7, (2, 4, 5), **storage), scan(tmp_path, 3, (6, 4, 3), **storage)]
    dataset = pickle.loads(pickle.dumps(open_hdf5(files, one_row_per_file=True)))
    assert dataset.names == tuple(map(str, files))
    assert dataset.spec["features"].shape == (None, 4, None)
    batch = dataset.read([1, 0, 1])
    assert numbers(batch["features"]) == [3, 7, 3]
    np.testing.assert_array_equal(batch["features"][0], numbered(6, 4, 3, start=3), strict=True)
    np.testing.assert_array_equal(batch["targets"][1], numbered(2, 4, 5, start=7) > 5)
    assert_fresh(batch["features"][0])


@pytest.mark.parametrize("labels", [[4, 2], ["healthy", "ill"]])
def test_examples_of_one_shape_make_a_plain_batch(tmp_path, labels):
    files = [
        write(tmp_path / f"{n}.h5", {"raw": numbered(2, 2, start=n, dtype=">i2"), "label": label})
        for n, label in enumerate(labels)
    ]
    batch = open_hdf5(files, one_row_per_file=True).read([1, 0])
    assert (batch["features"].shape, numbers(batch["features"])) == ((2, 2, 2), [1, 0])
    assert batch["targets"].tolist() == labels[::-1]
    assert_fresh(batch["features"])


def test_images_with_masks_are_refused_until_it_is_stated_what_a_row_is(tmp_path):
    files = [scan(tmp_path, number, (4, 4)) for number in (0, 1)]
    with pytest.raises(ValueError, match=r"features' shape.*one_row_per_file=True"):
        open_hdf5(files)
    assert len(open_hdf5(files, one_row_per_file=True)) == 2
    assert len(open_hdf5(files, one_row_per_file=False)) == 8


@pytest.mark.parametrize("label", [np.zeros((5, 5)), 1])
def test_files_whose_rows_do_not_line_up_suggest_one_row_per_file(tmp_path, label):
    files = [
        write(tmp_path / name, {"image": np.zeros((2, 5, 5)), "label": label}) for name in "ab"
    ]
    with pytest.raises(ValueError, match="one_row_per_file=True"):
        open_hdf5(files)


def test_an_example_that_differs_is_named(tmp_path):
    first = scan(tmp_path, 0, (4, 4))
    with pytest.raises(ValueError, match=r"1.h5.*same axes"):
        open_hdf5([first, scan(tmp_path, 1, (4, 4, 4))], one_row_per_file=True)
    files = [first, write(tmp_path / "bare.h5", {"image": np.zeros((4, 4))})]
    with pytest.raises(ValueError, match=r"bare.h5 has the sources 'features',.*unlabeled="):
        open_hdf5(files, one_row_per_file=True)
    assert len(open_hdf5(files, one_row_per_file=True, sources=["features"])) == 2


def test_an_example_that_changed_is_not_read(tmp_path):
    dataset = open_hdf5([scan(tmp_path, 0, (4, 4))], one_row_per_file=True)
    scan(tmp_path, 0, (5, 5))
    with pytest.raises(OSError, match="changed"):
        dataset.read([0])


def test_labels_and_floats_of_two_widths_are_read_as_the_wider(tmp_path):
    narrow = write(tmp_path / "a.h5", {"X": numbered(2, 3), "y": np.array([0, -1], "i1")})
    wide = write(tmp_path / "b.h5", {"X": numbered(1, 3, dtype="f8", start=2), "y": [300]})
    batch = open_hdf5([narrow, wide]).read([1, 2])
    assert (numbers(batch["features"]), batch["features"].dtype) == ([1, 2], np.float64)
    assert batch["targets"].tolist() == [-1, 300]


def test_pixels_of_two_depths_are_refused(tmp_path):
    files = [write(tmp_path / f"{t}.h5", {"X": numbered(2, 3, dtype=t)}) for t in ("u1", "u2")]
    with pytest.raises(ValueError, match=r"uint16 in .* but .* uint8"):
        open_hdf5(files)
