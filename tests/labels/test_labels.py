import h5py
import numpy as np
import pytest

from streams import ArrayDataset, open_dataset, select, semi_supervised
from streams.labels.classes import class_indices

CODES = np.arange(30) % 3
NAMES = np.array(["ant", "bee", "cöw"])
PARTLY = np.where(np.arange(30) < 24, CODES, -1)
MISSING = PARTLY < 0

SAME_CLASSES = {
    "uint8": CODES.astype(np.uint8),
    "big-endian": CODES.astype(">i4"),
    "whole floats": CODES.astype(np.float16),
    "list": CODES.tolist(),
    "objects": CODES.astype(object),
    "column": CODES[:, None],
    "padded": CODES.reshape(-1, 1, 1, 1),
    "one-hot": np.eye(3, dtype=np.float32)[CODES],
    "padded one-hot": np.eye(3, dtype=bool)[CODES][:, None],
}
OTHER_CLASSES = {
    "gaps": np.array([-7, 3, 10**12])[CODES],
    "huge": np.array([0, 2**63, 2**64 - 1], np.uint64)[CODES],
    "all of int8": np.array([-128, 0, 127], np.int8)[CODES],
    "text": NAMES[CODES],
    "bytes": np.char.encode(NAMES)[CODES],
    "object bytes": np.char.encode(NAMES).astype(object)[CODES, None],
    "padded text": np.char.add(NAMES[CODES], [" ", ""] * 15),
}
PARTLY_LABELED = {
    "-1": PARTLY,
    "-1.0": PARTLY.astype(float),
    "NaN": np.where(MISSING, np.nan, CODES),
    "masked": np.ma.masked_array(CODES, MISSING),
    "empty text": np.where(MISSING, "", NAMES[CODES]),
    "None": np.where(MISSING, None, NAMES.astype(object)[CODES]),
    "text and NaN": [np.nan if code < 0 else NAMES[code] for code in PARTLY],
    "text and -1": np.where(MISSING, -1, NAMES.astype(object)[CODES]),
    "cold rows": np.eye(4)[PARTLY, :3],
    "rows of -1": np.where(MISSING[:, None], -1, np.eye(3)[CODES]),
}


def read(targets, **options):
    return select(targets, **{"labeled": None, **options}).labels(targets)


@pytest.mark.parametrize("form", [*SAME_CLASSES, *OTHER_CLASSES])
def test_every_stored_form_gives_the_same_classes_and_rows(form):
    targets = {**SAME_CLASSES, **OTHER_CLASSES}[form]
    chosen, plain = select(targets, labeled=6), select(CODES, labeled=6)
    labels = chosen.labels(targets)
    assert chosen.labeled.tolist() == plain.labeled.tolist()
    assert labels.indices.tolist() == CODES.tolist()
    assert class_indices(targets, labels.classes).tolist() == CODES.tolist()
    assert (chosen.fingerprint == plain.fingerprint) == (form in SAME_CLASSES)


@pytest.mark.parametrize("form", PARTLY_LABELED)
def test_rows_without_a_label_are_in_the_pool_and_nowhere_else(form):
    targets = PARTLY_LABELED[form]
    chosen = select(targets, labeled=None, valid=4)
    labels = chosen.labels(targets)
    assert labels.indices.tolist() == PARTLY.tolist()
    assert class_indices(targets, labels.classes).tolist() == PARTLY.tolist()
    assert sorted([*chosen.labeled, *chosen.valid]) == list(range(24))
    assert set(range(24, 30)) < set(chosen.pool)


def test_booleans_are_two_classes():
    assert read(CODES == 0).names == ("False", "True")


@pytest.mark.parametrize("count", [127, 128, 129, 256, 40_000])
def test_any_number_of_classes_is_counted(count):
    assert read(np.arange(count * 8) % count).counts().tolist() == [8] * count


@pytest.mark.parametrize(
    ("targets", "no_label", "names"),
    [
        ([0, 1, 255], 255, ("0", "1")),
        ([-1, 0, 1], 0, ("-1", "1")),
        ([-1, 1], None, ("-1", "1")),
        ([-1, 1], -1, ("1",)),
        ([0.5, 1, np.nan], 0.5, ("1",)),
        (["a", "?", "n/a", ""], ["?", b"n/a"], ("a",)),
        (["nan", "zho"], None, ("nan", "zho")),
    ],
)
def test_no_label_names_another_marker_or_none(targets, no_label, names):
    assert read(targets, no_label=no_label).names == names


@pytest.mark.parametrize("targets", [[-1, 1], [-1.0, 1.0, np.nan], ["-1", "1"], [[-1, 1], [1, 1]]])
def test_exactly_minus_one_and_one_is_ambiguous(targets):
    with pytest.raises(ValueError, match=r"exactly -1 and \+1.*no_label=None"):
        select(targets, labeled=None)


