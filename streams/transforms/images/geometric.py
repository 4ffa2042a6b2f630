"""What geometric transforms share: the sources that move together, their fill, and `inside`.

A transform keeps apart what it draws (`_draw`), the matrix of that move (`_warp`) and the work on
pixels (`_move`). Masks and `inside` go through `_move` with the image. Boxes, their classes and
`geometry` follow from the matrix, with no code in the transform. Where a draw sets the result's
size, `_new_sizes` gives `None` for that axis, and the rows come one at a time.
"""

from abc import abstractmethod
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, replace
from functools import cached_property
from numbers import Integral, Real
from typing import Any, ClassVar, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from streams.compat import changed
from streams.errors import unknown_name, whole_number
from streams.seeding import Keys
from streams.spec import Array, Batch, Spec, truth_in
from streams.transforms.axes import CLASS_AXIS
from streams.transforms.base import Transform
from streams.transforms.builtin import Builtin, BuiltinStep, typed_fill
from streams.transforms.images import boxes
from streams.transforms.images.companions import (
    LIKE_BOXES,
    alike,
    are_boxes,
    doubt_about,
    is_image,
    is_mask,
    lies_over,
)
from streams.transforms.images.followers import Followers
from streams.transforms.images.layout import Layout, OnImages
from streams.transforms.names import GEOMETRY, INSIDE, check_inside_is_free, geometry_axes
from streams.transforms.specs import Specs

IGNORED_TARGET = 255
LARGEST_SIZE = 1 << 16

Sizes = int | tuple[int, ...]


class Moved(NamedTuple):
    """The rows of one source that moves, and how to treat them."""

    name: str
    values: Array
    layout: Layout
    spec: Spec

    @property
    def sizes(self) -> tuple[int, ...]:
        return self.layout.sizes(self.values.shape[1:])

    @property
    def channels(self) -> int:
        return 1 if self.layout.channel is None else self.values.shape[self.layout.channel + 1]


