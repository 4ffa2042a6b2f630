"""Boxes of (x1, y1, x2, y2) in pixels, which follow the steps that keep the whole image in view."""

from dataclasses import replace

import numpy as np

from streams.spec import Array, Spec
from streams.transforms.builtin import float_type


def planned(name: str, row: Spec, sizes: tuple[int | None, ...]) -> Spec:
    """Return the spec of the boxes `name` once moved with an image of `sizes`, or refuse them."""
    if len(sizes) != 2 or row.shape[-1:] not in ((4,), (None,)) or row.dtype.kind not in "iuf":
        raise ValueError(
            f"{name!r} has kind='boxes', which means rows of x1, y1, x2, y2 on a flat image. But a "
            f"row is {row}, and the image has {len(sizes)} spatial axes. Move them in a function "
            "of your own."
        )
    return replace(row, dtype=float_type(row.dtype))


def moved(name: str, boxes: Array, warps: Array) -> Array:
    """Return each row's `boxes` after its warp, which mirrors and scales. See `Step.warp`."""
    if boxes.shape[-1] != 4 or (boxes[..., :2] > boxes[..., 2:]).any():
        raise ValueError(
            f"{name!r} has kind='boxes', but not all its rows are x1, y1, x2, y2 with x1 <= x2 and "
            "y1 <= y2. Bring them into that form, in pixels, in an earlier step."
        )
    corners = boxes.reshape(len(boxes), -1, 2, 2)
    factors, offsets = (warps[:, [1, 0], axes][:, None, None] for axes in ([1, 0], 2))
    result = np.sort(corners * factors + offsets, axis=2).reshape(boxes.shape)
    is_padding = ((boxes == boxes[..., :1]) & (boxes <= 0)).all(-1, keepdims=True)
    return np.where(is_padding, boxes, result).astype(float_type(boxes.dtype))
