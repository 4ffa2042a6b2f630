"""Tagger's Shapes dataset (Greff et al. 2016): overlapping sprites, with a mask for each."""

from collections.abc import Iterator

import numpy as np

from streams.builders.inputs import Inputs
from streams.formats.hdf5.writer import Split
from streams.spec import Array, Batch, Spec

_SEED = 265076
_SIDE = 20
_PIXELS = _SIDE * _SIDE
_MASKS = 3
_BLOCK_ROWS = 1000
# The rows of each split, and the sprites in each of its images.
_PARTS = {"train": (50_000, 3), "valid": (10_000, 3), "test": (10_000, 3), "single": (10_000, 1)}
_SPEC = {
    "features": Spec((_PIXELS,), np.float32, ("feature",)),
    "mask": Spec((_MASKS, _PIXELS), np.float32, ("group", "feature")),
    "codes": Spec((_MASKS + 1, _PIXELS), np.uint8, ("group", "feature")),
    "targets": Spec((1,), np.uint8, ("index",)),
}
_SQUARE = """
    #######
    #######
    ##...##
    ##...##
    ##...##
    #######
    #######
"""
_TRIANGLE = """
    .....##.....
    ....####....
    ...######...
    ..###..###..
    .###....###.
    ############
    ############
"""


def shapes(inputs: Inputs) -> dict[str, Split]:
    """80,000 flat images of 20x20. `targets` and `codes` are zeros, as in the original."""
    inputs.need_none()
    # One generator runs through all the splits, which are written in this order.
    random = np.random.RandomState(_SEED)
    return {
        name: Split(rows, _SPEC, _batches(random, rows, sprites))
        for name, (rows, sprites) in _PARTS.items()
    }


def _sprite(drawing: str) -> Array:
    return np.array([list(line) for line in drawing.split()]) == "#"


def _batches(random: np.random.RandomState, rows: int, sprites: int) -> Iterator[Batch]:
    kinds = [_sprite(_SQUARE), _sprite(_TRIANGLE), _sprite(_TRIANGLE)[::-1]]
    for _ in range(rows // _BLOCK_ROWS):
        layers = np.zeros((_BLOCK_ROWS, _MASKS, _SIDE, _SIDE), bool)
        for image, layer in np.ndindex(_BLOCK_ROWS, sprites):
            sprite = kinds[random.randint(0, len(kinds))]
            height, width = sprite.shape
            left = random.randint(0, _SIDE - width + 1)
            top = random.randint(0, _SIDE - height + 1)
            layers[image, layer, top : top + height, left : left + width] = sprite
        flat = layers.reshape(_BLOCK_ROWS, _MASKS, _PIXELS)
        depth = flat.sum(axis=1, keepdims=True, dtype=np.uint8)
        yield {
            "features": (depth[:, 0] > 0).astype(np.float32),
            "mask": np.where(depth == 1, flat, np.float32(1 / _MASKS)),
            "codes": np.zeros((_BLOCK_ROWS, _MASKS + 1, _PIXELS), np.uint8),
            "targets": np.zeros((_BLOCK_ROWS, 1), np.uint8),
        }
