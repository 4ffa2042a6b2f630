"""Windows of recordings, on their way through the transforms."""

import numpy as np
import pandas as pd
import pytest

from streams import Source, open_dataset, semi_supervised, windows
from streams import transforms as T

SCALES = np.array([1, 10, 1000])
READINGS = np.random.default_rng(0).normal(size=(640, 3)) * SCALES


def recorded(rows, kind=None):
    sources = {"features": Source(kind=kind), "targets": "targets"}
    return open_dataset({"features": [rows] * 2, "targets": [0, 1]}, sources=sources)


@pytest.mark.parametrize("kind", [None, "signal"])
@pytest.mark.parametrize("axis", [0, 1])
def test_each_sensor_is_normalised_on_its_own(kind, axis):
    cut = windows(recorded(READINGS.T if axis else READINGS, kind), 64, axis=axis)
    batch = semi_supervised(cut, transform=T.Normalize()).train.batch_at(0)
    assert batch["features_unlabeled"].std((0, axis + 1)) == pytest.approx(1, abs=1e-4)


@pytest.mark.parametrize("step", [T.Shift(5, border="edge"), T.Flip(1), T.Crop(8)], ids=str)
def test_steps_move_along_time_and_never_across_sensors(step):
    cut = windows(recorded(np.tile(np.arange(6.0), (640, 1))), 64)
    batch = semi_supervised(cut, augment=step).train.batch_at(0)
    assert (batch["features_labeled"] == np.arange(6)).all()


def test_one_sensor_gets_one_mean_and_not_one_for_each_instant():
    data = semi_supervised(windows(recorded(np.arange(640.0)), 64), transform=T.Normalize())
    assert (np.diff(data.train.batch_at(0)["features_labeled"]) > 0).all()


def test_test_data_that_was_cut_elsewhere_is_taken_as_the_windows_are():
    cut = windows(recorded(READINGS.T), 64, axis=1)
    test = {"features": cut.whole("features"), "targets": cut.whole("targets")}
    [batch] = semi_supervised(cut, test=test, transform=T.Normalize()).test
    assert batch["features_labeled"].std((0, 2)) == pytest.approx(1, abs=1e-4)


@pytest.mark.parametrize(
    ("features", "targets", "size"),
    [
        (np.zeros((2, 64, 48)), [0, 1], 16),
        (np.zeros((2, 640, 48), np.uint8), [0, 1], 16),
        (np.zeros((2, 640, 48)), np.zeros((2, 640, 48), int), 16),
        (np.zeros((2, 640, 8, 8)), [0, 1], 16),
        (np.zeros((2, 9, 640, 3)), [0, 1], None),
    ],
)
def test_strips_of_pictures_and_parts_of_volumes_stay_images(features, targets, size):
    assert not windows({"features": features, "targets": targets}, size).spec["features"].axes


FRAME = pd.DataFrame({"x": [1.0] * 16, "y": [2.0] * 16})


@pytest.mark.parametrize("length", [16, 9])
def test_frames_are_matched_by_their_columns(length):
    cut = windows({"features": [FRAME, FRAME[["y", "x"]][:length]], "targets": [0, 1]}, 8)
    assert cut.spec["features"].columns == ("x", "y")
    assert (cut.whole("features") == [1, 2]).all()
    pool = windows({"features": [FRAME[["y", "x"]]] * 2}, 8)
    batch = semi_supervised(cut, unlabeled=pool).train.batch_at(0)
    assert (batch["features_unlabeled"] == [1, 2]).all()


def test_frames_of_other_columns_are_refused():
    with pytest.raises(ValueError, match=r"Row 1 .* 'x', 'z', but row 0 has 'x', 'y'"):
        windows({"features": [FRAME, FRAME.rename(columns={"y": "z"})]}, 8)