@dataclass(frozen=True, eq=False, repr=False)
class Geometric(OnImages):
    """A transform that moves pixels, and the same pixels of the sources that belong with them.

    Args:
        move: The other sources to move. By default masks, boxes and whatever has the image's size;
            `()` for none. `inside` and `geometry` always follow, and `targets` follow their boxes.
        fill: The value of pixels from beyond the border: a number for the image, or
            `{source: number}`. By default 255 for `targets` and hidden masks (0 after `OneHot`),
            and 0 for others.
        inside: Add the boolean source `inside`, which is false wherever this step, or any other of
            its pipeline, made a pixel up.
        geometry: Add the source `geometry`: each row's matrix from (x, y, 1) in the stored image to
            the same in this view, over all the steps of its pipeline.
    """

    _: KW_ONLY
    move: Iterable[str] | None = None
    fill: float | Mapping[str, float] | None = None
    inside: bool = False
    geometry: bool = False

    # The name of each argument that is `Sizes`, with the least that it may be.
    _least_sizes: ClassVar[tuple[tuple[str, int], ...]] = ()
    _keeps_all_in_view: ClassVar[bool] = False  # If so, no box is cut or dropped.
    _takes_colours: ClassVar[bool] = False  # If so, `fill` may be a number for each channel.
    _apart: ClassVar[tuple[str, ...]] = ()  # The sources that get a later step like this one.
    _learned = (*Builtin._learned, "_apart")

    def __post_init__(self) -> None:
        super().__post_init__()
        for name, least in self._least_sizes:
            self._set(**{name: checked_sizes(name, getattr(self, name), least)})
        self._dimensions()  # Refuses sizes that disagree.
        if isinstance(self.move, str):
            self._set(move=(self.move,))
        elif isinstance(self.move, Iterable):
            self._set(move=tuple(self.move))
        elif self.move is not None:
            raise TypeError(f"move={self.move!r} names no sources. Pass ('mask',), or () for none.")
        if isinstance(self.fill, Mapping):
            self._set(fill=dict(self.fill))
        elif self._takes_colours and _is_colour(self.fill):
            self._set(fill=tuple(np.asarray(self.fill).tolist()))
        if not all(isinstance(value, Real) for value in self._fills.values()):
            raise TypeError(
                f"fill={self.fill!r} is not understood. Pass a number for the image, or a number "
                "for each source, as in {'features': 128, 'targets': 255}."
            )

    @property
    def _fills(self) -> Mapping[str, Any]:
        if self.fill is None or (self._takes_colours and _is_colour(self.fill)):
            return {}
        return self.fill if isinstance(self.fill, Mapping) else {self.source: self.fill}

    @property
    def _asking(self) -> tuple[Transform, ...]:
        return (self,) if self.inside or self.geometry else ()

    def _followed_by(self, later: Sequence[Transform]) -> Transform:
        twins: list[Any] = [step for step in later if type(step) is type(self)]
        apart = {step.source for step in twins} - {self.source}
        step = changed(self, _apart=tuple(sorted({*apart, *self._apart}))) if apart else self
        # What a later step asks for has to cover this one's padding and move.
        asking: list[Any] = [one for other in later for one in other._asking]
        asking = [one for one in asking if one.source == self.source]
        if self._marks_padding and any(one.inside for one in asking):
            step = changed(step, inside=True)
        if self._moves and any(one.geometry for one in asking):
            step = changed(step, geometry=True)
        return step

    @property
    def _moves(self) -> bool:
        """Whether any pixel changes its place."""
        return True

    @property
    def _marks_padding(self) -> bool:
        """Whether it can make pixels up that `inside` must leave out."""
        return False

    def _companions(self, spec: Specs, sizes: tuple[Any, ...]) -> tuple[str, ...]:
        """The sources that go with an image of spatial `sizes`, where the rows have them."""
        if self.move is not None:
            return (*self.move, INSIDE)
        found = [
            name
            for name, row in self._others(spec, sizes).items()
            if row.kind in ("mask", "boxes") or lies_over(name, row, sizes)
        ]
        return (*(name for name in ("mask", "targets") if name in spec), *found, INSIDE)

    def _others(self, spec: Specs, sizes: tuple[Any, ...]) -> dict[str, Spec]:
        """The sources that may follow unasked. None follows what itself lies over the features."""
        features = spec.get("features") if self.source != "features" else None
        if is_mask(self.source, spec[self.source]) or self.source == "targets":
            return {}
        if features and alike(features, sizes, None):
            return {}
        own = (self.source, *self._apart, *[GEOMETRY] * self._has_geometry(spec))
        return {name: row for name, row in spec.items() if name not in own}

    def _has_geometry(self, spec: Specs) -> bool:
        """Whether the source `geometry` is the library's, and not a stored one."""
        return self.geometry or (GEOMETRY in spec and "moved" in spec[GEOMETRY].axes)

    def _dimensions(self) -> int | None:
        """Return the number of spatial axes, if any argument lists its sizes. All must agree."""
        arguments = [getattr(self, name) for name, _ in self._least_sizes]
        counts = {len(sizes) for sizes in arguments if isinstance(sizes, tuple)}
        if len(counts) > 1:
            raise ValueError(
                f"The sizes {' and '.join(map(str, arguments))} differ in their number of axes. "
                "Give each one entry for each spatial axis, or a single number."
            )
        return counts.pop() if counts else None

    def _new_sizes(self, sizes: tuple[int | None, ...]) -> tuple[int | None, ...]:
        """Return the spatial sizes after the move, or refuse `sizes`."""
        return sizes

    def _pads(self, sizes: tuple[int | None, ...]) -> bool:
        """Whether it may need `fill` for an image of these spatial `sizes`."""
        return False

    def _draw(self, keys: Keys, sizes: tuple[int, ...]) -> Any:
        """Return all that is random in the move of images of spatial `sizes`."""
        return keys

    def _warp(self, draws: Any, sizes: tuple[int, ...]) -> Array:
        """Return the matrix of each row's move, or one for all. See `Step.warp`."""
        return affine(np.ones(len(sizes)), 0)

    def _stages(self, draws: Any, sizes: tuple[int, ...]) -> list[Array]:
        """Return the warps that make up `_warp`, where each loses what it pushes out of view."""
        return [self._warp(draws, sizes)]

    @abstractmethod
    def _move(self, sources: list[Moved], draws: Any) -> list[Array]:
        """Return fresh arrays of `sources`, of which the first is the image."""

    def _step(self, specs: Specs) -> BuiltinStep:
        return _GeometricStep(self, specs)

    def _plan(self, spec: Specs) -> dict[str, Spec]:
        layouts = self._layouts(spec)
        sizes = layouts[self.source].sizes(spec[self.source].shape)
        new_sizes = self._new_sizes(sizes)
        for name in self._fills:
            if name not in (*layouts, "mask", "targets", *self._withheld):
                raise unknown_name(
                    "source", name, layouts, f"what {self!r} moves, so no fill= for it"
                )
        planned = {}
        for name, layout in layouts.items():
            row = spec.get(name) or Spec(sizes, bool)
            if self._pads(sizes):
                self._levels(name, row, 1 if layout.channel is None else row.shape[layout.channel])
            shape = layout.resized(row.shape, new_sizes)
            axes = row.axes if CLASS_AXIS in row.axes else tuple(layout.names)
            columns = row.columns if layout.channel else ()
            planned[name] = replace(row, shape=shape, axes=axes, columns=columns)
        return planned | self._followers(spec).planned(self, Specs(spec | planned), sizes)

    def _doubts(self, spec: Specs) -> Iterator[str]:
        if self.move is not None or not self._moves:
            return
        layouts = self._layouts(spec)
        sizes = layouts[self.source].sizes(spec[self.source].shape)
        for name, row in self._others(spec, sizes).items():
            if name not in layouts and (doubt := doubt_about(name, row, sizes)):
                yield self._stays(name, doubt)
        for name in self._parted(spec, sizes) if self.random else ():
            yield (
                f"{name!r} lies over 'features', but has a random {type(self).__name__} of its "
                "own, whose draws move it apart from the image. Leave that step out, since the "
                "image's moves both. If they don't belong together, pass move=() to each."
            )

    def _parted(self, spec: Specs, sizes: tuple[Any, ...]) -> list[str]:
        """What lies over the features, and gets a step of its own. A second image may need one."""
        features = spec.get("features")
        if not features or not alike(features, sizes, None):
            return []
        return [
            name
            for name in (self._apart if self.source == "features" else [self.source])
            if name in spec and lies_over(name, row := spec[name], sizes)
            if name == "targets" or is_mask(name, row) or row.shape != features.shape
        ]

    def _stays(self, name: str, doubt: str) -> str:
        return (
            f"{self!r} moves {self.source!r} but not {name!r}, which {doubt}. Otherwise list the "
            "sources that should move, as in move=()."
        )

    def _unsure(self, spec: Specs, layouts: Mapping[str, Layout]) -> list[str]:
        """Those of `layouts` that follow unasked, and of which only a row can tell the size."""
        return [
            name
            for name, layout in layouts.items()
            if self.move is None and name not in (self.source, "mask", "targets", INSIDE)
            if spec[name].kind != "mask" and None in layout.sizes(spec[name].shape)
        ]

    def _apply(self, batch: Batch, keys: Any, spec: Specs, moved: Any = None) -> Batch:
        layouts, followers = moved or (self._layouts(spec), self._followers(spec))
        image = Moved(self.source, batch[self.source], layouts[self.source], spec[self.source])
        if INSIDE in layouts and INSIDE not in batch:
            batch = batch | {INSIDE: np.ones((len(image.values), *image.sizes), bool)}
        for name in truth_in(spec) if "is_labeled" in spec else ():
            if name in layouts and not batch[name].size:
                batch = batch | {name: _hidden(batch[name], layouts[name], image.sizes)}
        sources = [
            Moved(name, batch[name], layout, spec.get(name) or Spec.of(batch[name]))
            for name, layout in layouts.items()
        ]
        made = {other.name: other.values for other in sources if other.sizes != image.sizes}
        for name, values in made.items():
            if name not in self._unsure(spec, layouts):
                raise self._misfit(name, values.shape[1:], image.values.shape[1:])
            doubt = "has another size in some rows. If it lies over it, give both one size"
            self._warn_once(self._stays(name, doubt))
            made[name], sources = values.copy(), [one for one in sources if one.name != name]
        if 0 in image.sizes:
            raise ValueError(
                f"{self!r} got a row of {self.source!r} with shape {image.values.shape[1:]}, which "
                "has no pixels. Leave such rows out of the dataset."
            )
        keys = np.zeros(len(image.values), np.uint64) if keys is None else keys
        draws = self._draw(keys, image.sizes)
        filled = [one for one in sources if one.values.size or one.name == self.source]
        made |= zip((one.name for one in filled), self._move(filled, draws), strict=True)
        view = image.layout.sizes(made[self.source].shape[1:])
        for name, values, layout, _ in sources:
            if name not in made:  # A mask for each object, in a row that has none.
                shape = layout.resized(values.shape[1:], view)
                made[name] = np.empty((len(values), *shape), values.dtype)
        if any(followers):
            made |= followers.moved(self, batch | made, self._stages(draws, image.sizes), view)
        return made

    def _followers(self, spec: Specs) -> Followers:
        boxed = self._boxes(spec)
        entries = {}
        if boxed and not self._keeps_all_in_view:
            entries = {name: name for name in boxed if len(spec[name].shape) == 2}
            for name, lists in self._per_box(spec, boxed).items():
                entries[name] = boxes.owner(name, spec, lists)
        is_ours = GEOMETRY in spec and spec[GEOMETRY].axes == geometry_axes(self.source)
        return Followers(boxed, entries, self.geometry or (is_ours and self._moves))

    def _per_box(self, spec: Specs, boxed: list[str]) -> dict[str, list[str]]:
        """The sources that have an entry for each box, with those of `boxed` that may be theirs."""
        image = self._layout(spec, self._dimensions())
        sizes, found = image.sizes(spec[self.source].shape), {}
        for name in ("targets", *(self._others(spec, sizes) if self.move is None else self.move)):
            if name in spec and name != self.source:
                layout = alike(spec[name], sizes, image.channel)
                instances = layout and layout.channel == 0 and is_mask(name, spec[name])
                if (instances or not layout) and (lists := boxes.lists_of(name, spec, boxed)):
                    found[name] = lists
        return found

    def _boxes(self, spec: Specs) -> list[str]:
        """The sources of boxes that have to follow the image."""
        names = [name for name, row in spec.items() if row.kind == "boxes" and self._moves]
        if not names:
            return []
        sizes = self._layout(spec, self._dimensions()).sizes(spec[self.source].shape)
        return [name for name in names if name in self._companions(spec, sizes)]

    def _layouts(self, spec: Specs) -> dict[str, Layout]:
        """Return the layout of each source whose pixels move, the image first."""
        image = self._layout(spec, self._dimensions())
        shape = spec[self.source].shape
        layouts = {self.source: image}
        boxed = [name for name, row in spec.items() if row.kind == "boxes"]
        for name in self._companions(spec, image.sizes(shape)):
            if name not in (*spec, "targets", INSIDE, GEOMETRY, *self._withheld):
                raise unknown_name("source", name, spec, f"the rows that {self!r} gets")
            if name in layouts or name not in spec or (row := spec[name]).kind == "boxes":
                continue
            if name == GEOMETRY and self._has_geometry(spec):
                continue
            if layout := alike(row, image.sizes(shape), image.channel):
                layouts[name] = layout
            elif not is_mask(name, row) and name in self._per_box(spec, boxed):
                continue
            elif name != "targets" or self.move is not None or is_image(row) or row.kind == "mask":
                check_inside_is_free({name: row})
                raise self._misfit(name, row.shape, shape)
        if self.inside:
            layouts.setdefault(INSIDE, Layout(len(image.spatial), None))
        return layouts

    def _layouts_taken(self, spec: Specs) -> Mapping[str, object]:
        return self._layouts(spec) | dict.fromkeys(self._boxes(spec), "boxes")

    def _misfit(self, name: str, shape: tuple[Any, ...], image: tuple[Any, ...]) -> ValueError:
        return ValueError(
            f"{self!r} cannot move {name!r} with its image: a row has shape {shape}, and one of "
            f"{self.source!r} has {image}. Give both the same spatial sizes, or list the sources "
            "that should move, as in move=()."
        )

    def _fill(self, name: str, row: Spec) -> Array:
        """Return the fill of the source `name` in the type of its `row`, which must hold it."""
        is_truth = name == "targets" or (
            row.hidden and (is_mask(name, row) or row.dtype.kind in "iu")
        )
        indices = is_truth and CLASS_AXIS not in row.axes
        value = self._fills.get(name, IGNORED_TARGET if indices else 0)
        return typed_fill(self, name, value, row.dtype)

    def _levels(self, name: str, row: Spec, channels: int | None) -> Array:
        """Return the fill of each of the `channels` of a source, or one for all."""
        colour: Any = self.fill
        if name != self.source or not isinstance(colour, tuple):
            return self._fill(name, row)[None]
        if channels is not None and len(colour) not in (1, channels):
            raise ValueError(
                f"{self!r} has {len(colour)} values to fill with, but {name!r} has "
                f"{channels} channels. Give one for each, or a single number."
            )
        return np.array([typed_fill(self, name, level, row.dtype) for level in colour])


