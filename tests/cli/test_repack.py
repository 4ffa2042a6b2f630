import tracemalloc

import h5py
import numpy as np
import pytest

from streams.cli import main
from streams.formats.hdf5.dialects.fuel import provenance
from streams.formats.hdf5.store import open_hdf5
from streams.formats.hdf5.writer import Split, write_hdf5
from streams.opening import available_splits, open_dataset
from streams.spec import Spec
from tests.formats.hdf5.helpers import flip_a_bit, numbered, write, write_fuel, write_matlab


@pytest.fixture
def output(tmp_path):
    return tmp_path / "out.hdf5"


def repack(output, *words):
    return main(["repack", *map(str, words), "--output", str(output)])


def assert_same_data(output, original, **options):
    assert available_splits(output) == available_splits(original, **options)
    for split in available_splits(output):
        new, old = open_hdf5(output, split), open_hdf5(original, split, **options)
        assert (len(new), new.label_column) == (len(old), old.label_column)
        assert {s: (spec.dtype, spec.axes, spec.class_names) for s, spec in new.spec.items()} == {
            s: (spec.dtype, spec.axes, spec.class_names) for s, spec in old.spec.items()
        }
        for source in old.sources:
            for found, expected in zip(new.whole(source), old.whole(source), strict=True):
                np.testing.assert_array_equal(found, expected)


@pytest.mark.parametrize(
    ("options", "reader"), [([], "memory map"), (["--compress"], "holds 1 row")]
)
def test_every_split_keeps_its_rows_in_the_new_layout(tmp_path, output, options, reader):
    arrays = {"X_train": numbered(30, 100), "y_train": ["a", "é"] * 15, "X_val": numbered(9, 100)}
    path = write(tmp_path / "in.h5", arrays, compression="gzip")
    assert repack(output, path, *options) == 0
    assert_same_data(output, path)
    assert reader in open_hdf5(output).storage("features")


@pytest.mark.parametrize("name", ["layouts.hdf5", "rows.hdf5"])
def test_files_that_fuel_wrote_keep_their_ragged_rows_and_axis_labels(recorded, output, name):
    assert repack(output, recorded / "fuel-files" / name) == 0
    assert_same_data(output, recorded / "fuel-files" / name)


def test_class_names_notes_and_history_are_carried_over(tmp_path, output):
    spec = {"targets": Spec((2,), int, class_names=["cat", "dog"])}
    splits = {"train": Split(2, spec, [{"targets": np.eye(2, dtype=int)}])}
    extras = {"provenance": {"builder": "pets"}, "notes": {"columns": ["mass"]}, "label_column": 1}
    write_hdf5(tmp_path / "in.h5", splits, **extras)
    assert repack(output, tmp_path / "in.h5") == 0
    assert_same_data(output, tmp_path / "in.h5")
    with h5py.File(output) as file:
        assert provenance(file)["earlier"] == {"builder": "pets"}
        assert file["columns"][0] == b"mass"


def test_an_enum_keeps_its_names(tmp_path, output):
    arrays = {"X": numbered(2, 3), "y": np.array([0, 4], h5py.enum_dtype({"a": 0, "b": 4}))}
    assert repack(output, write(tmp_path / "in.h5", arrays)) == 0
    assert h5py.check_enum_dtype(open_hdf5(output).spec["targets"].dtype) == {"a": 0, "b": 4}


def test_a_matlab_file_comes_out_with_its_rows_first(tmp_path, output):
    path = write_matlab(tmp_path / "in.mat", {"X": numbered(10, 4), "y": numbered(10, 1)})
    assert repack(output, path) == 0
    with h5py.File(output) as file:
        np.testing.assert_array_equal(file["features"], numbered(10, 4))


def test_one_file_for_each_example_becomes_a_ragged_source(tmp_path, output):
    files = [write(tmp_path / f"{n}.h5", {"image": numbered(n, 3), "label": n}) for n in (4, 2)]
    assert repack(output, *files, "--one-row-per-file") == 0
    assert_same_data(output, files, one_row_per_file=True)


def test_it_names_what_it_leaves_behind(tmp_path, output, capsys):
    assert repack(output, write(tmp_path / "in.h5", {"X": numbered(5, 3), "mean": [1, 2, 3]})) == 0
    assert "Not copied as sources: 'mean'\n" in capsys.readouterr().out


