import itertools
import pickle

import numpy as np
import pytest

import streams
from streams import transforms as T
from streams.datasets.arrays import ArrayColumn
from streams.datasets.columnar import ColumnDataset
from streams.spec import Spec
from streams.transforms.specs import Specs
from tests.transforms.helpers import assert_same, keys, run

NAN = np.nan
COLOURS = (("red", "green", "blue"), ("S", "L"))


def table(features=None, codes=None, names=COLOURS):
    columns = {}
    if features is not None:
        features = np.array(features, np.float32)
        columns["features"] = ArrayColumn(features)
    if codes is not None:
        columns["categories"] = column = ArrayColumn(np.array(codes, np.int32))
        column.spec = Spec((2,), np.int32, columns=["colour", "size"], categories=names)
    columns["targets"] = ArrayColumn(np.arange(len(codes if features is None else features)) % 2)
    return ColumnDataset(columns)


def with_gaps(count=200):
    """Column n of row r holds 1000 n + r, where it is not missing."""
    rng = np.random.default_rng(0)
    features = np.arange(count)[:, None] + 1000.0 * np.arange(3)
    features[rng.random(features.shape) < 0.2] = NAN
    return table(features, rng.integers(-1, (3, 2), (count, 2)))


def everything(step, dataset):
    return T.Compose(step).bound(dataset.spec)(
        dataset.read(range(len(dataset))), keys(len(dataset))
    )


@pytest.mark.parametrize("fill", ["mean", "median", -7])
def test_gaps_are_filled_as_scikit_learn_fills_them(fill, monkeypatch):
    from sklearn.impute import SimpleImputer

    monkeypatch.setattr("streams.datasets.base._BLOCK_BYTES", 300)
    dataset = with_gaps()
    options = {"strategy": "constant", "fill_value": fill} if fill == -7 else {"strategy": fill}
    wanted = SimpleImputer(**options).fit_transform(dataset.whole("features"))
    filled = everything(T.Impute(fill).fit(dataset), dataset)["features"]
    assert filled.dtype == np.float32
    np.testing.assert_allclose(filled, wanted, 1e-6)


def test_normalize_passes_over_nan_as_scikit_learn_does(monkeypatch):
    from sklearn.preprocessing import StandardScaler

    monkeypatch.setattr("streams.datasets.base._BLOCK_BYTES", 100)  # Some blocks lack a column.
    dataset = with_gaps()
    wanted = StandardScaler().fit_transform(dataset.whole("features"))
    found = everything(T.Normalize().fit(dataset), dataset)["features"]
    np.testing.assert_allclose(found, wanted, atol=1e-5)


@pytest.mark.parametrize("fill", ["mean", "median"])
def test_an_empty_column_and_a_constant_one_come_out_as_zeros(fill):
    dataset = table([[NAN, 5], [NAN, NAN], [NAN, 5]])
    for steps in ([T.Impute(fill), T.Normalize()], [T.Normalize(), T.Impute(fill)]):
        data = streams.semi_supervised(dataset, batch_size=3, transform=steps)
        assert data.train.batch_at(0)["features_unlabeled"].tolist() == [[0, 0]] * 3


def test_a_missing_or_unknown_category_gets_the_code_after_its_columns_last():
    impute = T.Impute().fit(table([[0], [1]], [[0, 0], [1, 0]]))
    later = table(
        [[0]] * 3, [[-1, 1], [2, -1], [4, 0]], [(*COLOURS[0], "pink", "teal"), COLOURS[1]]
    )
    for steps in ([impute], [impute, T.Impute().fit(later, after=impute)]):
        assert everything(steps, later)["categories"].tolist() == [[3, 1], [2, 2], [3, 0]]
        after = T.Compose(steps).plan(Specs(later.spec)).after
        assert after["categories"].categories == tuple((*n, "(missing)") for n in COLOURS)


def test_codes_without_names_are_counted_in_the_training_rows_and_widened_if_need_be():
    codes = np.array([[127, 1], [-1, -1]], np.int8)
    dataset = streams.ArrayDataset({"features": np.zeros((2, 1)), "categories": codes})
    assert everything(T.Impute().fit(dataset), dataset)["categories"].tolist()[1] == [128, 2]


def test_a_table_of_categories_alone_needs_no_option():
    dataset = table(codes=[[-1, 1], [2, -1]])
    data = streams.semi_supervised(
        dataset, batch_size=8, transform=T.Impute(), augment=T.Corrupt(1)
    )
    colours, sizes = data.train.batch_at(0)["categories_labeled"].T
    assert (set(colours), set(sizes)) == ({2, 3}, {1, 2})


@pytest.mark.parametrize("make", [T.Impute, lambda **options: T.Corrupt(1, **options)])
def test_numbers_or_categories_can_be_left_alone(make):
    dataset = with_gaps()
    assert make(categories=None).fit(dataset).writes == ("features",)
    assert make(source="categories").fit(dataset).writes == ("categories",)
    with pytest.raises(ValueError, match=r"fitted on features, but these rows have features and c"):
        everything(make().fit(table([[1, 2, 3]])), dataset)
    with pytest.raises(ValueError, match=r"\(5,\)"):
        everything(make().fit(table([[1, 2, 3]])), table([[1] * 5]))