class _GeometricStep(BuiltinStep):
    """Rows that get one size are stacked, also where their spec cannot promise that they will.

    That is so if the file leaves an image's channels uncounted, or another source may not fit it.
    """

    _stacks: tuple[str, ...] = ()

    def __init__(self, transform: Geometric, specs: Specs) -> None:
        super().__init__(transform, specs)
        self._watches_targets = bool(self.written) and self._may_leave_a_box()
        if (new := self.written.get(transform.source)) and specs[transform.source].ragged:
            layout = self._moved[0][transform.source]
            was_ragged = None in layout.sizes(specs[transform.source].shape)
            if was_ragged and None not in layout.sizes(new.shape):
                unsure = transform._unsure(specs, self._moved[0])
                self.written |= {name: specs[name] for name in unsure}
                self._stacks = (*[transform.source] * new.ragged, *unsure)
        if self._stacks:
            self.trusted, self.after.exact = False, False

    def _may_leave_a_box(self) -> bool:
        """Whether the targets are four numbers that stay, of which only the values can tell."""
        row, step = self.before.get("targets"), self.transform
        if not row or row.shape != (4,) or row.kind or row.class_names or CLASS_AXIS in row.axes:
            return False
        if any(other.kind == "boxes" and other.shape == (4, 4) for other in self.before.values()):
            return False  # The classes of four boxes.
        is_flat = len(self._moved[0][step.source].spatial) == 2
        return is_flat and step.move is None and step._moves and row.dtype.kind in "iuf"

    @cached_property
    def _moved(self) -> tuple[dict[str, Layout], Followers]:
        return self.transform._layouts(self.before), self.transform._followers(self.before)

    @property
    def followers(self) -> Followers:
        """The sources that follow its warp, for a pass that moves the pixels in its place."""
        return self._moved[1]

    def run(self, batch: Batch, keys: Keys | None) -> Batch:
        made = self._made(batch, keys)
        source, layouts = self.transform.source, self._moved[0]
        for name in self._stacks if len(batch[source]) else ():
            sizes = {layouts[one].sizes(made[one][0].shape) for one in (source, name)}
            if len(sizes) == len({row.shape for row in made[name]}) == 1:
                made[name] = np.stack(list(made[name]))
        if self._watches_targets and len(batch[source]):
            shape = None if self.before[source].ragged else batch[source].shape[1:]
            found = are_boxes(batch["targets"], shape)
            self._watches_targets = found is None
            if found:
                self.transform._warn_once(self.transform._stays("targets", LIKE_BOXES))
        return batch | made

    def _stacked(self, batch: Batch, keys: Any) -> Batch:
        return self.transform._apply(batch, keys, self.before, self._moved)

    def warp(self, keys: Keys, sizes: tuple[int, ...]) -> Array:
        matrices = self.transform._warp(self.transform._draw(keys, sizes), sizes)
        return np.broadcast_to(matrices, (len(keys), len(sizes) + 1, len(sizes) + 1))


