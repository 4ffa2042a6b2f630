"""Which sources of a dataset run along one axis, such as time, and how long each row is there."""

import numbers
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from streams.compat import Recipe
from streams.datasets.base import Dataset, inputs_of
from streams.errors import listed, many, warn
from streams.progress import progress_bar
from streams.spec import Array, Rows, Spec, truth_in

_FEW_CHANNELS = 4
_MOST_CLASSES, _ROWS_LOOKED_AT = 4096, 256
_LONG_TABLE = (
    "If each row is one instant, as in a long table, gather each recording into one row first: "
    "{'features': [part[columns] for _, part in table.groupby('subject')], ...}."
)


@dataclass(frozen=True, eq=False)
class Timeline(Recipe):
    """The axis along which rows are cut.

    Attributes:
        lengths: Its length in each row.
        axes: The sources that run along it, each with its own axis. The first is the main input.
        shapes: The shape of each of those, with every size that its rows turn out to share.
    """

    lengths: Rows
    axes: dict[str, int]
    shapes: dict[str, tuple[int | None, ...]]

    @property
    def lead(self) -> str:
        """The main input, in whose axes the user counts."""
        return next(iter(self.axes))

    def axis_names(self, source: str, row: Spec, masks: Iterable[str]) -> tuple[str, ...]:
        """Name the axes of `row` if it is a recording. A picture or a volume gets no names."""
        axis, ndim = self.axes[source], len(row.shape)
        others = [size for n, size in enumerate(row.shape) if n != axis]
        if row.kind == "signal" or (ndim == 1 and not row.columns):
            is_recording = True
        elif ndim != 2 or others[0] is None:
            is_recording = False
        elif row.columns:
            is_recording = axis == 0
        else:
            has_mask = any(self.shapes[mask] == row.shape for mask in masks)
            is_long = 2 * others[0] < self.lengths.max() and row.dtype != np.uint8
            is_recording = others[0] <= _FEW_CHANNELS or (is_long and not has_mask)
        other = "channel" if ndim == 2 else ""
        return tuple("time" if n == axis else other for n in range(ndim)) if is_recording else ()

    @classmethod
    def of(cls, dataset: Dataset, axis: Any, size: int) -> "Timeline":
        """Find `axis` of the main input, or else its time, along which `size` has to fit.

        It reads only ragged rows whose storage doesn't tell their shapes.
        """
        lead = _lead(dataset)
        axis = _checked_axis(axis, lead, dataset.spec[lead])
        shapes = {lead: _shapes(dataset, lead)}
        lengths, axes = shapes[lead][:, axis].astype(np.int64), {lead: axis}
        _check_lengths(dataset, lead, axis, lengths, size)
        for source in _companions(dataset, lead, lengths):
            shapes[source] = _shapes(dataset, source)
            found = _axis_alike(dataset, source, shapes[source], lead, shapes[lead], axis)
            axes |= {} if found is None else {source: found}
        if "targets" in axes.keys() - {lead}:
            _refuse_one_hot(dataset, lead)
        return cls(lengths, axes, {source: _shared_sizes(shapes[source]) for source in axes})


def _lead(dataset: Dataset) -> str:
    """The source that `axis` counts in."""
    inputs = [source for source in inputs_of(dataset) if dataset.spec[source].shape]
    signals = [source for source in inputs if dataset.spec[source].kind == "signal"]
    if "features" in inputs and not (signals and _is_record(dataset.spec["features"])):
        return "features"
    if not signals and len(inputs) != 1:
        cause = f"any of {listed(inputs)} could be cut" if inputs else "no input has an axis"
        way_out = 'Call one "features", or declare it as Source(kind="signal").'
        raise ValueError(
            f"Of the sources {listed(dataset.sources)}, {cause}. "
            + (way_out if inputs else _LONG_TABLE)
        )
    return (signals or inputs)[0]


def _checked_axis(axis: Any, source: str, row: Spec) -> int:
    if axis is None:
        return _time_axis(row) or 0
    ndim = len(row.shape)
    if isinstance(axis, bool) or not isinstance(axis, numbers.Integral):
        raise TypeError(f"axis={axis!r} is not a whole number. Pass an axis of one row, from 0.")
    if not -ndim <= int(axis) < ndim:
        raise ValueError(
            f"axis={axis} is not an axis of a row of {source!r}, which is {row}. Count within one "
            f"row, from 0 to {ndim - 1}."
        )
    return int(axis) % ndim


def _time_axis(row: Spec) -> int | None:
    names = [name.lower() for name in row.axes]
    if "time" in names:
        return names.index("time")
    if row.kind != "signal":
        return None
    return 0 if names[-1:] in (["channel"], ["channels"]) else len(row.shape) - 1


def _is_record(row: Spec) -> bool:
    """Whether a row is one value for each of some named columns."""
    return len(row.shape) == 1 and bool(row.columns) and row.kind != "signal"


def _told_shapes(dataset: Dataset, source: str) -> Array | None:
    """The shape of each row of `source`, if that takes no reading."""
    row = dataset.spec[source]
    if row.ragged:
        return dataset.stored_column(source).shapes()
    return np.broadcast_to(np.array(row.shape), (len(dataset), len(row.shape)))


def _shapes(dataset: Dataset, source: str) -> Array:
    if (told := _told_shapes(dataset, source)) is not None:
        return told
    read, found = dataset.reader({source: source}), []
    with progress_bar(f"Measuring {source!r}", len(dataset)) as bar:
        for row in np.arange(len(dataset))[:, None]:  # One at a time: each may be long.
            found.append(read(row)[source][0].shape)
            bar.update(1)
    return np.array(found)


