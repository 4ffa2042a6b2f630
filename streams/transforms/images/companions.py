"""Which sources lie over an image, as their specs tell."""

from typing import Any

from streams.spec import Spec
from streams.transforms.axes import CLASS_AXIS, told_channels
from streams.transforms.images.layout import Layout
from streams.transforms.specs import MOST_CHANNELS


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
        return f'looks like boxes. If it holds x1, y1, x2, y2, {declare}(kind="boxes")'
    if row.kind is None and _may_lie_over(row, sizes):
        signal = ', or kind="signal" for a second signal' * (len(sizes) == 1)
        return f'may lie over it. If so, {declare}(kind="mask"){signal}'
    return None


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
    return shaped and name.lower().endswith(("box", "boxes", "boxs"))
