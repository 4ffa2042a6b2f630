"""Finding the sources and splits of files that declare none."""

import h5py
import numpy as np
import pytest

from streams.formats.entries import AmbiguousFileError
from streams.formats.hdf5 import contents
from streams.formats.hdf5.store import open_hdf5
from streams.opening import available_splits
from tests.formats.hdf5.helpers import numbered, numbers, write

X, Y = numbered(6, 2), np.arange(6)


@pytest.fixture
def holding(tmp_path):
    return lambda arrays, **storage: write(tmp_path / "data.h5", arrays, **storage)


def rows_of(dataset):
    """The row numbers in the features, which the targets have to share."""
    batch = dataset.read(range(len(dataset)))
    assert numbers(batch["features"]) == batch["targets"].ravel().tolist()
    return numbers(batch["features"])


@pytest.mark.parametrize(
    ("features", "targets"),
    [
        ("features", "targets"),
        ("X", "y"),
        ("x", "Y"),
        ("data", "label"),
        ("Data", "Labels"),
        ("data", "target"),
        ("IMAGES", "LABELS"),
        ("run 1/images", "run 1/labels"),
        ("spectra", "labels"),
    ],
)
def test_usual_names_are_found_in_any_case(holding, features, targets):
    path = holding({features: X, targets: Y})
    assert available_splits(path) == ("train",)
    assert open_hdf5(path).sources == ("features", "targets")
    assert rows_of(open_hdf5(path)) == list(range(6))


@pytest.mark.parametrize("valid", ["val", "valid", "Validation", "dev"])
@pytest.mark.parametrize(
    ("features", "targets"),
    [
        ("{}/data", "{}/target"),
        ("{}_set_x", "{}_set_y"),
        ("X_{}", "y_{}"),
        ("{}X", "{}Y"),
        ("x{}", "y{}"),
        ("{}-images", "{}-labels"),
        ("images/{}", "labels/{}"),
        ("{0}/{0}_img", "{0}/{0}_labels"),
        ("{}", "{}_labels"),
        ("{}_set/spectra", "{}_set/y"),
    ],
)
def test_splits_are_found_in_groups_prefixes_and_suffixes(holding, features, targets, valid):
    arrays = {}
    for split, rows in {"train": slice(0, 3), valid: slice(3, 4), "test": slice(4, 6)}.items():
        arrays.update({features.format(split): X[rows], targets.format(split): Y[rows]})
    path = holding(arrays)
    assert available_splits(path) == ("train", "valid", "test")
    assert [rows_of(open_hdf5(path, split)) for split in ("train", valid)] == [[0, 1, 2], [3]]
    assert rows_of(open_hdf5(path, ["test", "train"])) == [4, 5, 0, 1, 2]


def test_arrays_without_a_split_are_the_training_rows_beside_other_splits(holding):
    path = holding({"X": X[:4], "y": Y[:4], "X_test": X[4:], "X_unlabelled": X})
    assert available_splits(path) == ("train", "test", "unlabeled")
    assert rows_of(open_hdf5(path)) == [0, 1, 2, 3]
    assert open_hdf5(path, "test").sources == ("features",)


def test_other_arrays_are_sources_only_if_they_have_a_row_for_each_example(holding):
    others = {"train_mask": X, "train_mean": X[0], "train_seed": 3, "meta/train_ids": Y}
    dataset = open_hdf5(holding({"train_x": X, "train_y": Y, **others}))
    assert dataset.sources == ("features", "targets", "mask")


def test_a_list_of_names_called_labels_is_not_the_targets(holding):
    assert rows_of(open_hdf5(holding({"X": X, "y": Y, "labels": [b"a", b"b"]}))) == list(range(6))


@pytest.mark.parametrize(("first", "names"), [(0, ("non-cat", "cat")), (1, ())])
def test_a_list_of_class_names_is_used_only_for_codes_from_zero(holding, first, names):
    arrays = {"X": X, "y": Y % 2 + first, "list_classes": [b"non-cat", b"cat"]}
    assert open_hdf5(holding(arrays)).spec["targets"].class_names == names