def test_text_cannot_mark_numbers():
    with pytest.raises(ValueError, match="'unknown' is text"):
        read([0, 255], no_label="unknown")


def test_minus_one_is_a_measurement_among_other_negative_ones():
    assert read([0.5, -1, np.nan]).known.tolist() == [True, False, False]
    assert read([-0.5, -1, np.nan]).known.tolist() == [True, True, False]


def test_a_mask_has_no_label_only_if_all_of_it_is_marked():
    masks = np.zeros((3, 4, 4), np.uint8)
    masks[1, 0], masks[2] = 255, 255
    assert read(masks, no_label=255).known.tolist() == [True, True, False]


def test_an_enum_names_its_classes_for_budgets_and_markers(tmp_path):
    with h5py.File(tmp_path / "enum.h5", "w") as file:
        file["features"] = np.arange(30)
        kinds = h5py.enum_dtype({"cat": 0, "dog": 1, "unknown": 2}, "u1")
        file.create_dataset("targets", data=CODES, dtype=kinds)
    dataset = open_dataset(tmp_path / "enum.h5")
    chosen = select(dataset, labeled={"dog": 3, 0: 1}, no_label="unknown")
    assert chosen.labels(dataset).names == ("cat", "dog")
    assert sorted(CODES[chosen.labeled]) == [0, 1, 1, 1]


def test_a_dataset_may_say_which_column_is_the_class():
    dataset = ArrayDataset({"targets": np.stack([np.arange(30), CODES], axis=1)})
    dataset.label_column = 1
    assert read(dataset).indices.tolist() == CODES.tolist()


def test_the_front_door_reads_the_labels_once():
    class Counting(ArrayDataset):
        reads = 0

        def whole(self, source):
            self.reads += 1
            return super().whole(source)

    dataset = Counting({"features": np.arange(30), "targets": CODES})
    semi_supervised(dataset, labeled=6, labeled_sampling="balanced").report()
    assert dataset.reads == 1


@pytest.mark.parametrize(
    ("data", "message"),
    [
        ({"features": CODES, "y": CODES}, "no 'targets'.*'features', 'y'.*unlabeled="),
        ("mnist", r"open_dataset\('mnist'\)"),
        ([], "no rows"),
        ([-1, -1], "None of the 2 rows has a label"),
        (["", ""], "None of the 2 rows has a label"),
        (np.ma.masked_all(2, int), "None of the 2 rows has a label"),
    ],
)
def test_data_without_labels_is_refused_with_a_way_out(data, message):
    with pytest.raises((ValueError, TypeError), match=message):
        select(data, labeled=1)


def test_class_indices_gives_minus_one_for_any_other_value():
    found = class_indices([[7], [255], [3], [0]], np.array([3, 7]))
    assert (found.tolist(), found.dtype) == ([1, -1, 0, -1], np.int64)
    assert class_indices([[9, 7], [9, 3]], np.array([3, 7]), column=1).tolist() == [1, 0]
    with pytest.raises(ValueError, match="argmax"):
        class_indices([[0.3, 0.7]], np.arange(2))


@pytest.mark.parametrize("values", [["a", None, "b"], [0, None, 1], [True, None, False]])
def test_none_is_no_label(values):
    for targets in (values, np.array(values, object)):
        assert read(targets).known.tolist() == [True, False, True]


@pytest.mark.parametrize("values", [["a", None, "b", "b"], [3, None, 7, 7]])
@pytest.mark.frameworks
def test_the_nulls_of_pandas_and_arrow_are_no_label(values):
    import pandas as pd
    import pyarrow as pa

    coded = pa.array(values).dictionary_encode()
    for targets in (
        pd.Categorical(values),
        pd.Series(values, dtype="category"),
        pd.Series(values).convert_dtypes(),
        pd.Series(coded, dtype=pd.ArrowDtype(coded.type)),
        pa.array(values),
        pa.chunked_array([values[:2], values[2:]]),
        coded,
        pa.chunked_array([coded[:2], coded[2:]]),
    ):
        assert read(targets).indices.tolist() == [0, -1, 1, 1], type(targets)


@pytest.mark.parametrize("stratify", ["class", "multilabel"])
def test_zeros_and_ones_may_be_uint64(stratify):
    targets = np.eye(3, dtype=np.uint64)[np.arange(60) % 3]
    rows = {"features": np.ones((60, 2)), "targets": targets}
    chosen = select(rows, labeled=12, stratify=stratify)
    assert targets[chosen.labeled].sum(0).tolist() == [4, 4, 4]
