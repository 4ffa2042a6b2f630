"""Every built-in transform gives the batches that the first release gave."""

import json

import numpy as np
import pytest

import streams
from streams import transforms as T
from tests.compat.stored import digest

ROWS = 12
RESIZE = T.Resize((7, 13), inside=True)


def rounded(row):
    return {**row, "features": np.rint(row["features"]).astype(np.uint8)}


EXACT = {
    "Scale": T.Scale(),
    "Cast": T.Cast("float64"),
    "Flatten": T.Flatten(),
    "ChannelsFirst": T.ChannelsFirst(),
    "ChannelsLast": T.ChannelsLast(),
    "ClassIndex": T.ClassIndex(),
    "OneHot": T.OneHot(),
    "Resize": [T.Cast("float32"), RESIZE, T.RowFunction(rounded)],  # As the release took bytes.
    "Resize keeping the aspect": T.Resize(6, keep_aspect=True, nearest=True),
    "CenterCrop": T.CenterCrop(10, border="edge"),
    "Normalize": T.Normalize([1, 2, 3], [4, 5, 6]),
    "Flip": T.Flip(axis=(0, 1)),
    "Shift": T.Shift(3, inside=True),
    "Shift reflected": T.Shift((1, 3), border="reflect"),
    "Crop": T.Crop(8, padding=1, fill=9),
    "Cutout": T.Cutout(5, p=0.8, inside=True),
    "RandAugment": T.RandAugment(3, inside=True),
    "Pad": T.Pad(12, axis=(1, 2), truncate=True),
    "Views": T.Views({"a": T.Flip(), "b": [T.Shift(2, inside=True), T.Cutout(3)]}),
    "Compose": T.Compose(T.Shift(2), T.Cast("int16"), T.Flip(), T.Crop(6, inside=True)),
    "BatchFunction": T.BatchFunction(
        lambda batch, keys: {**batch, "draw": T.uniform(keys, 2)}, random=True, writes="draw"
    ),
    "RowFunction": T.RowFunction(
        lambda row, rng: {**row, "draw": rng.random()}, random=True, writes="draw"
    ),
}
# Their last bits depend on the processor, so the recording holds a weighted sum.
ROUNDED = {
    "GaussianNoise": T.GaussianNoise(30),
    "ContrastNormalize": T.ContrastNormalize(),
    "Normalize fitted": T.Normalize(),
    "ZCA": [T.CenterCrop(2), T.ZCA()],
}


def batches(step, form):
    features = np.random.RandomState(0).randint(0, 256, (ROWS, 3, 11, 12)).astype(np.uint8)
    mask = features[:, 0] // 64
    if form == "last":
        features = features.transpose(0, 2, 3, 1)
    if form == "ragged":
        features, mask = (
            [row[..., : 9 + n % 3, : 8 + n % 5] for n, row in enumerate(rows)]
            for rows in (features, mask)
        )
    arrays = {"features": features, "mask": mask, "targets": np.arange(ROWS) % 3 * 2}
    data = streams.semi_supervised(arrays, labeled=3, batch_size=5, seed=7, augment=step)
    return [*data.train, *data.train]


def outcome(name, form):
    if name in EXACT:
        return digest(batches(EXACT[name], form))
    rows = [row for b in batches(ROUNDED[name], form) for row in b["features_unlabeled"]]
    values = np.concatenate([row.ravel() for row in rows]).astype(np.float64)
    return float(values @ np.random.RandomState(1).normal(size=len(values)))


@pytest.mark.parametrize("form", ["first", "last", "ragged"])
@pytest.mark.parametrize("name", [*EXACT, *ROUNDED])
def test_a_seed_keeps_its_pixels(name, form, recorded):
    expected = json.loads((recorded / "transformed.json").read_text())[name][form]
    assert outcome(name, form) == (expected if name in EXACT else pytest.approx(expected, 1e-4))


@pytest.mark.parametrize("form", ["first", "last", "ragged"])
def test_resized_bytes_stay_within_a_level_of_the_release(form):
    for now, then in zip(batches(RESIZE, form), batches(EXACT["Resize"], form), strict=True):
        assert list(now) == list(then)
        for key in now:
            assert np.abs(now[key].astype(int) - then[key]).max() <= key.startswith("features")
