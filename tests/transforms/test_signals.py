import numpy as np
import pytest

import streams
from streams import transforms as T


def batch_of(rows, steps):
    sources = {"features": streams.Source(kind="signal"), "targets": "targets"}
    arrays = {"features": rows, "targets": np.arange(len(rows)) % 2}
    data = streams.semi_supervised(arrays, sources=sources, batch_size=len(rows), augment=steps)
    return data.train.batch_at(0)


@pytest.mark.parametrize("shape", [(3, 3), (6, 1), (20, 3), (6, 5, 3), (1, 8, 3)])
def test_a_signal_is_normalised_by_channel_and_padded_along_time_whatever_its_sizes(shape):
    rows = np.random.default_rng(0).random((8, *shape))
    np.moveaxis(rows, 1, -1)[...] += 100 * np.arange(shape[0])
    padded = batch_of(rows, [T.Normalize(), T.Pad(4)])["features_unlabeled"]
    assert padded.shape == (8, *shape[:-1], 4) and not padded[..., shape[-1] :].any()
    channels = np.moveaxis(padded[..., : shape[-1]], 1, 0).reshape(shape[0], -1)
    np.testing.assert_allclose(channels.mean(1), 0, atol=1e-9)
    np.testing.assert_allclose(channels.std(1), 1)


def test_clips_of_varying_length_are_cropped_along_time_with_their_channels_in_step():
    clips = [np.arange(20.0 + n) + 100 * np.arange(3)[:, None] for n in range(8)]
    crops = batch_of(clips, T.Crop(5))["features_unlabeled"]
    assert (crops - crops[:, :1, :1] == clips[0][:, :5]).all() and crops[:, 0, 0].any()
