"""Columns become the same sources in every form of table."""

import datetime
import decimal
import pickle
import subprocess
import sys

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_array_equal

import streams
from streams import open_dataset

pytestmark = pytest.mark.filterwarnings("error")
NAN = np.nan


def people():
    return pd.DataFrame(
        {
            "age": [30.5, None, 50.0, 60.0],
            "city": ["Rome", "Lima", None, "Rome"],
            "visits": pd.array([1, 2, None, 4], "Int64"),
            "smokes": pd.array([True, None, False, True], "boolean"),
            "seen": pd.to_datetime(
                ["1970-01-03 00:00", None, "1969-12-31 12:00", "2000-01-01 00:00"]
            ),
            "job": ["cook", " ", "actor", "cook"],
            "label": [1, 0, 1, 0],
        }
    )


def test_numbers_booleans_and_dates_go_side_by_side_and_text_becomes_codes(stored):
    dataset = open_dataset(stored(people()))
    batch = dataset.read([3, 1, 0, 2])
    assert [(name, rows.dtype) for name, rows in batch.items()] == [
        ("features", np.float32),
        ("categories", np.int32),
        ("targets", np.int64),
    ]
    assert dataset.spec["features"].columns == ("age", "visits", "smokes", "seen")
    expected = [[60, 4, 1, 10957], [NAN, 2, NAN, NAN], [30.5, 1, 1, 2], [50, NAN, 0, -0.5]]
    assert_array_equal(batch["features"], expected)
    assert dataset.spec["categories"].columns == ("city", "job")
    assert dataset.spec["categories"].categories == (("Lima", "Rome"), ("actor", "cook"))
    assert batch["categories"].tolist() == [[1, 1], [0, -1], [1, 1], [-1, 0]]
    assert batch["targets"].tolist() == [0, 0, 1, 1]
    assert dataset.names is None


def test_a_pickle_reads_the_same_rows(stored):
    dataset = open_dataset(stored(people()), sources={"features": ..., "targets": "label"})
    copy = pickle.loads(pickle.dumps(dataset))
    for source in dataset.sources:
        assert_array_equal(copy.whole(source), dataset.whole(source))


def test_a_lone_column_keeps_its_type(stored):
    frame = people().assign(big=[2**60 + 1, 1, 2, 3], flag=[True, False, True, True])
    batch = open_dataset(stored(frame), sources=["big", "flag", "age", "city", "seen"]).read([0, 2])
    assert [rows.dtype.kind for rows in batch.values()] == list("ibfOM")
    assert batch["big"].tolist() == [2**60 + 1, 2]
    assert batch["city"].tolist() == ["Rome", ""]
    assert batch["seen"][1] == np.datetime64("1969-12-31T12:00")


def test_whole_numbers_with_gaps_become_floats_unless_they_are_labels(stored):
    dataset = open_dataset(stored(people()), sources={"n": "visits", "targets": "smokes"})
    assert_array_equal(dataset.whole("n"), [1, 2, NAN, 4])
    assert dataset.whole("targets").tolist() == [1, -1, 0, 1]


@pytest.mark.parametrize(
    ("labels", "classes"),
    [
        (pd.array([0, None, 1, 0], "UInt8"), ["0", "1"]),
        (pd.array([-2, None, 5, -2], "Int64"), ["-2", "5"]),
        ([0.0, NAN, 1.0, 0.0], ["0", "1"]),
        (["no", None, "yes", "no"], ["no", "yes"]),
        (pd.Categorical(["no", None, "yes", "no"]), ["no", "yes"]),
    ],
)
def test_a_missing_label_is_no_label(stored, labels, classes):
    dataset = open_dataset(stored(pd.DataFrame({"a": range(4), "label": labels})))
    selection = streams.select(dataset, labeled=None)
    assert sorted(selection.labeled) == [0, 2, 3]
    assert list(selection.labels(dataset).names) == classes


