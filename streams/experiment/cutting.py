"""`windows`: opening whatever is given, and cutting its rows."""

from typing import Literal

from streams.datasets import Dataset
from streams.datasets.windows import cut
from streams.errors import plainly, whole_number
from streams.opening import Openable, open_dataset


@plainly()
def windows(
    dataset: Openable,
    size: int | None,
    stride: int | None = None,
    *,
    axis: int | None = None,
    label: Literal["centre"] | None = None,
) -> Dataset:
    """Cut each row into windows, which are the rows of the result. Nothing is copied.

    Targets, masks, hidden sources and signals that are as long as the features are cut too. Other
    sources repeat, and the new source `parent` holds the number of the row that a window is from.
    What is left over at a row's end is in no window.

    It reads no rows, unless they differ in length and their storage doesn't tell by how much.

    Args:
        dataset: Whatever `open_dataset` takes.
        size: The length of a window, or `None` for single slices, which lack that axis.
        stride: From one window's start to the next; by default its length.
        axis: The axis of a row of `features` to cut along; by default a signal's time, or else 0.
        label: With `"centre"`, targets and masks give their value in the window's middle.
    """
    size = None if size is None else whole_number("size", size, 1)
    stride = whole_number("stride", (size or 1) if stride is None else stride, 1)
    if label not in (None, "centre", "center"):
        raise ValueError(f'label={label!r} is not known. Pass "centre", or leave it out.')
    return cut(open_dataset(dataset), size, stride, axis, bool(label))