@pytest.mark.parametrize("mark", ["test_idx", "train", "split"])
def test_a_split_that_is_not_applied_is_warned_of(holding, mark):
    with pytest.warns(UserWarning, match=f"All rows.*'{mark}'"):
        assert len(open_hdf5(holding({"X": X, "y": Y, mark: [4, 5]}))) == 6


@pytest.mark.parametrize(
    "arrays",
    [
        {"X": X, "data": X + 1, "y": Y},
        {"X": X, "y": Y, "labels": Y},
        {"fold1/X": X, "fold1/y": Y, "fold2/X": X, "fold2/y": Y},
        {"left": X, "right": X, "y": Y},
        {"train/left": X, "train/right": X, "train/y": Y, "test/left": X, "test/y": Y},
    ],
)
def test_an_ambiguous_file_lists_its_arrays_and_shows_a_call_that_works(holding, arrays):
    path = holding(arrays)
    with pytest.raises(AmbiguousFileError) as caught:
        open_hdf5(path)
    assert all(f"'{name}' {array.shape}" in str(caught.value) for name, array in arrays.items())
    assert f"sources={caught.value.sources}" in str(caught.value)
    assert rows_of(open_hdf5(path, sources=caught.value.sources)) == list(range(6))


def test_ambiguous_targets_do_not_matter_to_those_who_want_none(holding):
    path = holding({"X": X, "y": Y, "labels": Y})
    assert open_hdf5(path, sources=["features"]).sources == ("features",)


def test_sources_come_in_the_order_named(holding):
    path = holding({"X": X, "y": Y})
    assert open_hdf5(path, sources=["targets", "X"]).sources == ("targets", "X")


@pytest.mark.parametrize("prefix", ["train/", ""])
def test_a_named_array_brings_its_counterparts_in_other_splits(holding, prefix):
    arrays = {"train/a": X[:4], "train/b": X[:4], "train/c": Y[:4], "val/a": X[:1]}
    path = holding({**arrays, "test/a": X[4:], "test/c": Y[4:]})
    sources = {"features": f"{prefix}a", "targets": f"{prefix}c"}
    assert available_splits(path, sources=sources) == ("train", "test")
    assert rows_of(open_hdf5(path, "test", sources=sources)) == [4, 5]


def test_a_test_array_named_outright_is_never_both_train_and_test(holding):
    path, sources = holding({"X_train": X[:4], "X_test": X[4:]}), {"features": "X_test"}
    assert available_splits(path, sources=sources) == ("train",)
    assert [len(open_hdf5(path, split, sources=sources)) for split in ("train", "test")] == [2, 2]


def test_sources_of_unequal_length_are_refused(holding):
    with pytest.raises(ValueError, match="'features' has 6, 'targets' has 5"):
        open_hdf5(holding({"X": X, "y": Y[:5]}))


@pytest.mark.parametrize(
    ("options", "error", "cause"),
    [
        ({"sources": {"features": "grp/XX"}}, KeyError, "Did you mean 'grp/X'"),
        ({"sources": {"features": "grp"}}, KeyError, "'grp/X'"),
        ({"sources": {"features": "one"}}, ValueError, "single value"),
        ({"sources": {"features": 3}}, TypeError, "neither names nor paths"),
        ({"sources": []}, ValueError, "empty"),
        ({"split": None}, TypeError, "names no split"),
        ({"split": "test"}, KeyError, "Choose from 'train'"),
        ({"row_axis": -1}, ValueError, "'first' or 'last'"),
        ({"row_axis": "last"}, ValueError, "MATLAB"),
        ({"one_row_per_file": "yes"}, TypeError, "True or False"),
    ],
)
def test_bad_options_are_refused_with_the_way_out(holding, options, error, cause):
    with pytest.raises(error, match=cause):
        open_hdf5(holding({"grp/X": X, "one": 1}), **options)


