"""Tagger's textured MNIST (Greff et al. 2016): one or two digits, cut from waves, on a wave."""

from collections.abc import Iterator

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from streams.builders.inputs import Inputs
from streams.builders.published.mnist import mnist
from streams.builders.published.pictures import image_spec
from streams.formats.hdf5.writer import Split
from streams.spec import IMAGE_AXES, Array, Batch, Spec

_SIDE, _TEXTURE_SIDE, _SHIFT = 28, 38, 2
_TEXTURE_SEED, _CROP_SEED = 546298, 598
_PART_SEEDS = {"train": 52698, "test": 2938}
_BLOCK_ROWS = 250


def one_digit(inputs: Inputs) -> dict[str, Split]:
    """`freq20-1mnist`: each MNIST image, textured, on a textured background."""
    return _splits(inputs, digits=1)


def two_digits(inputs: Inputs) -> dict[str, Split]:
    """`freq20-2mnist`: two MNIST images that overlap, with both labels in a random order."""
    return _splits(inputs, digits=2)


def _splits(inputs: Inputs, digits: int) -> dict[str, Split]:
    spec = {
        "features": image_spec((1, _SIDE, _SIDE), np.float32),
        "mask": Spec((digits + 1, 1, _SIDE, _SIDE), np.float32, ("group", *IMAGE_AXES)),
        "codes": Spec((digits + 1,), np.int64, ("group",)),
        "targets": Spec((digits,), np.int64, ("index",)),
    }
    train, test = (_Part(split, digits, _PART_SEEDS[name]) for name, split in mnist(inputs).items())
    cut = len(train) - len(train) // 6  # MNIST's last 10,000 training images.
    return {
        "train": Split(cut, spec, train.batches(0, cut)),
        "valid": Split(len(train) - cut, spec, train.batches(cut, len(train))),
        "test": Split(len(test), spec, test.batches(0, len(test))),
    }


class _Part:
    """Every random choice for one part of MNIST, from which any block of rows can be painted."""

    def __init__(self, split: Split, digits: int, seed: int) -> None:
        if split.spec["features"].shape != (1, _SIDE, _SIDE):
            raise ValueError(
                f"These images have the shape {split.spec['features'].shape[1:]}, and the "
                f"textured digits need {_SIDE}x{_SIDE}. Give --from MNIST's own files."
            )
        blocks = list(split.batches)
        self.images = np.concatenate([block["features"][:, 0] for block in blocks])
        labels = np.concatenate([block["targets"][:, 0] for block in blocks]).astype(np.int64)
        rows, random = split.rows, np.random.RandomState(seed)
        if digits == 1:
            self.layers = [(np.arange(rows), 0)]
            self.targets = labels[:, None]
        else:
            upper, lower = random.permutation(rows), random.permutation(rows)
            lower_first = random.binomial(1, 0.5, rows)[:, None] == 1
            self.layers = [(lower, _SHIFT), (upper, -_SHIFT)]
            pairs = np.stack([labels[upper], labels[lower]], axis=1)
            self.targets = np.where(lower_first, pairs[:, ::-1], pairs)
        textures = _textures()
        self.crops = sliding_window_view(textures, (_SIDE, _SIDE), axis=(1, 2))
        self.codes = np.empty((rows, digits + 1), np.int64)
        for codes in self.codes:
            codes[:] = random.permutation(len(textures))[: digits + 1]
        places = _TEXTURE_SIDE - _SIDE + 1
        self.corners = np.random.RandomState(_CROP_SEED).randint(0, places, (rows, digits + 1, 2))

    def __len__(self) -> int:
        return len(self.images)

    def batches(self, start: int, stop: int) -> Iterator[Batch]:
        for first in range(start, stop, _BLOCK_ROWS):
            rows = slice(first, min(first + _BLOCK_ROWS, stop))
            codes, corners = self.codes[rows], self.corners[rows]
            mask = np.ones((*codes.shape, _SIDE, _SIDE), np.float32)
            for level, (order, shift) in enumerate(self.layers, 1):
                mask[:, level] = _moved(self.images[order[rows]], shift) / np.float32(255)
                mask[:, :level] *= 1 - mask[:, level, None]
            crops = self.crops[codes, corners[..., 0], corners[..., 1]]
            yield {
                "features": (mask * crops).sum(axis=1, keepdims=True),
                "mask": mask[:, :, None],
                "codes": codes,
                "targets": self.targets[rows],
            }


def _textures() -> Array:
    random = np.random.RandomState(_TEXTURE_SEED)
    y, x = np.mgrid[:_TEXTURE_SIDE, :_TEXTURE_SIDE]
    waves = [
        np.cos(2 * np.pi * ((a * y + (b + i) * x) / _TEXTURE_SIDE + random.rand()))
        for i, a in enumerate((4, 10, 21, 32, 37))
        for b in (0, 4, 8, 12)
    ]
    return np.array([(wave - wave.min()) / np.ptp(wave) for wave in waves], np.float32)


def _moved(images: Array, shift: int) -> Array:
    """Move `images` down and right by `shift`, filling with zeros."""
    padded = np.pad(images, [(0, 0), (_SHIFT, _SHIFT), (_SHIFT, _SHIFT)])
    window = slice(_SHIFT - shift, _SHIFT - shift + _SIDE)
    return padded[:, window, window]
