import pickle

import numpy as np
import pytest

from streams import ArrayDataset, Dataset, Spec
from streams.cache.dataset import Resident
from streams.datasets import Concatenated, Joined, Subset
from tests.helpers import Counting, numbered, numbered_arrays, plain, rows_of

VALUES = np.arange(24, dtype="float32").reshape(8, 3)
LAYOUTS = {
    "plain": VALUES,
    "big-endian": VALUES.astype(">f4"),
    "column-major": np.asfortranarray(VALUES),
    "strided": np.repeat(VALUES, 2, axis=1)[:, ::2],
    "misaligned and read-only": np.frombuffer(b"x" + VALUES.tobytes(), "f4", offset=1).reshape(
        8, 3
    ),
}


def halves():
    return [Subset(numbered(8), rows) for rows in (range(3), [], range(3, 8))]


@pytest.mark.parametrize("layout", LAYOUTS)
def test_any_layout_gives_fresh_native_rows_in_the_order_asked(layout):
    rows = ArrayDataset({"features": LAYOUTS[layout]}).read([5, 1, 5, 3])["features"]
    assert rows.tolist() == VALUES[[5, 1, 5, 3]].tolist()
    assert rows.dtype == np.dtype("=f4")
    assert rows.flags.c_contiguous
    assert rows.flags.writeable
    assert not np.shares_memory(rows, LAYOUTS[layout])


@pytest.mark.parametrize(
    "dataset",
    [
        numbered(8),
        Counting(8),
        Subset(numbered(9), range(8)),
        Concatenated(halves()),
        Joined(Subset(numbered(8, classes=5)), Subset(numbered(8), sources=["targets"])),
        Resident(numbered(8), 1000),
        Resident(numbered(8), 0),
    ],
    ids=lambda dataset: type(dataset).__name__,
)
def test_every_dataset_reads_alike_also_after_pickling(dataset):
    for each in (dataset, pickle.loads(pickle.dumps(dataset))):
        assert plain(each.read([5, 1, 5, 2])) == {
            "features": [[5], [1], [5], [2]],
            "targets": [1, 1, 1, 0],
        }
        assert each.whole("targets").tolist() == [0, 1] * 4
        assert each.reader({"x": "features"})(np.zeros(0, np.int64))["x"].shape == (0, 1)


def test_rows_of_different_shapes_are_ragged_and_copied():
    dataset = ArrayDataset({"features": [np.zeros((1, 2), "u1"), np.zeros((3, 2), "u1")]})
    assert dataset.spec["features"] == Spec((None, 2), "uint8")
    rows = dataset.read([1, 1])["features"]
    rows[0] += 1
    assert (rows.shape, rows[1].sum(), dataset.read([1])["features"][0].sum()) == ((2,), 0, 0)


@pytest.mark.parametrize(("budget", "reads"), [(1000, 8), (10, 3)])
def test_resident_rows_are_read_once_if_they_fit(budget, reads):
    base = Counting(8)
    resident = Resident(base, budget)
    base.asked.clear()
    assert rows_of([resident.read([2]) for _ in range(3)], "features") == [2, 2, 2]
    assert len(base.asked) == reads


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (
            lambda: ArrayDataset({"features": [1, 2], "targets": [1]}),
            "'features' has 2, 'targets' has 1",
        ),
        (lambda: ArrayDataset({}), "no sources"),
        (lambda: ArrayDataset(VALUES), "mapping"),
        (lambda: ArrayDataset({"features": 3}), "doesn't read as rows"),
        (lambda: ArrayDataset({"features": [np.zeros(2), np.zeros((2, 2))]}), "number of axes"),
        (lambda: numbered(3).read([3]), "row 3, but the dataset has 3"),
        (lambda: numbered(3).read([-1]), "row -1"),
        (lambda: numbered(3).read([0.5]), "whole row numbers"),
        (lambda: numbered(3).read([0], ["label"]), "no source 'label'"),
        (lambda: Concatenated([numbered(2), ArrayDataset({"x": [1]})]), "has the sources 'x'"),
        (
            lambda: Concatenated(
                [numbered(2), ArrayDataset(numbered_arrays(2) | {"features": [1, 2]})]
            ),
            "same shapes",
        ),
        (lambda: type("Empty", (Dataset,), {"__len__": lambda self: 1})().spec, "Define read"),
    ],
)
def test_bad_input_is_refused_with_its_cause(build, message):
    with pytest.raises((ValueError, TypeError, KeyError), match=message):
        build()


def test_a_list_of_text_is_neither_padded_nor_cut():
    dataset = ArrayDataset({"features": [b"a\0", b"b"], "words": ["a", "long" * 1000]})
    assert dataset.read([0])["features"].tolist() == [b"a\0"]
    assert dataset.whole("words").nbytes < 100


@pytest.mark.parametrize("rows", [[(1, 2), (3,)], [np.array([1, 2]), [3]], [[1, 2], np.array([3])]])
def test_a_column_of_sequences_as_pandas_holds_it_is_ragged(rows):
    dataset = ArrayDataset({"features": np.fromiter(rows, object)})
    assert dataset.spec["features"].shape == (None,)
    assert plain(dataset.read([1, 0])) == {"features": [[3], [1, 2]]}


class Own(Dataset):
    def __init__(self, read):
        self.function = read

    def __len__(self):
        return 8

    def read(self, rows):
        return self.function(rows)


def test_what_a_users_dataset_returns_becomes_a_batch():
    kept = [np.zeros(row + 1) for row in range(8)]
    dataset = Own(
        lambda rows: {
            "features": np.stack([VALUES[row] for row in rows]).astype(">f4")[:, ::-1],
            "targets": [row % 2 for row in rows],
            "codes": np.fromiter((kept[row] for row in rows), dtype=object),
        }
    )
    read = dataset.reader({source: source for source in dataset.sources})
    batch = read(np.array([3, 0]))
    assert batch["targets"].tolist() == [1, 0]
    assert batch["features"].flags.c_contiguous
    assert batch["features"].dtype.isnative
    assert not np.shares_memory(batch["codes"][0], kept[3])
    assert read(np.zeros(0, np.int64))["features"].shape == (0, 3)


@pytest.mark.parametrize(
    ("read", "message"),
    [
        (lambda rows: (rows, rows), "returned a tuple"),
        (lambda rows: {"features": np.unique(rows)}, r"shape \(1,\) for 2 rows"),
        (lambda rows: {"features": [[0] * (n + 1) for n in range(len(rows))]}, "np.fromiter"),
    ],
)
def test_a_users_dataset_that_gives_other_rows_is_refused(read, message):
    with pytest.raises((TypeError, ValueError), match=message):
        Own(read).reader({"features": "features"})(np.array([5, 5]))


def test_an_empty_list_is_a_row_without_boxes():
    dataset = ArrayDataset({"boxes": [[], [[1, 2, 3, 4]], [[1, 2, 3, 4], [5, 6, 7, 8]], []]})
    assert (dataset.spec["boxes"].shape, dataset.spec["boxes"].dtype.kind) == ((None, 4), "i")
    assert [row.shape for row in dataset.read([0, 2, 3])["boxes"]] == [(0, 4), (2, 4), (0, 4)]