def test_each_value_is_redrawn_on_its_own_from_its_own_column():
    dataset = table(np.arange(900)[:, None] + 1000.0 * np.arange(8), [[0, 0], [1, 1]] * 450)
    result = everything(T.Corrupt(0.3).fit(dataset), dataset)
    columns, donors = np.divmod(result["features"], 1000)
    assert (columns == np.arange(8)).all()
    redrawn = donors != np.arange(900)[:, None]
    np.testing.assert_allclose(redrawn.mean(0), 0.3, atol=0.05)
    np.testing.assert_allclose(np.histogram(donors[redrawn], 3)[0], redrawn.sum() / 3, 0.1)
    changed = result["categories"] != dataset.whole("categories")
    np.testing.assert_allclose(changed.mean(0), 0.15, atol=0.04)
    assert np.abs(np.corrcoef(np.hstack([redrawn, changed]).T) - np.eye(10)).max() < 0.12
    assert (donors[:, 0] == donors[:, 1])[redrawn[:, 0]].mean() < 0.02
    assert_same(everything(T.Corrupt(0).fit(dataset), dataset), dataset.read(range(900)))


def test_a_large_table_is_drawn_from_an_even_sample_whatever_the_blocks(monkeypatch):
    monkeypatch.setattr("streams.transforms.summaries.SAMPLE_BYTES", 8000)
    dataset, results = table(np.arange(20_000).repeat(4).reshape(-1, 4)), []
    for size in (2000, 10**7):
        monkeypatch.setattr("streams.datasets.base._BLOCK_BYTES", size)
        step = T.Corrupt(1).fit(dataset)
        assert len(pickle.dumps(step)) < 9000
        results.append(everything(step, dataset)["features"])
    np.testing.assert_array_equal(*results)
    np.testing.assert_allclose(np.histogram(np.unique(results[0]), 4, (0, 20_000))[0], 125, 0.25)


def test_corrupt_refuses_ragged_rows():
    with pytest.raises(ValueError, match="needs rows of one shape"):
        T.Corrupt(0.5).fit(streams.ArrayDataset({"features": [[1], [2, 3]]}))


@pytest.mark.parametrize("order", list(itertools.permutations(range(3))))
def test_in_any_order_nothing_is_learned_from_held_out_rows(order):
    dataset = with_gaps()
    selection = streams.select(dataset, labeled=10, valid=50)
    features = dataset.whole("features").copy()
    features[selection.valid] = 1e9
    spoilt = table(features, dataset.whole("categories"))
    steps = [[T.Impute(), T.Normalize(), T.Corrupt(0.5)][n] for n in order]
    batches = [
        streams.semi_supervised(rows, labeled=10, valid=50, views={"a": steps}).train.batch_at(0)
        for rows in (dataset, spoilt)
    ]
    name = "features_unlabeled_a"
    np.testing.assert_array_equal(batches[0][name], batches[1][name])
    assert np.abs(batches[0][name]).max() < 2.2 and batches[0]["categories_unlabeled_a"].min() == 0


def scarf(**options):
    return streams.semi_supervised(
        with_gaps(),
        labeled=10,
        valid=50,
        batch_size=16,
        transform=T.Normalize(),
        views={"clean": None, "corrupt": T.Corrupt(0.6)},
        finish=T.Impute(),
        **options,
    )


def test_held_out_rows_are_filled_with_the_training_statistics():
    data = scarf(test=table([[NAN, NAN, 1e6]] * 2, [[-1, -1]] * 2))
    batch = data.test.batch_at(0)
    np.testing.assert_allclose(batch["features_labeled"][:, :2], 0, atol=1e-5)
    assert batch["features_labeled"][0, 2] > 1000
    assert batch["categories_labeled"].tolist() == [[3, 2]] * 2
    assert not np.isnan(data.valid.batch_at(0)["features_labeled"]).any()


def test_workers_caches_and_pickles_change_no_batch():
    wanted = list(scarf().train)
    for loader in (scarf(workers=2, cache=True).train, pickle.loads(pickle.dumps(scarf())).train):
        for one, other in zip(wanted, loader, strict=True):
            assert_same(one, other)


def test_gaps_in_signals_are_filled_by_channel():
    rows = [np.array([[1, NAN, 3], [10, 30, NAN]]), np.array([[NAN], [20]])]
    signals = streams.open_dataset(
        {"features": rows}, sources={"features": streams.Source(kind="signal")}
    )
    first, second = everything(T.Impute().fit(signals), signals)["features"]
    assert (first.tolist(), second.tolist()) == ([[1, 2, 3], [10, 30, 20]], [[2], [20]])


def test_an_unfitted_step_says_how_to_fit_it():
    for step in (T.Impute(), T.Corrupt(0.1)):
        with pytest.raises(ValueError, match="semi_supervised, which fits it"):
            run(step, np.zeros((2, 2)))
