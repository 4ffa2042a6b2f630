import numpy as np
import pytest

import streams
from streams import transforms as T
from streams.spec import Spec
from tests.transforms.helpers import pictures, run


def dataset(features):
    return streams.ArrayDataset({"features": features})


@pytest.mark.parametrize(
    ("shape", "over"),
    [((3, 6, 7), (0, 2, 3)), ((6, 7, 3), (0, 1, 2)), ((6, 7), None), ((5,), 0), ((), None)],
)
def test_normalize_fits_each_channel_or_column(shape, over):
    values = pictures(50, shape) * np.linspace(1, 2, int(np.prod(shape))).reshape(shape)
    wanted = (values - values.mean(over, keepdims=True)) / values.std(over, keepdims=True)
    np.testing.assert_allclose(run(T.Normalize().fit(dataset(values)), values)["features"], wanted)


def test_a_fit_over_many_blocks_is_precise_far_from_zero(monkeypatch):
    monkeypatch.setattr("streams.datasets.base._BLOCK_BYTES", 200)
    values = 1e9 + np.arange(200.0).reshape(100, 2)
    fitted = T.Normalize().fit(dataset(values))
    np.testing.assert_allclose([fitted.mean, fitted.std], [values.mean(0), values.std(0)], 1e-9)


def test_ragged_sequences_are_fitted_by_column():
    rows = [pictures(length, (6,), length) for length in (3, 9, 5)]
    np.testing.assert_allclose(T.Normalize().fit(dataset(rows)).std, np.concatenate(rows).std(0))


def test_a_constant_column_becomes_zero():
    values = np.full((30, 2), 0.1)
    np.testing.assert_allclose(
        run(T.Normalize().fit(dataset(values)), values)["features"], 0, atol=1e-12
    )


def test_given_statistics_must_suit_the_rows():
    images = pictures(2)
    np.testing.assert_allclose(run(T.Normalize(images[0], 2), images)["features"][0], 0)
    with pytest.raises(ValueError, match="has 2 means or stds"):
        run(T.Normalize([1, 2], 1), images)


def test_a_fit_refuses_values_that_it_cannot_use_and_no_rows():
    with pytest.raises(ValueError, match="hold inf"):
        T.Normalize().fit(dataset([[np.nan], [np.inf]]))
    with pytest.raises(ValueError, match=r"hold nan. Put Impute\(\) before it"):
        T.ZCA().fit(dataset([[1.0], [np.nan]]))
    with pytest.raises(ValueError, match="no values to be fitted on"):
        T.ZCA().fit(dataset([[1.0]]), [])


@pytest.mark.parametrize("step", [T.Normalize(), T.ZCA()], ids=str)
def test_an_unfitted_step_is_refused_when_a_stream_is_built(step):
    stream = streams.Stream(dataset(pictures(4)), streams.Sequential(4, 2))
    with pytest.raises(ValueError, match=r"no statistics yet.*\.fit\(dataset, rows\)"):
        stream.map(step)


def test_contrast_normalisation_centres_each_row_and_sets_its_norm():
    images = pictures(4)
    images[3] = 9
    rows = run(T.ContrastNormalize(), images)["features"].reshape(4, -1)
    np.testing.assert_allclose(rows.mean(1), 0, atol=1e-5)
    np.testing.assert_allclose(np.linalg.norm(rows, axis=1), [55, 55, 55, 0], 1e-5)


def test_zca_is_the_inverse_square_root_of_the_regularised_covariance():
    from scipy.linalg import fractional_matrix_power

    values = pictures(300, (2, 3, 4)).cumsum(3) / 255
    flat = values.reshape(300, -1)
    matrix = fractional_matrix_power(np.cov(flat.T, bias=True) + 0.1 * np.eye(24), -0.5)
    fitted = T.ZCA().fit(dataset(values))
    wanted = ((flat - flat.mean(0)) @ matrix).reshape(values.shape)
    np.testing.assert_allclose(run(fitted, values)["features"], wanted, atol=2e-6)
    reused = T.ZCA(mean=fitted.mean, matrix=fitted.matrix)
    np.testing.assert_allclose(run(reused, values)["features"], wanted, atol=2e-6)
    with pytest.raises(ValueError, match="fitted on rows of 24 values"):
        run(fitted, values[:, :1])


