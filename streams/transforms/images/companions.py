"""Which sources lie over an image, as their specs tell."""

import re
from typing import Any

import numpy as np

from streams.spec import Array, Spec
from streams.transforms.axes import CLASS_AXIS, told_channels
from streams.transforms.images.layout import Layout
from streams.transforms.specs import MOST_CHANNELS

LIKE_BOXES = (
    'looks like boxes. If it holds x1, y1, x2, y2, declare it in sources= as Source(kind="boxes")'
)
_POINTS = re.compile(r"key.?point|landmark|joints|polygon|^points$|(^|_)kpt?s?$", re.IGNORECASE)
_COORDINATE = re.compile(r"(?:.*[\W_])?([xy])(?:_?(?:\d+|min|max|cent(?:er|re)))?", re.IGNORECASE)
_FEWEST_BOXES = 4


def is_mask(name: str, row: Spec) -> bool:
    """Whether a source was declared a mask. No name but `mask` implies that."""
    return row.kind == "mask" or (name == "mask" and row.kind is None)


def alike(row: Spec, sizes: tuple[Any, ...], channel: int | None) -> Layout | None:
    """Return the layout under which `row` has the spatial `sizes`: its own, or else the image's."""
    ndim, told = len(row.shape), told_channels(row)
    axes = (None, ndim - 1, 0) if channel else (None, 0, ndim - 1)
    for axis in (told.index(True), *axes) if any(told) else axes:
        layout = Layout(ndim, axis)
        if layout.sizes(row.shape) == sizes and CLASS_AXIS not in layout.sizes(row.axes):
            return layout
    return None


def lies_over(name: str, row: Spec, sizes: tuple[Any, ...]) -> bool:
    """Whether its size alone shows that a source lies over an image of spatial `sizes`.

    One length in common may be chance, so beside a signal only another signal counts.
    """
    return (
        _could_lie_over(row)
        and (len(sizes) > 1 or row.kind == "signal")
        and alike(row, sizes, None) is not None
        and not _is_named_as_boxes(name, row)
    )


def doubt_about(name: str, row: Spec, sizes: tuple[Any, ...]) -> str | None:
    """Say why a source that stays may belong with an image of `sizes`, and how to declare that."""
    declare = "declare it in sources= as Source"
    if row.kind is None and len(sizes) == 2 and _may_be_boxes(name, row):
        return LIKE_BOXES
    if row.kind is None and len(sizes) == 2 and _may_be_points(name, row):
        return "looks like points in it. If so, move both in a function of your own"
    if row.kind is None and _may_lie_over(row, sizes):
        signal = ', or kind="signal" for a second signal' * (len(sizes) == 1)
        return f'may lie over it. If so, {declare}(kind="mask"){signal}'
    return None


def are_boxes(rows: Array, sizes: tuple[int, ...] | None = None) -> bool | None:
    """Whether each of some rows of four numbers is a box in an image of `sizes`, in a usual form.

    Classes, tags and probabilities never are. `None` if the rows are too few to tell.
    """
    rows = rows[np.isfinite(rows).all(1) & (rows != -1).any(1)].astype(float)
    if len(rows) < _FEWEST_BOXES:
        return None
    if (rows < 0).any() or np.isin(rows, (0, 1)).all() or np.allclose(rows.sum(1), 1, atol=0.01):
        return False
    first, second = rows[:, :2], rows[:, 2:]
    side = 1.01 if rows.max() <= 1 else max(sizes or [np.inf]) + 1
    as_corners = (first < second).all() and second.max() <= side
    # With a width and a height: from the centre in fractions, or else from a corner in pixels.
    reach = np.abs(first - 0.5) + 0.5 + second / 2 if side < 2 else first + second
    is_roomy = side == np.inf or side / 2 <= reach.max() <= side
    return bool(as_corners or (second.min() > 0 and is_roomy and not 1 < rows.max() <= 10))


def _may_be_points(name: str, row: Spec) -> bool:
    """Whether a source looks like places in an image, by its shape, its name or its columns."""
    pairs = len(row.shape) == 2 and row.shape[1] == 2 and row.shape[0] not in (1, 2)
    named = row.shape and _POINTS.search(name)
    axes = [(found := _COORDINATE.fullmatch(c)) and found[1].lower() for c in row.columns]
    headed = set(axes) == {"x", "y"} and len(axes) != 4
    return row.dtype.kind in "iuf" and bool(pairs or named or headed)


def _may_lie_over(row: Spec, sizes: tuple[Any, ...]) -> bool:
    """Whether a source has the spatial `sizes` among its axes, or may have them in each row."""
    starts = range(len(row.shape) - len(sizes) + 1)
    runs = {row.shape[start : start + len(sizes)] for start in starts}
    return _could_lie_over(row) and not runs.isdisjoint({sizes, (None,) * max(len(sizes), 2)})


def _may_be_boxes(name: str, row: Spec) -> bool:
    """Whether a source looks like rows of four coordinates. A 4 x 4 matrix doesn't."""
    listed = len(row.shape) == 2 and row.shape[1] == 4 and (row.shape[0] != 4 or name == "targets")
    return row.dtype.kind in "iuf" and (listed or _is_named_as_boxes(name, row))


def is_image(row: Spec) -> bool:
    """Whether two of its axes are too long to be channels."""
    return sum(size is None or size > MOST_CHANNELS for size in row.shape) >= 2


def _could_lie_over(row: Spec) -> bool:
    is_table = row.columns or row.axes in (("feature",), ("index",), (CLASS_AXIS,))
    return row.dtype.kind in "biufc" and (row.kind == "signal" or not is_table)


def _is_named_as_boxes(name: str, row: Spec) -> bool:
    shaped = row.shape == (4,) or row.shape[1:] in ((4,), (5,), (None,))
    return shaped and name.lower().endswith(("box", "boxes", "boxs", "roi", "rois"))