def test_a_missing_label_stays_apart_from_the_class_minus_one(stored):
    frame = pd.DataFrame({"a": range(4), "label": pd.array([-1, None, 1, -1], "Int64")})
    assert sorted(
        streams.select(open_dataset(stored(frame)), labeled=None, no_label=None).labeled
    ) == [0, 2, 3]


@pytest.mark.parametrize("form", ["pandas", "table", "parquet", "feather", "arrows"])
def test_a_categorical_keeps_its_order_and_its_unused_classes(saved, form):
    sizes = pd.Categorical(["high", "low", None, "high"], ["low", "mid", "high"])
    dataset = open_dataset(
        saved(pd.DataFrame({"a": range(4), "size": sizes, "label": sizes}), form)
    )
    assert dataset.spec["targets"].class_names == ("low", "mid", "high")
    assert dataset.spec["categories"].categories == (("low", "mid", "high"),)
    assert dataset.whole("targets").tolist() == [2, 0, -1, 2]


@pytest.mark.parametrize("form", ["pandas", "table", "parquet", "feather"])
def test_a_categorical_of_numbers_is_no_measurement(saved, form):
    frame = pd.DataFrame({"a": range(4), "zip": pd.Categorical([900, 10, None, 1000])})
    dataset = open_dataset(saved(frame, form))
    assert dataset.spec["categories"].categories == (("10", "900", "1000"),)
    assert dataset.whole("categories").ravel().tolist() == [1, 0, -1, 2]


def test_polars_enums_keep_their_order_and_its_categoricals_are_sorted():
    pl.Series(["z", "elsewhere"], dtype=pl.Categorical)
    enum = pl.Series(["low", "high"], dtype=pl.Enum(["low", "mid", "high"]))
    dataset = open_dataset(
        pl.DataFrame({"e": enum, "c": pl.Series(["z", "a"], dtype=pl.Categorical)})
    )
    assert dataset.spec["categories"].categories == (("low", "mid", "high"), ("a", "z"))
    assert dataset.whole("categories").tolist() == [[0, 1], [2, 0]]


def test_lists_of_one_length_are_dense(stored):
    frame = pd.DataFrame({"embedding": [[n, n + 0.5] for n in range(7)], "label": [0] * 7})
    dataset = open_dataset(stored(frame))
    assert dataset.spec["features"].shape == (2,)
    assert dataset.read([6, 1])["features"].tolist() == [[6, 6.5], [1, 1.5]]


@pytest.mark.parametrize("last", [[[7, 8, 9]], [[]], [[7], [7, 8, 9]]])
def test_one_list_of_another_length_makes_them_ragged(stored, last):
    rows = [[n, n] for n in range(6)] + last
    dataset = open_dataset(stored(pd.DataFrame({"tokens": rows, "label": 0})))
    assert (dataset.spec["features"].shape, dataset.spec["features"].dtype) == ((None,), np.int64)
    assert [row.tolist() for row in dataset.whole("features")] == rows


def test_a_missing_list_of_labels_is_no_label_and_an_empty_one_is_a_label(stored):
    frame = pd.DataFrame({"words": [["a"], ["b", "c"], []], "labels": [[3], None, []]})
    dataset = open_dataset(stored(frame))
    assert sorted(streams.select(dataset, labeled=None).labeled) == [0, 2]
    assert dataset.read([1])["features"][0].tolist() == ["b", "c"]


def test_a_missing_dense_list_is_all_nan(stored):
    dataset = open_dataset(stored(pd.DataFrame({"features": [[1, 2], None, [3, 4], [5, 6]]})))
    assert_array_equal(dataset.read([1, 3])["features"], [[NAN, NAN], [5, 6]])


def test_lists_of_lists_have_an_axis_for_each(stored):
    frame = pd.DataFrame({"grid": [[[1, 2], [3, 4]]] * 2, "series": [[[1, 2]], [[3, 4], [5, 6]]]})
    dataset = open_dataset(stored(frame), sources=["grid", "series"])
    assert [spec.shape for spec in dataset.spec.values()] == [(2, 2), (None, 2)]
    assert dataset.read([1])["series"][0].tolist() == [[3, 4], [5, 6]]


