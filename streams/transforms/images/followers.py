"""What follows a geometric step by its warp alone: boxes, their classes, and `geometry`."""

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from streams.spec import Array, Batch, Spec, ragged
from streams.transforms.images import boxes
from streams.transforms.names import GEOMETRY, geometry_axes
from streams.transforms.specs import Specs


class Followers(NamedTuple):
    """The sources that follow one `Geometric` transform, which its methods take as `step`.

    Attributes:
        boxes: The sources of boxes.
        entries: The sources that lose an entry with each box that leaves, and their boxes.
        geometry: Whether the source `geometry` follows.
    """

    boxes: list[str]
    entries: dict[str, str]
    geometry: bool

    def planned(self, step: Any, spec: Specs, sizes: tuple[int | None, ...]) -> dict[str, Spec]:
        """Return their specs after a move of an image of spatial `sizes`, or refuse them."""
        planned = {name: boxes.planned(name, spec[name], sizes) for name in self.boxes}
        for name in self.entries:
            row = planned.get(name, spec[name])
            planned[name] = replace(row, shape=(None, *row.shape[1:]))
        if self.geometry:
            row = Spec((len(sizes) + 1,) * 2, np.float32, geometry_axes(step.source))
            found = spec.get(GEOMETRY, row)
            if found.shape != row.shape or ("moved" in found.axes and found.axes != row.axes):
                raise ValueError(
                    f"{step!r} cannot go on from the source {GEOMETRY!r} that it gets, which is "
                    f"not that of {step.source!r}. Ask for the geometry of one image only."
                )
            planned[GEOMETRY] = row
        return planned

    def moved(self, step: Any, batch: Batch, stages: list[Array], view: tuple[int, ...]) -> Batch:
        """Return them after the warps of `stages`, which end in a `view` of those sizes.

        Where any has `entries`, the `batch` is one row.
        """
        stages = [warps.reshape(-1, len(view) + 1, len(view) + 1) for warps in stages]
        made, kept = {}, {}
        for name in self.boxes:
            if step._keeps_all_in_view:
                made[name] = boxes.moved(name, batch[name], *stages)
            else:
                made[name], kept[name] = boxes.seen(name, batch[name], stages, view)
        for name, owner in self.entries.items():
            rows, (wanted,) = made.get(name, batch[name]), kept[owner]
            if len(wanted) and rows.shape[1] != len(wanted):
                raise _miscount(step, name, rows.shape[1], owner, len(wanted))
            made[name] = rows.compress(wanted, 1) if len(wanted) else rows.copy()
        if self.geometry:
            made[GEOMETRY] = np.empty((len(batch[step.source]), *stages[0].shape[1:]), np.float32)
            made[GEOMETRY][...] = _joined(batch.get(GEOMETRY, np.eye(len(view) + 1)), stages)
        return made

    def each_moved(
        self, step: Any, batch: Batch, warps: Array, views: Array, after: Specs
    ) -> Batch:
        """The same for any rows, each with its warp and view, as the specs `after` have them."""
        names, listed = dict.fromkeys([*self.boxes, *self.entries]), self._replace(geometry=False)
        rows = [
            listed.moved(step, {name: batch[name][row][None] for name in names}, [warps[row]], view)
            for row, view in enumerate(views.tolist() if names else ())
        ]
        made = {
            name: (ragged if after[name].ragged else np.stack)([row[name][0] for row in rows])
            for name in names
        }
        return made | Followers([], {}, self.geometry).moved(step, batch, [warps], views[0])


def _joined(matrices: Array, stages: list[Array]) -> Array:
    """Follow `matrices` of (x, y, 1) by warps, whose places are (y, x, 1)."""
    last = matrices.shape[-1] - 1
    order = [*reversed(range(last)), last]
    for warps in stages:
        # A matrix product may round differently for each size of batch.
        matrices = (warps[:, order][..., order, None] * matrices[..., None, :, :]).sum(2)
    return matrices


def _miscount(step: Any, name: str, count: int, owner: str, wanted: int) -> ValueError:
    way_out = f"list the sources that should move, as in move={owner!r}"
    return ValueError(
        f"{step!r} drops the entry of {name!r} for each box that leaves the view, but a row has "
        f"{count} of those and {wanted} in {owner!r}. Give one for each box, or "
        f"{'call it something else with sources=' if name == 'targets' else way_out}."
    )