@dataclass(frozen=True, eq=False, repr=False)
class AllInside(Geometric):
    """Start `inside` and `geometry`, where there is none yet, for the step that is `asking`."""

    asking: Any

    def __post_init__(self) -> None:
        self._set(source=self.asking.source, geometry=self.asking.geometry)

    @property
    def _moves(self) -> bool:
        return False

    def _layouts_taken(self, spec: Specs) -> Mapping[str, object]:
        return {}

    def _layouts(self, spec: Specs) -> dict[str, Layout]:
        image = self.asking._layout(spec, self.asking._dimensions())
        inside = {INSIDE: Layout(len(image.spatial), None)} if self.asking.inside else {}
        return {self.source: image, **inside}

    def _move(self, sources: list[Moved], draws: Any) -> list[Array]:
        return [source.values for source in sources]

    def __repr__(self) -> str:
        return "all true" if self.asking.inside else "unmoved"


def starts(asking: Sequence[Any]) -> list[Transform]:
    """The steps that start what those `asking` add, ahead of branches of which only some ask."""
    firsts = ([one for one in asking if getattr(one, name)][:1] for name in (INSIDE, GEOMETRY))
    return [AllInside(one) for one in dict.fromkeys(one for first in firsts for one in first)]


def affine(factors: ArrayLike, offsets: ArrayLike) -> Array:
    """Return the matrices that multiply each spatial axis by its factor, and add its offset."""
    factors, offsets = np.broadcast_arrays(factors, offsets)
    axes = np.arange(factors.shape[-1])
    matrices = np.zeros((*factors.shape[:-1], len(axes) + 1, len(axes) + 1))
    matrices[..., axes, axes], matrices[..., :-1, -1], matrices[..., -1, -1] = factors, offsets, 1
    return matrices