def _check_lengths(dataset: Dataset, source: str, axis: int, lengths: Rows, size: int) -> None:
    short, row = np.flatnonzero(lengths < size), dataset.spec[source]
    if len(short) == len(lengths):
        other = "If time lies along another axis, pass axis=." if row.shape[1:] else _LONG_TABLE
        raise ValueError(
            f"No window of {size:,} fits: a row of {source!r} is {row}, and the longest has "
            f"{lengths.max():,} along axis {axis}. Pass a smaller size. {other}"
        )
    if len(short):
        first = f"row {short[0]}" if dataset.names is None else repr(dataset.names[short[0]])
        warn(
            f"No window of {size:,} fits in {len(short):,} of the {many(len(lengths), 'row')}, "
            f"such as {first}, whose length is {lengths[short[0]]:,}. They are left out. To keep "
            "them, pad them, or pass a smaller size."
        )


def annotates(source: str, row: Spec) -> bool:
    """Whether a source is truth or a mask, rather than a signal."""
    is_named = source == "mask" or source in truth_in({source: row})
    return row.kind == "mask" or (row.kind is None and is_named)


def _companions(dataset: Dataset, lead: str, lengths: Rows) -> Iterator[str]:
    """The sources that are cut if they are as long as `lead`. It warns of others that are."""
    for source, row in dataset.spec.items():
        if source == lead or not row.shape or row.kind == "boxes":
            continue
        if row.kind == "signal" or annotates(source, row):
            yield source
            continue
        told = None if _is_record(row) else _told_shapes(dataset, source)
        if told is not None and (told == lengths[:, None]).all(axis=0).any():
            warn(
                f"{source!r} is as long as {lead!r}, but every window repeats all of it. To cut it "
                'too, declare it in sources= as Source(kind="signal"); or leave it out there.'
            )


def _axis_alike(
    dataset: Dataset, source: str, shapes: Array, lead: str, lead_shapes: Array, axis: int
) -> int | None:
    """The axis of `source` that runs along `axis` of `lead`, if it has one."""
    row, lengths = dataset.spec[source], lead_shapes[:, axis]
    agree = shapes == lengths[:, None]
    fitting = np.flatnonzero(agree.all(axis=0)).tolist()
    if not fitting:
        _check_unlike(source, row, lead, shapes, lengths)
        return None
    # Where sizes leave a choice, the two share their last axes, or their first.
    spare = lead_shapes.shape[1] - shapes.shape[1]
    count = min(lead_shapes.shape[1], shapes.shape[1])
    lined_up = [
        found
        for found, part in ((axis - spare, slice(-count, None)), (axis, slice(count)))
        if np.array_equal(shapes[:, part], lead_shapes[:, part])
    ]
    name = dataset.spec[lead].axes[axis : axis + 1]
    named = [n for n, own in enumerate(row.axes) if own and (own,) == name]
    for told in (named, lined_up, [_time_axis(row)], [axis] * (not spare), fitting):
        if len(choice := set(told) & set(fitting)) == 1:
            return choice.pop()
    raise ValueError(
        f"A row of {source!r} is {row}, and any of its axes {listed(fitting)} may run along axis "
        f"{axis} of {lead!r}. Store the two with the same number of axes, in the same order."
    )


def _refuse_one_hot(dataset: Dataset, lead: str) -> None:
    """As many classes as instants would be cut as if each instant had a label."""
    row = dataset.spec["targets"]
    count, *others = [size for size in row.shape if size != 1] or [None]
    if row.kind or others or not count or count > _MOST_CLASSES or row.dtype.kind not in "biuf":
        return
    first = np.arange(min(len(dataset), _ROWS_LOOKED_AT))
    rows = dataset.reader({"targets": "targets"})(first)["targets"].reshape(-1, count)
    labeled = rows[(rows > 0).any(axis=1)]
    if len(labeled) and (labeled >= 0).all() and np.allclose(labeled.sum(axis=1), 1, atol=0.01):
        raise ValueError(
            f"A row of 'targets' has {count:,} values that add up to 1, and {lead!r} is as long. "
            "If they are one-hot classes, pass each row's class in their place, as argmax(-1) "
            'gives it. If they mark instants, declare them in sources= as Source(kind="mask").'
        )


def _check_unlike(source: str, row: Spec, lead: str, shapes: Array, lengths: Rows) -> None:
    """Refuse or doubt a source that looks as if it ran along `lead`, and has other lengths."""
    agree = shapes == lengths[:, None]
    for axis in np.flatnonzero(agree.any(axis=0)).tolist():
        if row.shape[axis] is None:
            odd = np.flatnonzero(~agree[:, axis])
            raise ValueError(
                f"Row {odd[0]} of {source!r} has the length {shapes[odd[0], axis]:,}, and that of "
                f"{lead!r} {lengths[odd[0]]:,} ({len(odd):,} in all), while other rows agree. Give "
                "the two one length in every row, with -1 or NaN where there is no label."
            )
    if row.ragged or row.kind == "signal":
        warn(
            f"Every window repeats all of {source!r}: in row 0 its shape is "
            f"{tuple(shapes[0].tolist())}, and {lead!r} has the length {lengths[0]:,}. To cut the "
            "two together, resample them to one length."
        )


def _shared_sizes(shapes: Array) -> tuple[int | None, ...]:
    return tuple(int(sizes[0]) if (sizes == sizes[0]).all() else None for sizes in shapes.T)