def test_zca_refuses_rows_too_large_for_a_covariance():
    with pytest.raises(ValueError, match="up to 12,288 values"):
        T.Compose(T.ZCA()).bound({"features": Spec((3, 224, 224), "uint8")})


@pytest.mark.parametrize("option", ["transform", "finish"])
@pytest.mark.parametrize("step", [T.Normalize(), T.ZCA(1e-9)], ids=str)
def test_the_front_door_fits_on_training_rows_alone(step, option):
    features, targets = np.arange(40.0)[:, None], np.arange(40) % 2
    selection = streams.select(targets, labeled=4, unlabeled=20, valid=10)
    trained = np.union1d(selection.labeled, selection.pool)
    features[np.setdiff1d(range(40), trained)] = 1e6
    arrays = {"features": features, "targets": targets}
    data = streams.semi_supervised(arrays, selection=selection, test=arrays, **{option: step})
    rows = data.in_order(trained).batch_at(0)["features_unlabeled"]
    np.testing.assert_allclose([rows.mean(), rows.std()], [0, 1], atol=1e-5)
    assert data.valid.batch_at(0)["features_labeled"].min() > 1000


def test_a_fit_sees_the_deterministic_steps_before_it_and_runs_once_for_all_views():
    seen = []

    def doubled(batch):
        seen.extend(batch["features"][:, 0])
        return {**batch, "features": 2 * batch["features"]}

    normalize = T.Normalize()
    view = [T.GaussianNoise(0), normalize]
    data = streams.semi_supervised(
        {"features": np.arange(10.0)[:, None], "targets": np.arange(10) % 2},
        transform=doubled,
        views={"a": view, "b": view},
        labeled_views={"a": view},
    )
    assert seen == list(range(10))
    rows = data.train.batch_at(0)["features_unlabeled_b"]
    np.testing.assert_allclose([rows.mean(), rows.std()], [0, 1], atol=1e-9)
    assert normalize.mean is None


def test_wide_integers_keep_their_differences():
    times = streams.ArrayDataset({"features": 1_700_000_000 + np.array([[0], [2]])})
    result = T.Normalize().fit(times)(times.read([0, 1]))["features"]
    assert result.dtype == np.float32 and result.tolist() == [[-1], [1]]


def test_targets_are_fitted_by_hand_on_the_labeled_rows():
    dataset = streams.ArrayDataset({"features": np.zeros((4, 2)), "targets": [0.5, 2.5, 7.1, 9.2]})
    step = T.Normalize(source="targets")
    assert step.fit(dataset, [0, 1]).mean.tolist() == [1.5]
    selection = streams.Selection.from_rows(dataset, [0, 1])
    with pytest.raises(ValueError, match=r"hidden.*fit\(dataset, selection.labeled\)"):
        streams.semi_supervised(dataset, selection=selection, transform=step)


def test_columns_of_sequences_that_a_function_makes_have_statistics_of_their_own():
    def frames(row):
        return {**row, "features": np.tile(np.arange(13.0), (len(row["features"]), 1))}

    arrays = {"features": ["a", "bcd", "ef", "ghij"], "targets": [0, 1, 0, 1]}
    make = T.RowFunction(frames, ragged="features")
    for step in (T.Normalize(np.arange(13), 1), T.Normalize(layout="LC")):
        data = streams.semi_supervised(arrays, transform=[make, step], finish=T.Pad())
        assert not data.train.batch_at(0)["features_unlabeled"].any()
    with pytest.raises(ValueError, match=r"12 means or stds.*\(\d, 13\)"):
        streams.semi_supervised(
            arrays, transform=[make, T.Normalize(np.ones(12), 1)]
        ).train.batch_at(0)