def test_a_tensor_column_keeps_its_shape_and_dtype():
    cubes = np.arange(24, dtype=np.uint8).reshape(2, 3, 4)
    table = pa.table({"image": pa.FixedShapeTensorArray.from_numpy_ndarray(cubes)})
    rows = open_dataset(table).whole("features")
    assert rows.dtype == np.uint8
    assert_array_equal(rows, cubes)


@pytest.mark.parametrize(
    ("rows", "message"),
    [([[1, None], [2, 3]], "have gaps"), ([[[1], [2, 3]], [[1], [2]]], "differ in length")],
)
def test_lists_that_no_array_holds_are_refused_by_their_column(rows, message):
    with pytest.raises(ValueError, match=f"'features'.*{message}"):
        open_dataset(pa.table({"features": rows})).read([0])


@pytest.mark.parametrize("form", ["pandas", "pandas on arrow", "polars", "table", "parquet"])
def test_zones_durations_days_and_decimals_become_numbers(saved, form):
    frame = pd.DataFrame(
        {
            "zoned": pd.to_datetime(["1970-01-02 06:00+06:00", None]),
            "stay": pd.to_timedelta(["36h", None]),
            "day": [datetime.date(1970, 1, 5), None],
            "far": [datetime.date(9999, 12, 31), None],
            "price": [decimal.Decimal("1.25"), None],
        }
    )
    rows = open_dataset(saved(frame, form)).whole("features")
    assert_array_equal(rows, [[1, 1.5, 4, 2932896, 1.25], [NAN] * 5])


def test_a_frames_rarer_types_become_numbers():
    frame = pd.DataFrame(
        {
            0: pd.arrays.SparseArray([0.0, 2.0]),
            1: pd.period_range("1970-02", periods=2, freq="M"),
            2: pd.Series([7, None], dtype=object),
            3: pd.Series([None, True], dtype=object),
            4: pd.array([pd.NA, 0.5], "Float32"),
            5: [None, None],
        }
    )
    dataset = open_dataset(frame, sources={"features": ..., "first": [0]})
    assert_array_equal(dataset.whole("features"), [[31, 7, NAN, NAN, NAN], [59, NAN, 1, 0.5, NAN]])
    assert dataset.whole("first").tolist() == [[0], [2]]


def test_a_number_beyond_float32_is_refused_by_its_column(stored):
    with pytest.raises(ValueError, match=r"'b' .* too large for float32"):
        open_dataset(stored(pd.DataFrame({"a": [1.5, 2], "b": [1.5, 1e300]}))).read([0])