def checked_sizes(name: str, sizes: Any, minimum: int) -> Sizes:
    """Return the argument `name`: a number of pixels for all spatial axes, or one for each."""
    single = isinstance(sizes, Integral | str) or not isinstance(sizes, Iterable)
    each = tuple(whole_number(name, size, minimum) for size in ([sizes] if single else sizes))
    if not each or max(each) > LARGEST_SIZE:
        raise ValueError(
            f"{name}={sizes!r} is out of range. Pass a number of pixels up to {LARGEST_SIZE:,}, "
            "or one for each spatial axis."
        )
    return each[0] if single else each


def per_axis(sizes: Sizes, count: int) -> tuple[int, ...]:
    """Return `sizes` with an entry for each of `count` spatial axes."""
    return sizes if isinstance(sizes, tuple) else (sizes,) * count


def _is_colour(fill: Any) -> bool:
    is_list = isinstance(fill, tuple | list) or getattr(fill, "ndim", 0) == 1
    return is_list and all(isinstance(level, Real) for level in fill)


def _hidden(empty: Array, layout: Layout, sizes: tuple[int, ...]) -> Array:
    """Give the empty truth of an unlabeled ragged row its image's size, with no label anywhere."""
    shape = (len(empty), *layout.resized(empty.shape[1:], sizes))
    return np.full(shape, np.nan if empty.dtype.kind == "f" else -1).astype(empty.dtype)