def test_links_are_followed_and_a_second_name_is_no_second_array(holding, tmp_path):
    write(tmp_path / "other.h5", {"deep/y": Y})
    links = {"X": h5py.SoftLink("/raw/data"), "raw/loop": h5py.SoftLink("/")}
    path = holding({"raw/data": X, "more": h5py.ExternalLink("other.h5", "deep"), **links})
    assert rows_of(open_hdf5(path)) == list(range(6))


@pytest.mark.parametrize("link", [h5py.SoftLink("/gone"), h5py.ExternalLink("gone.h5", "/y")])
@pytest.mark.parametrize("name", ["y", "test", "labels/train"])
def test_a_broken_link_to_what_might_be_a_source_is_named(holding, link, name):
    with pytest.raises(OSError, match=f"'{name}'.*broken link.*gone"):
        path = holding({"X_train" if "/" in name else "X": X, name: link})
        [open_hdf5(path, split) for split in available_splits(path)]


def test_a_broken_link_that_nobody_needs_is_harmless(holding):
    assert len(open_hdf5(holding({"X": X, "notes": h5py.SoftLink("/gone")}))) == 6


def test_too_many_arrays_to_search_can_still_be_named(holding, monkeypatch):
    monkeypatch.setattr(contents, "MOST_ENTRIES", 3)
    path = holding(dict.fromkeys("abcd", X))
    with pytest.raises(ValueError, match="more than 3 arrays"):
        open_hdf5(path)
    assert len(open_hdf5(path, sources={"features": "c"})) == 6


@pytest.mark.parametrize("budget", ["0", "64"])
def test_text_of_any_length_is_str_and_fixed_text_is_as_stored(holding, monkeypatch, budget):
    monkeypatch.setenv("STREAMS_MEMORY_MB", budget)
    words = np.array(["chat", "né", "", b"\xff"], h5py.string_dtype())
    dataset = open_hdf5(holding({"X": words, "y": np.array([b"a", b"bc", b"", b"d"])}))
    batch = dataset.read([1, 3, 1, 2])
    assert batch["features"].tolist() == ["né", "\\xff", "né", ""]
    assert batch["targets"].tolist() == [b"bc", b"d", b"bc", b""]


@pytest.mark.parametrize("storage", [{}, {"chunks": (1,)}, {"compression": "gzip"}])
@pytest.mark.parametrize("name", ["S4", h5py.string_dtype()])
def test_the_fields_of_a_table_are_sources(holding, storage, name):
    table = np.zeros(12, [("Label", "u1"), ("image", ">f4", (2,)), ("name", name)])
    table["Label"], table["image"], table["name"] = range(12), numbered(12, 2), b"row"
    dataset = open_hdf5(holding({"train": table, "test": table[4:6]}, **storage))
    assert dataset.sources == ("features", "targets", "name")
    assert rows_of(dataset) == list(range(12))
    assert dataset.read([3])["name"].tolist() in ([b"row"], ["row"])


def test_the_columns_of_a_table_are_joined_only_on_request(holding):
    table = np.rec.fromarrays([Y.astype("i2"), Y / 2, Y], names=["age", "mass/kg", "label"])
    path = holding({"table": table})
    with pytest.raises(AmbiguousFileError) as caught:
        open_hdf5(path)
    assert caught.value.sources["features"] == ["table/age", "table/mass/kg"]
    features = open_hdf5(path, sources=caught.value.sources).read([5, 1])["features"]
    assert features.tolist() == [[5, 2.5], [1, 0.5]]


def test_only_columns_of_numbers_are_joined(holding):
    with pytest.raises(ValueError, match="side by side, but 'b'"):
        open_hdf5(holding({"a": Y, "b": Y.astype("S")}), sources={"features": ["a", "b"]})


