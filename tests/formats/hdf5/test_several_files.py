import os
import pickle
import subprocess
import sys

import h5py
import numpy as np
import pytest

import streams
from streams.cli import main
from streams.formats.hdf5 import catalog
from streams.formats.hdf5.readers.decoded import DecodedColumn
from streams.formats.hdf5.readers.mapped import MappedColumn
from streams.formats.hdf5.store import open_hdf5
from streams.opening import available_splits, open_dataset
from tests.formats.hdf5.helpers import assert_fresh, numbered, numbers, write, write_cells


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


@pytest.mark.parametrize("budget", ["0", "64"])
def test_compressed_files_are_decoded_once_into_one_array(tmp_path, monkeypatch, budget):
    monkeypatch.setenv("STREAMS_MEMORY_MB", budget)
    arrays = [{"X": numbered(20 + n, 3, start=100 * n)} for n in range(3)]
    paths = [write(tmp_path / f"{n}.h5", own, compression="gzip") for n, own in enumerate(arrays)]
    dataset = open_hdf5(paths)
    monkeypatch.setattr(DecodedColumn, "open", None)  # No file keeps rows of its own.
    assert numbers(dataset.read([62, 0, 20, 19])["features"]) == [221, 0, 100, 19]


def test_there_may_be_more_files_than_descriptors(tmp_path):
    files = [shard(tmp_path, start, 1) for start in range(200)]
    code = (
        "import resource, sys; resource.setrlimit(resource.RLIMIT_NOFILE, (180, 180))\n"
        "from streams.formats.hdf5.store import open_hdf5\n"
        "assert open_hdf5(sys.argv[1:]).whole('targets').tolist() == list(range(200))"
    )
    subprocess.run([sys.executable, "-c", code, *files], check=True)


@pytest.mark.parametrize("dtype", ["f4", ">i2"])
@pytest.mark.parametrize("count", [0, 7, 2000])
def test_rows_of_many_files_come_fresh_and_in_order(tmp_path, dtype, count):
    files = [
        write(tmp_path / f"{n}.h5", {"X": numbered(3, 2, start=n, dtype=dtype), "y": list("abc")})
        for n in range(0, 30, 3)
    ]
    rows = np.random.default_rng(0).integers(30, size=count)
    batch = open_hdf5(files).read(rows)
    assert list(batch) == ["features", "targets"]
    np.testing.assert_array_equal(batch["features"], numbered(30, 2)[rows])
    assert batch["targets"].tolist() == ["abc"[row % 3] for row in rows]
    assert_fresh(batch["features"])


def test_steps_over_many_files_open_none_again(tmp_path, monkeypatch):
    read = open_hdf5([shard(tmp_path, n, 1) for n in range(200)]).reader({"y": "targets"})
    monkeypatch.setattr(MappedColumn, "open", None)
    monkeypatch.setattr(os, "open", None)
    assert read(np.arange(200)[::-1])["y"].tolist() == list(range(200))[::-1]


def test_of_files_that_differ_only_in_their_numbers_one_is_examined(tmp_path, monkeypatch):
    examined, contents = [], catalog.contents
    monkeypatch.setattr(catalog, "contents", lambda f: examined.append(f) or contents(f))
    files = [shard(tmp_path, start, 2) for start in range(0, 40, 2)]
    dataset = open_hdf5(files)
    assert (numbers(dataset.whole("features")), len(examined)) == (list(range(40)), 1)
    assert str(files[7]) in dataset.base.parts[7].title
    shard(tmp_path, 14, 3)
    with pytest.raises(OSError, match=r"14\.h5 has changed"):
        dataset.read([14])


def test_of_files_that_differ_only_in_their_length_one_is_examined(tmp_path, monkeypatch):
    examined, contents = [], catalog.contents
    monkeypatch.setattr(catalog, "contents", lambda f: examined.append(f) or contents(f))
    starts = np.cumsum([0, 20, 21, 22, 21, 25, 20]).tolist()
    files = [tmp_path / f"{start}.h5" for start in starts[:-1]]
    for path, start, stop in zip(files, starts, starts[1:], strict=False):
        with h5py.File(path, "w") as file:
            file.attrs["unit"], file["columns"] = "mm", ["left", "right"]
            for split, rows in {
                "test": -np.arange(start, stop + 9),
                "train": range(start, stop),
            }.items():
                file[f"{split}/X"], file[f"{split}/y"] = np.stack([rows, rows], 1), np.array(rows)
    dataset = open_hdf5(files)
    assert (dataset.spec["features"].columns, len(examined)) == (("left", "right"), 1)
    assert dataset.whole("features").tolist() == [[row, row] for row in range(starts[-1])]
    assert dataset.whole("targets").tolist() == list(range(starts[-1]))
    assert open_hdf5(files, "test").whole("targets")[29:31].tolist() == [-20, -21]


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"y": np.arange(6)}, "differ in their number of rows"),
        ({"X": np.zeros((7, 3))}, r"b\.h5"),
        ({"columns": ["left", "up"]}, "'up'|'right'"),
        ({"data": np.zeros((7, 2))}, "ambiguous"),
    ],
)
def test_a_file_of_another_length_that_differs_further_is_examined(tmp_path, change, cause):
    for name, rows, own in (("a.h5", 5, {}), ("b.h5", 7, change)):
        with h5py.File(tmp_path / name, "w") as file:
            file.update(
                {"X": np.zeros((rows, 2)), "y": np.arange(rows), "columns": ["left", "right"]} | own
            )
    with pytest.raises(ValueError, match=cause):
        open_hdf5([tmp_path / "a.h5", tmp_path / "b.h5"])


