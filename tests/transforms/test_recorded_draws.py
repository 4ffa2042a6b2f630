"""A seed keeps its draws in every release. Never record these anew."""

import json

import numpy as np
import pytest

import streams
from streams import transforms as T
from tests.transforms.helpers import numbered_pixels

ROWS = 8


def numbers(batch, keys):
    return {"features": (T.uniform(keys, 3) * 1000).astype(int)}


def raw_words(row, rng):
    # NumPy promises the bits of a generator, and not what its methods make of them.
    return {"features": rng.bit_generator.random_raw(2) % np.uint64(1000)}


STEPS = {
    "flip": T.Flip(0.4, axis=(0, 1)),
    "shift": T.Shift((1, 2)),
    "crop": T.Crop((2, 6), padding=(1, 0)),
    "cutout": T.Cutout(2, p=0.7),
    "randaugment": T.RandAugment(),
    "batch function": T.BatchFunction(numbers, random=True),
    "row function": T.RowFunction(raw_words, random=True),
    "noise": T.GaussianNoise(1),
    "jitter": T.ColorJitter(0.4, 0.4, 0.4, 0.1),
    "grey": T.Grayscale(0.5),
    "blur": T.GaussianBlur(p=0.7),
    "erase": T.Erase(0.7, fill="random"),
    "maybe": T.Maybe(0.6, T.Flip()),
    "one of": T.OneOf(T.Flip(), T.Shift(1), None, p=[2, 2, 1]),
    "repeat": T.Repeat(2, T.Crop(2)),
    "corrupt": T.Corrupt(0.3),
    "resized crop": T.ResizedCrop(3),
    "zoom": [T.Zoom((0.5, 2)), T.CenterCrop(4)],
    "rotate": T.Rotate(40),
    "rot90": [T.Rot90(), T.CenterCrop(4)],
}


def experiment(shape=(4, 5), **options):
    images = numbered_pixels(ROWS, *shape, dtype=np.uint8) * 12
    arrays = {"features": images, "targets": np.arange(ROWS) % 2}
    return streams.semi_supervised(arrays, labeled=4, batch_size=ROWS, seed=5, **options)


def drawn(name):
    shape = (3, 1, 5) if name in ("jitter", "grey") else (4, 5)
    rows = experiment(shape, augment=STEPS[name]).train.batch_at(1)["features_unlabeled"]
    return rows.reshape(ROWS, -1)


def branches():
    step = STEPS["batch function"]
    views = {"weak": step, "strong": [step, step]}
    data = experiment(augment=step, views=views, unlabeled_sides=2)
    batch = data.train.batch_at(1) | {f"mixed {k}": v for k, v in data.mixed.batch_at(1).items()}
    return {key: rows[-1].tolist() for key, rows in batch.items() if "features" in key}


@pytest.fixture
def draws(recorded):
    return json.loads((recorded / "draws.json").read_text())


@pytest.mark.parametrize("name", STEPS)
def test_each_random_step_keeps_its_draws(name, draws):
    np.testing.assert_allclose(drawn(name), draws[name], rtol=0, atol=1e-3)


def test_each_side_and_view_keeps_its_branch_of_the_seed(draws):
    assert branches() == draws["branches"]


def test_every_random_built_in_is_recorded():
    exported = [getattr(T, name) for name in T.__all__]
    random = {step for step in exported if getattr(step, "random", False)}
    assert random and random <= {type(step) for step in T.Compose(*STEPS.values()).steps}
