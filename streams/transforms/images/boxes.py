"""Boxes of (x1, y1, x2, y2) in pixels, and the sources that have an entry for each box."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from functools import reduce

import numpy as np

from streams.errors import listed
from streams.spec import Array, Spec
from streams.transforms.axes import CLASS_AXIS
from streams.transforms.builtin import float_type

_CORNERS = np.array([[0, 1], [2, 1], [0, 3], [2, 3]])
_SLIVER = 1e-3  # In pixels. Rounding may leave this much of a box that only touches the view.


def planned(name: str, row: Spec, sizes: tuple[int | None, ...]) -> Spec:
    """Return the spec of the boxes `name` once moved with an image of `sizes`, or refuse them."""
    if len(sizes) != 2 or row.shape[-1:] not in ((4,), (None,)) or row.dtype.kind not in "iuf":
        raise ValueError(
            f"{name!r} has kind='boxes', which means rows of x1, y1, x2, y2 on a flat image. But a "
            f"row is {row}, and the image has {len(sizes)} spatial axes. Move them in a function "
            "of your own."
        )
    return replace(row, dtype=float_type(row.dtype))


def lists_of(name: str, specs: Mapping[str, Spec], boxed: Iterable[str]) -> list[str]:
    """Those of the sources `boxed` for each of whose boxes `name` may have an entry."""
    row = specs[name]
    if row.kind in ("boxes", "signal") or row.axes[:1] in (("feature",), (CLASS_AXIS,)):
        return []
    if row.columns and len(row.shape) == 1:
        return []
    return [one for one in boxed if specs[one].shape[:-1] == row.shape[:1] != ()]


def owner(name: str, specs: Mapping[str, Spec], lists: Sequence[str]) -> str:
    """The one of `lists` that `name` belongs to: truth to truth, or else to the source `boxes`."""

    def is_truth(source: str) -> bool:
        return source == "targets" or specs[source].hidden

    alike = [one for one in lists if is_truth(one) == is_truth(name)] or lists
    if len(alike) > 1 and "boxes" not in alike:
        raise ValueError(
            f"{name!r} may have an entry for each box of {listed(alike)}, and must lose those that "
            "leave the view. Call its own boxes 'boxes', with sources=."
        )
    return "boxes" if "boxes" in alike else alike[0]


def moved(name: str, boxes: Array, warps: Array) -> Array:
    """Return each row's `boxes` after its warp. Padding among them stays as it is."""
    flat = _checked(name, boxes)
    return _like(boxes, np.where(_is_padding(flat)[..., None], flat, _around(flat, warps)))


def seen(
    name: str, boxes: Array, stages: Sequence[Array], sizes: tuple[int, ...]
) -> tuple[Array, Array]:
    """Return what is left of `boxes` after some warps, and whether anything is. The rest get -1.

    Each warp of `stages` is cut to a view of `sizes`, so what one pushes out stays lost.
    """
    flat, view = _checked(name, boxes), np.array([[[0, 0, *sizes[::-1]]]], float)
    left, kept = flat, ~_is_padding(flat)
    for warps in stages:
        left = _around(left, warps)
        kept &= _meet(left, view)
        left = _within(left, view)
    if len(stages) > 1:  # Each turn loosens a frame, so frame the whole move as well.
        left = _within(left, _around(flat, reduce(lambda done, warps: warps @ done, stages)))
    return _like(boxes, np.where(kept[..., None], left, -1)), kept


def _checked(name: str, boxes: Array) -> Array:
    """Return `boxes` in the shape (rows, boxes, 4)."""
    if boxes.size and (boxes.shape[-1] != 4 or (boxes[..., :2] > boxes[..., 2:]).any()):
        raise ValueError(
            f"{name!r} has kind='boxes', but not all its rows are x1, y1, x2, y2 with x1 <= x2 and "
            "y1 <= y2. Bring them into that form, in pixels, in an earlier step."
        )
    return boxes.reshape(len(boxes), -1, 4)


def _like(boxes: Array, flat: Array) -> Array:
    return flat.reshape(boxes.shape).astype(float_type(boxes.dtype))


def _is_padding(boxes: Array) -> Array:
    return ((boxes == boxes[..., :1]) & (boxes <= 0)).all(-1)


def _around(boxes: Array, warps: Array) -> Array:
    """The upright frame around each box's moved corners. Warps take (y, x), as `Step.warp` says."""
    corners, to_xy = boxes[..., _CORNERS], warps[:, None, None, 1::-1]
    places = corners[..., 1:] * to_xy[..., 0] + corners[..., :1] * to_xy[..., 1] + to_xy[..., 2]
    return np.concatenate([places.min(2), places.max(2)], -1)


def _meet(boxes: Array, view: Array) -> Array:
    """Whether each box reaches into its row's `view`. One without width or height can."""
    reach = np.minimum(boxes[..., 2:] - view[..., :2], view[..., 2:] - boxes[..., :2])
    return (reach > _SLIVER).all(-1)


def _within(boxes: Array, frames: Array) -> Array:
    return np.minimum(np.maximum(boxes, frames[..., [0, 1, 0, 1]]), frames[..., [2, 3, 2, 3]])