def test_an_ambiguous_file_is_refused_with_the_options_that_settle_it(tmp_path, output, capsys):
    path = write(tmp_path / "in.h5", {"X": numbered(5, 3), "data": numbered(5, 3)})
    assert repack(output, path) == 1
    assert "--source features=X" in capsys.readouterr().err
    assert repack(output, path, "--source", "features=X") == 0


def test_no_input_is_overwritten_even_behind_a_link(tmp_path, output, capsys):
    before = write(output, {"X": numbered(5, 3), "notes": [1]}).read_bytes()
    for path in (output, write(tmp_path / "in.h5", {"X": h5py.ExternalLink(output.name, "X")})):
        assert repack(output, path) == 1
        assert "also an input" in capsys.readouterr().err
    assert output.read_bytes() == before


def test_a_damaged_input_leaves_the_old_output_whole(tmp_path, output):
    path = write(tmp_path / "in.h5", {"X": numbered(5, 30)}, chunks=(1, 30), compression="gzip")
    flip_a_bit(path, "X", (3, 0))
    output.write_text("old")
    assert repack(output, path) == 1
    assert output.read_text() == "old"
    assert {file.name for file in tmp_path.iterdir()} == {"in.h5", "out.hdf5"}


def test_memory_does_not_grow_with_the_input_and_no_copy_is_left(tmp_path, output, monkeypatch):
    monkeypatch.setenv("STREAMS_CACHE", str(tmp_path / "cache"))
    peaks = []
    for count in (3000, 9000):
        path = write(tmp_path / "in.h5", {"X": np.ones((count, 2500), "f4")}, chunks=(500, 50))
        tracemalloc.start()
        assert repack(output, path) == 0
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
        path.unlink(), output.unlink()
    assert peaks[1] < 1.3 * peaks[0]
    assert not list((tmp_path / "cache").iterdir())


def test_a_file_that_is_known_by_its_name_is_known_after_repacking(tmp_path, output):
    arrays = {"features": numbered(4, 2), "targets": numbered(4, 2, dtype="u1")}
    original = write_fuel(tmp_path / "freq20-2MNIST_compressed.h5", arrays, {"train": (0, 4)})
    assert repack(output, original) == 0
    assert open_dataset(output).label_column == open_dataset(original).label_column == 0


def test_rows_that_were_files_keep_their_names(tmp_path, output):
    files = [write(tmp_path / name, {"image": numbered(3, 2)}) for name in "ba"]
    assert repack(output, *files, "--one-row-per-file") == 0
    with h5py.File(output) as file:
        assert file["file_names"].asstr()[...].tolist() == list(map(str, files))


def test_an_output_that_ends_as_a_folder_gets_a_file_in_it(tmp_path):
    assert repack(f"{tmp_path}/new/", write(tmp_path / "in.h5", {"X": numbered(2, 2)})) == 0
    assert len(open_dataset(tmp_path / "new" / "in-repacked.hdf5")) == 2


def test_splits_whose_classes_and_columns_differ_are_matched_by_name(tmp_path, output):
    with h5py.File(tmp_path / "in.h5", "w") as file:
        for split, names in {"train": ["ant", "bee"], "test": ["cat", "bee"]}.items():
            file[f"{split}/X"], file[f"{split}/y"] = [[1, 2]] * 2, [0, 1]
            file[f"{split}/y"].attrs["class_names"] = names
            file[f"{split}/X"].attrs["columns"] = ["a", "b"] if split == "train" else ["b", "a"]
    assert repack(output, tmp_path / "in.h5") == 0
    test = open_dataset(output, "test")
    assert [test.spec["targets"].class_names[c] for c in test.whole("targets")] == ["cat", "bee"]
    assert test.whole("features").tolist() == [[2, 1]] * 2


def test_it_names_what_it_leaves_behind_in_an_npz(tmp_path, output, capsys):
    np.savez(path := tmp_path / "in.npz", X=numbered(5, 3), mean=[1, 2, 3], id=list("abcde"))
    assert repack(output, path, "--names", "id") == 0
    assert "Not copied as sources: 'mean'\n" in capsys.readouterr().out