def test_many_columns_and_blocks_keep_their_places(stored, monkeypatch):
    monkeypatch.setattr("streams.formats.blocks.BLOCK_BYTES", 1 << 10)
    monkeypatch.setattr("streams.formats.tables.batches.BLOCK_BYTES", 1 << 10)
    values = np.arange(1100 * 35).reshape(1100, 35)
    frame = pd.DataFrame(values).add_prefix("c").assign(word=[f"w{n // 500}" for n in range(1100)])
    dataset = open_dataset(stored(frame))
    assert_array_equal(dataset.whole("features"), values)
    assert_array_equal(dataset.whole("categories").ravel(), np.arange(1100) // 500)


def test_names_come_from_a_column_which_is_then_no_feature(stored):
    dataset = open_dataset(stored(people().assign(id=[7, 8, 9, 10])), names="id")
    assert dataset.names == ("7", "8", "9", "10")
    assert "id" not in dataset.spec["features"].columns


@pytest.mark.parametrize("form", ["pandas", "table", "parquet", "arrows"])
@pytest.mark.parametrize(
    ("index", "names"),
    [
        (pd.Index(list("wxyz"), name="key"), tuple("wxyz")),
        (pd.Index([5, 1, 9, 2]), ("5", "1", "9", "2")),
        (pd.RangeIndex(10, 18, 2), ("10", "12", "14", "16")),
        (pd.MultiIndex.from_product([["a", "b"], [1, 2]]), ("a/1", "a/2", "b/1", "b/2")),
        (
            pd.date_range("2020-01-30", periods=4),
            ("2020-01-30", "2020-01-31", "2020-02-01", "2020-02-02"),
        ),
    ],
)
def test_a_frames_own_index_names_the_rows(saved, form, index, names):
    dataset = open_dataset(saved(people().set_index(index), form))
    assert dataset.names == names
    assert dataset.spec["features"].columns == ("age", "visits", "smokes", "seen")


def test_a_patient_column_keeps_patients_on_one_side(stored):
    frame = pd.DataFrame({"a": range(40), "patient": [f"p{n // 4}" for n in range(40)], "label": 0})
    dataset = open_dataset(stored(frame), sources=["features", "targets", "patient"])
    selection = streams.select(dataset, labeled=2, valid=3, groups="patient")
    assert dataset.sources == ("features", "targets", "patient")
    assert (len(selection.labeled), len(selection.valid)) == (8, 12)
    assert not set(selection.valid // 4) & set(selection.pool // 4)


def test_a_table_without_labels_is_a_pool_with_the_training_codes(stored):
    sources = {"features": ..., "targets": "sick"}
    labeled = stored(people().rename(columns={"label": "sick"}))
    pool = stored(people().drop(columns="label").iloc[[0, 3], ::-1].reset_index(drop=True))
    data = streams.semi_supervised(labeled, unlabeled=pool, sources=sources, batch_size=2)
    batch = next(iter(data.train))
    assert batch["categories_unlabeled"].tolist() == [[1, 1], [1, 1]]
    assert sorted(batch["features_unlabeled"][:, 0]) == [30.5, 60]


def test_a_frame_needs_no_pyarrow():
    program = (
        "import sys; sys.modules['pyarrow'] = None; import pandas, streams;"
        "frame = pandas.DataFrame({'a': [1.5], 'b': ['x'], 'label': ['y']});"
        "print(streams.open_dataset(frame).read([0])['features'])"
    )
    assert subprocess.check_output([sys.executable, "-c", program], text=True) == "[[1.5]]\n"


def test_a_lazy_frame_is_refused_with_the_call_that_fixes_its_order():
    with pytest.raises(TypeError, match=r"collect\(\)"):
        open_dataset(pl.LazyFrame({"a": [1]}))


@pytest.mark.parametrize("last", [-(2**24) - 1, None])
def test_whole_numbers_that_float32_rounds_draw_one_warning_unless_listed(stored, last):
    frame = pd.DataFrame({"time": [3, 2**30, 1_700_000_001, last], "mass": [1, 2e30, 2**24 + 1, 4]})
    frame["price"] = [0.5, 2**24 + 1, 3, 4]
    with pytest.warns(UserWarning, match="'time' .* rounds 1700000001 to 1700000000") as heard:
        open_dataset([stored(frame), stored(frame)]).whole("features")
    assert len(heard) == 1
    open_dataset(stored(frame), sources={"features": list(frame)}).whole("features")


def test_long_ids_that_a_gap_turns_into_floats_draw_a_warning(stored):
    frame = pd.DataFrame({"a": 0.5, "patient": pd.array([2**60 + 1, 2**60 + 2, None], "Int64")})
    sources = {"features": ["a"], "patient": "patient"}
    with pytest.warns(UserWarning, match=f"'patient' .* rounds {2**60 + 1} .* as text"):
        open_dataset(stored(frame), sources=sources).whole("patient")
    assert open_dataset(stored(frame[:2]), sources=sources).whole("patient")[0] == 2**60 + 1


def test_partitions_that_differ_only_as_text_stay_apart(tmp_path):
    frame = pd.DataFrame({"a": [0, 1], "version": ["1.1", "1.10"]})
    frame.to_parquet(tmp_path, partition_cols=["version"])
    dataset = open_dataset(tmp_path, sources={"features": ["a"], "version": "version"})
    assert dataset.whole("version").tolist() == ["1.1", "1.10"]
