"""What geometric transforms share: the sources that move together, their fill, and `inside`."""

from abc import abstractmethod
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass
from functools import cached_property
from numbers import Integral, Real
from typing import Any, ClassVar, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from streams.compat import changed
from streams.errors import unknown_name, whole_number
from streams.seeding import Keys
from streams.spec import Array, Batch, Spec
from streams.transforms.base import Transform
from streams.transforms.builtin import BuiltinStep, typed_fill
from streams.transforms.images.layout import CLASS_AXIS, Layout, OnImages
from streams.transforms.specs import MOST_CHANNELS, Specs

INSIDE = "inside"
IGNORED_TARGET = 255
_LARGEST_SIZE = 1 << 16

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


@dataclass(frozen=True, eq=False, repr=False)
class Geometric(OnImages):
    """A transform that moves pixels, and the same pixels of the sources that belong with them.

    Args:
        move: The other sources to move, by nearest neighbour. By default `mask`, and `targets` if
            they have the image's size; `()` for none. `inside` always moves.
        fill: The value of pixels from beyond the border: a number for the image, or
            `{source: number}`. By default 255 for `targets` (0 after `OneHot`), and 0 for others.
        inside: Add the boolean source `inside`, which is false wherever this step, or any other of
            its pipeline, made a pixel up.
    """

    _: KW_ONLY
    move: Iterable[str] | None = None
    fill: float | Mapping[str, float] | None = None
    inside: bool = False

    # The name of each argument that is `Sizes`, with the least that it may be.
    _least_sizes: ClassVar[tuple[tuple[str, int], ...]] = ()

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
        if not all(isinstance(value, Real) for value in self._fills.values()):
            raise TypeError(
                f"fill={self.fill!r} is not understood. Pass a number for the image, or a number "
                "for each source, as in {'features': 128, 'targets': 255}."
            )

    @property
    def _fills(self) -> Mapping[str, Any]:
        if self.fill is None:
            return {}
        return self.fill if isinstance(self.fill, Mapping) else {self.source: self.fill}

    @property
    def _asks_inside(self) -> tuple[Transform, ...]:
        return (self,) if self.inside else ()

    def _followed_by(self, later: Sequence[Transform]) -> Transform:
        # Otherwise this step's padding would count as inside for a later one that asks.
        asking: list[Any] = [one for step in later for one in step._asks_inside]
        if self._marks_padding and any(step.source == self.source for step in asking):
            return changed(self, inside=True)
        return self

    @property
    def _marks_padding(self) -> bool:
        """Whether it can make pixels up that `inside` must leave out."""
        return False

    @property
    def _companions(self) -> tuple[str, ...]:
        """The sources that move with the image, where the rows have them."""
        return (*(("mask", "targets") if self.move is None else self.move), INSIDE)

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
            if name not in layouts and name not in ("mask", "targets"):
                raise unknown_name(
                    "source", name, layouts, f"what {self!r} moves, so no fill= for it"
                )
        planned = {}
        for name, layout in layouts.items():
            row = spec.get(name) or Spec(sizes, bool)
            if self._pads(sizes):
                self._fill(name, row)
            shape = layout.resized(row.shape, new_sizes)
            axes = row.axes if CLASS_AXIS in row.axes else layout.names
            planned[name] = Spec(shape, row.dtype, axes, row.class_names)
        return planned

    def _apply(self, batch: Batch, keys: Any, spec: Specs, layouts: Any = None) -> Batch:
        layouts = layouts or self._layouts(spec)
        image = Moved(self.source, batch[self.source], layouts[self.source], spec[self.source])
        if INSIDE in layouts and INSIDE not in batch:
            batch = batch | {INSIDE: np.ones((len(image.values), *image.sizes), bool)}
        if "targets" in layouts and "is_labeled" in spec and not batch["targets"].size:
            batch = batch | {"targets": _hidden(batch["targets"], layouts["targets"], image.sizes)}
        sources = [
            Moved(name, batch[name], layout, spec.get(name) or Spec.of(batch[name]))
            for name, layout in layouts.items()
        ]
        for other in sources:
            if other.sizes != image.sizes:
                raise self._misfit(other.name, other.values.shape[1:], image.values.shape[1:])
        if 0 in image.sizes:
            raise ValueError(
                f"{self!r} got a row of {self.source!r} with shape {image.values.shape[1:]}, which "
                "has no pixels. Leave such rows out of the dataset."
            )
        keys = np.zeros(len(image.values), np.uint64) if keys is None else keys
        return dict(zip(layouts, self._move(sources, self._draw(keys, image.sizes)), strict=True))

    def _layouts(self, spec: Specs) -> dict[str, Layout]:
        """Return the layout of each source that moves, the image first."""
        image = self._layout(spec, self._dimensions())
        shape = spec[self.source].shape
        layouts = {self.source: image}
        for name in self._companions:
            if name not in spec and self.move is not None and name not in ("targets", INSIDE):
                raise unknown_name("source", name, spec, f"the rows that {self!r} gets")
            if name in layouts or name not in spec:
                continue
            if layout := _alike(spec[name].shape, image.sizes(shape), image.channel):
                layouts[name] = layout
            elif name != "targets" or self.move is not None or _is_image(spec[name].shape):
                raise self._misfit(name, spec[name].shape, shape)
        if self.inside:
            layouts.setdefault(INSIDE, Layout(len(image.spatial), None))
        return layouts

    def _misfit(self, name: str, shape: tuple[Any, ...], image: tuple[Any, ...]) -> ValueError:
        return ValueError(
            f"{self!r} cannot move {name!r} with its image: a row has shape {shape}, and one of "
            f"{self.source!r} has {image}. Give both the same spatial sizes, or list the sources "
            "that should move, as in move=()."
        )

    def _fill(self, name: str, row: Spec) -> Array:
        """Return the fill of the source `name` in the type of its `row`, which must hold it."""
        indices = name == "targets" and CLASS_AXIS not in row.axes
        value = self._fills.get(name, IGNORED_TARGET if indices else 0)
        return typed_fill(self, name, value, row.dtype)