@pytest.mark.parametrize("pattern", ["{}_labeled", "labelled_{}", "{}_train_labeled"])
def test_labeled_arrays_are_the_training_split(holding, pattern):
    arrays = {pattern.format("X"): X, pattern.format("y"): Y, "X_unlabeled": numbered(9, 2)}
    path = holding(arrays | {"X_test_labeled": X[:2], "y_test_labeled": Y[:2]})
    assert available_splits(path) == ("train", "test", "unlabeled")
    assert rows_of(open_hdf5(path)) == list(range(6))


def test_labels_may_be_a_row_vector(holding):
    assert rows_of(open_hdf5(holding({"X": X, "y": Y[None]}))) == list(range(6))


def test_dimension_scales_are_neither_features_nor_targets(holding):
    path = holding({"x": np.arange(4), "y": np.arange(4), "rain": numbered(6, 4, 4), "label": Y})
    with h5py.File(path, "r+") as file:
        file["x"].make_scale()
        file["y"].make_scale()
    assert rows_of(open_hdf5(path)) == list(range(6))


@pytest.mark.parametrize(
    ("arrays", "likeliest"),
    [
        ({"x": np.arange(4), "y": np.arange(4), "data": numbered(6, 4, 4)}, "data"),
        ({"ids": Y, "labels": Y, "spectra": numbered(9, 6)}, "spectra"),
        ({"ids": Y, "labels": Y, **{f"scans/{n}": numbered(4, 4) for n in Y}}, "scans/0"),
    ],
)
def test_a_column_is_not_taken_for_the_features_beside_a_grid(holding, arrays, likeliest):
    with pytest.raises(AmbiguousFileError) as refusal:
        open_hdf5(holding(arrays))
    assert refusal.value.sources["features"] == likeliest


@pytest.mark.parametrize("name", ["X_holdout", "pool/images", "Xte"])
def test_examples_in_a_split_of_an_unusual_name_are_not_dropped_silently(holding, name):
    path = holding({"X": X, "y": Y, name: numbered(9, 2), "centres": numbered(3, 2)})
    with pytest.warns(UserWarning, match=f"^'{name}' in .* is not used"):
        assert len(open_hdf5(path)) == 6


def test_the_advice_for_an_ambiguous_test_split_never_trains_on_it(holding):
    arrays = {"X_train": X, "y_train": Y, "X_test": X[:2], "y_test": Y[:2], "test_labels": Y[:2]}
    with pytest.raises(ValueError, match=r"open_dataset\(path, 'test', sources=.*as test="):
        open_hdf5(holding(arrays), "test")
    del arrays["test_labels"]
    path = holding(arrays | {"z/y_test": Y[:2] + 1, "z/label_test": Y[:2]})
    with pytest.raises(AmbiguousFileError) as refusal:
        open_hdf5(path, "test")
    assert refusal.value.sources == {"features": "X_train", "targets": "y_train"}
    assert rows_of(open_hdf5(path, "test", sources=refusal.value.sources)) == [0, 1]


@pytest.mark.parametrize(("first", "names"), [(0, ("cat", "dog")), (1, ())])
def test_other_programs_attributes_count_only_where_they_fit(holding, first, names):
    path = holding({"X": X, "y": Y % 2 + first})
    with h5py.File(path, "r+") as file:
        file["y"].attrs.update(class_names=["cat", "dog"], label_column="kind")
    dataset = open_hdf5(path)
    assert (dataset.spec["targets"].class_names, dataset.label_column) == (names, None)


def test_an_array_whose_name_is_not_utf8_is_passed_over(holding):
    assert open_hdf5(holding({"X": X, "y": Y, b"caf\xe9": Y})).sources == ("features", "targets")


def test_every_split_keeps_its_targets_where_the_features_have_to_be_named(holding):
    arrays = {"a": X, "b": X, "label": Y}
    path = holding({f"{s}/{name}": arrays[name] for s in ("train", "test") for name in arrays})
    sources = {"features": "a", "targets": "targets"}
    assert available_splits(path, sources=sources) == ("train", "test")
    assert rows_of(open_hdf5(path, "test", sources=sources)) == list(range(6))
