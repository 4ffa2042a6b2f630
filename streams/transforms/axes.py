"""What the names of a row's axes say, and which of them still hold after a user's function."""

from collections.abc import Mapping
from dataclasses import replace

from streams.spec import Batch, Spec, is_ragged
from streams.transforms.specs import fits

CLASS_AXIS = "one-hot"
_CHANNEL_NAMES = {"c", "channel", "channels", "color", "colour", "rgb", "band", "bands", CLASS_AXIS}
_SPATIAL_NAMES = {*"hwdxyz", "height", "width", "depth", "length", "time", "spatial"}

Shapes = list[tuple[int, ...]]


def told_channels(row: Spec) -> list[bool]:
    """For each axis, whether its name or the row's kind says it has the channels. Empty if none."""
    names, ndim = [name.lower() for name in row.axes], len(row.shape)
    if len(names) != ndim:
        names = [""] * ndim
    ends = [end for end in (0, ndim - 1) if ndim > 1 and names[end] in _CHANNEL_NAMES]
    if not ends and row.kind == "signal" and ndim > 1:
        ends = [ndim - 1 if names[0] == "time" else 0]
    if ends or _SPATIAL_NAMES.issuperset(names) or (row.kind == "signal" and ndim == 1):
        return [axis in ends[:1] for axis in range(ndim)]
    return []


def row_shapes(batch: Batch) -> dict[str, Shapes]:
    """The shape of each ragged row, or the one that all share, for the sources that have axes."""
    return {
        name: [row.shape for row in rows] if is_ragged(rows) else [rows.shape[1:]]
        for name, rows in batch.items()
        if rows.ndim > 2 or is_ragged(rows)
    }


def carried(
    hints: Mapping[str, Spec], before: Mapping[str, Shapes], after: Batch
) -> dict[str, Spec]:
    """Return `hints` as they stand once a function has turned rows of `before` into `after`."""
    result = dict(hints)
    for name in hints.keys() & before.keys() & after.keys():
        rows = after[name]
        shapes = [row.shape for row in rows] if is_ragged(rows) else [rows.shape[1:]]
        if shapes != before[name] and len(hints[name].shape) > 1:
            result[name] = _reshaped(hints[name], before[name], shapes)
    return result


def _reshaped(hint: Spec, olds: Shapes, news: Shapes) -> Spec:
    count, channels = max(len(olds), len(news)), told_channels(hint)
    pairs = list(zip(olds * (count // len(olds)), news * (count // len(news)), strict=True))
    names = hint.axes
    if hint.kind == "signal" and channels:
        names = tuple("channel" if is_channel else "time" for is_channel in channels)
    if all(old == new for old, new in pairs):
        return hint
    for turn in (1, -1):  # Channels from first to last, and back.
        if all(old[turn:] + old[:turn] == new for old, new in pairs):
            shape = hint.shape[turn:] + hint.shape[:turn]
            return replace(hint, shape=shape, axes=names[turn:] + names[:turn], columns=())
    if not channels:
        return hint

    def kept(of_channels: bool) -> bool:
        axes = [axis for axis, is_channel in enumerate(channels) if is_channel == of_channels]
        return all(
            len(old) == len(new) and all(old[n] == new[n] for n in axes) for old, new in pairs
        )

    if kept(True) or kept(False):
        sizes = zip(hint.shape, channels, strict=True)
        loose = [size if is_channel and kept(True) else None for size, is_channel in sizes]
        suits = all(fits(new, hint) for new in news)
        return hint if suits else replace(hint, shape=tuple(loose), columns=())
    # Nothing says which axis is which. No row fits this hint, so each is judged by its sizes.
    return Spec(
        (), hint.dtype, kind=None if hint.kind == "signal" else hint.kind, hidden=hint.hidden
    )