class _GeometricStep(BuiltinStep):
    @cached_property
    def _layouts(self) -> dict[str, Layout]:
        return self.transform._layouts(self.before)

    def _stacked(self, batch: Batch, keys: Any) -> Batch:
        return self.transform._apply(batch, keys, self.before, self._layouts)

    def warp(self, keys: Keys, sizes: tuple[int, ...]) -> Array:
        matrices = self.transform._warp(self.transform._draw(keys, sizes), sizes)
        return np.broadcast_to(matrices, (len(keys), len(sizes) + 1, len(sizes) + 1))


@dataclass(frozen=True, eq=False, repr=False)
class AllInside(Geometric):
    """Start the source `inside`, where there is none yet, for the step that is `asking`."""

    asking: Any

    def __post_init__(self) -> None:
        self._set(source=self.asking.source)

    def _layouts(self, spec: Specs) -> dict[str, Layout]:
        image = self.asking._layout(spec, self.asking._dimensions())
        return {self.source: image, INSIDE: Layout(len(image.spatial), None)}

    def _move(self, sources: list[Moved], draws: Any) -> list[Array]:
        return [source.values for source in sources]

    def __repr__(self) -> str:
        return "all true"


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
    if not each or max(each) > _LARGEST_SIZE:
        raise ValueError(
            f"{name}={sizes!r} is out of range. Pass a number of pixels up to {_LARGEST_SIZE:,}, "
            "or one for each spatial axis."
        )
    return each[0] if single else each


def per_axis(sizes: Sizes, count: int) -> tuple[int, ...]:
    """Return `sizes` with an entry for each of `count` spatial axes."""
    return sizes if isinstance(sizes, tuple) else (sizes,) * count


def _alike(shape: tuple[Any, ...], sizes: tuple[Any, ...], channel: int | None) -> Layout | None:
    """Return the layout under which `shape` has the spatial `sizes`, preferring the image's own."""
    ndim = len(shape)
    for axis in (None, ndim - 1, 0) if channel else (None, 0, ndim - 1):
        if (layout := Layout(ndim, axis)).sizes(shape) == sizes:
            return layout
    return None


def _hidden(empty: Array, layout: Layout, sizes: tuple[int, ...]) -> Array:
    """Give the empty target of an unlabeled ragged row its image's size, with no label anywhere."""
    shape = (len(empty), *layout.resized(empty.shape[1:], sizes))
    return np.full(shape, np.nan if empty.dtype.kind == "f" else -1).astype(empty.dtype)


def _is_image(shape: tuple[int | None, ...]) -> bool:
    return sum(size is None or size > MOST_CHANNELS for size in shape) >= 2