def test_files_of_other_lengths_keep_their_own_attributes_and_types(tmp_path):
    tables = [("xy", "<f4"), ("yx", "<f4"), ("xy", ">f4"), ("xy", "<f4")]
    for rows, (columns, dtype) in enumerate(tables, 3):
        with h5py.File(tmp_path / f"{rows}.h5", "w") as file:
            file["X"] = np.array([[ord(letter) for letter in columns]] * rows, dtype)
            file["X"].attrs["columns"] = list(columns)
    features = open_hdf5(sorted(tmp_path.glob("*.h5"))).whole("features")
    assert features.tolist() == [[ord("x"), ord("y")]] * 18


def test_files_of_one_size_keep_their_own_columns_and_types(tmp_path):
    def table(name, columns, dtype):
        values = np.array([[ord(letter) for letter in columns]] * 3, dtype)
        return write(tmp_path / name, {"X": values, "columns": np.array(list(columns), "S1")})

    files = [table("a", "xy", "<f4"), table("b", "yx", "<f4"), table("c", "xy", ">f4")]
    assert len({path.stat().st_size for path in files}) == 1
    assert open_hdf5(files).whole("features").tolist() == [[ord("x"), ord("y")]] * 9


def class_of_each(dataset):
    return [(*dataset.spec["targets"].class_names, None)[c] for c in dataset.whole("targets")]


def test_cells_keep_their_classes_and_genes_across_files(tmp_path):
    files = [
        write_cells(tmp_path / "1.h5ad", "ab", "xyz", cell_type=["B", "T"]),
        write_cells(tmp_path / "2.h5ad", "cd", "zx", sparse=False, cell_type=["T", "NK"]),
    ]
    with pytest.raises(ValueError, match=r"'y'.*join='inner'"):
        open_dataset(files)
    output = tmp_path / "out.hdf5"
    assert main(["repack", *map(str, files), "--join", "inner", "--output", str(output)]) == 0
    joined = open_dataset(files, join="inner")
    for dataset in (joined, pickle.loads(pickle.dumps(joined)), open_dataset(output)):
        assert class_of_each(dataset) == ["B", "T", "T", "NK"]
        assert (dataset.spec["features"].columns, dataset.names) == (("x", "z"), tuple("abcd"))
        assert (dataset.whole("features") % 100).tolist() == [[ord("x") % 100, ord("z") % 100]] * 4


@pytest.mark.parametrize("others", [{}, {"batch": ["p", "q"]}])
@pytest.mark.parametrize(
    "sources", [None, ["features", "targets"], {"features": "X", "targets": "obs/cell_type"}]
)
def test_a_file_without_the_column_of_labels_has_no_labels(tmp_path, others, sources):
    bare = write_cells(tmp_path / "1.h5ad", "ab", **others)
    files = [bare, write_cells(tmp_path / "2.h5ad", "cd", cell_type=["T", "B"])]
    assert class_of_each(open_dataset(files, sources=sources)) == [None, None, "T", "B"]
    assert available_splits(files, sources=sources) == ("train",)
    data = streams.semi_supervised(files, sources=sources, batch_size=2)
    assert data.selection.labeled.tolist() == [2, 3]
    assert main(["inspect", *map(str, files)]) == 0
    if others or sources:
        with pytest.raises((KeyError, ValueError), match=r"1\.h5ad"):
            open_dataset([bare, bare], sources=sources)


def test_labels_are_not_dropped_because_another_split_has_none(tmp_path):
    arrays = {"X_train": numbered(2, 3), "y_train": [0, 1], "X_test": numbered(2, 3)}
    files = [write(tmp_path / "a", arrays), write(tmp_path / "b", arrays | {"y_test": [0, 1]})]
    with pytest.raises(ValueError, match="Open each split on its own"):
        open_dataset(files, ["train", "test"])


def test_labels_that_a_file_may_have_are_never_dropped(tmp_path):
    first = write_cells(tmp_path / "1.h5ad", "ab", cell_type=["T", "B"])
    second = write_cells(tmp_path / "2.h5ad", "cd", batch=["p", "q"], Cell_Type=["T", "B"])
    with pytest.raises(ValueError, match=r"2\.h5ad is ambiguous.*'targets': 'obs/Cell_Type'"):
        open_dataset([first, second])
    with pytest.raises(KeyError, match="Did you mean 'obs/Cell_Type'"):
        open_dataset([first, second], sources={"features": "X", "targets": "obs/cell_type"})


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
