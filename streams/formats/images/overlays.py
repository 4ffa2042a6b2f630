"""The columns that lie over a column of images, and are checked against each one's header."""

import io
from contextlib import suppress
from functools import partial

import numpy as np

from streams.datasets import Column, Take
from streams.errors import printable, warn
from streams.formats.encoded import MASKS, EncodedColumn, parsed
from streams.formats.images import jpeg, masks
from streams.formats.images.decoding import frame_in
from streams.formats.images.frames import Frame, turned_boxes
from streams.spec import Array, Spec, ragged

_PALETTES = 16  # So many masks' are compared.


def masks_over(images: EncodedColumn, labeled: Array, files: EncodedColumn) -> EncodedColumn:
    """A mask for each of the `images`, from the `files` of all rows or of the `labeled` ones.

    The first mask's header gives the dtype.
    """
    places = np.arange(len(files)) if len(files) == len(images) else labeled.cumsum() - 1
    codec = plain = MASKS["uint8"]
    sample = places[labeled][:_PALETTES].tolist()
    for first in sample[:1]:
        file = io.BytesIO(data := files.fetch(first))
        codec = MASKS[parsed(plain, partial(files.name, first), plain.header, file).dtype.name]
        if jpeg.is_one(data):
            warn(
                f"Masks such as {files.name(first)} are JPEGs, which blur the classes' edges into "
                "other values. Save them as PNG, or round them in transform=."
            )
        _warn_of_palettes(files, sample, data)

    def name(row: int) -> str:
        return files.name(places.item(row)) if labeled[row] else images.name(row)

    def framed(row: int) -> bytes:
        frame = images.examined(row, frame_in)
        if not labeled[row]:
            return masks.blank(frame)
        frames = partial(masks.framed, frame=frame, title=name(row), image=images.name(row))
        return bytes(parsed(plain, partial(name, row), frames, files.fetch(places.item(row))))

    column = EncodedColumn(codec, len(images), framed, name, labeled=labeled)
    column.parts = (*files.parts, *images.parts)
    return column


def _warn_of_palettes(files: EncodedColumn, places: list[int], first: bytes) -> None:
    """Compare the palettes at `places`, if the `first` of those files has one."""
    with suppress(OSError, ValueError, EOFError):  # Damage is told when the row is read.
        if not (colours := masks.palette_in(io.BytesIO(first))):
            return
        for place in places[1:]:
            own = masks.palette_in(io.BytesIO(files.fetch(place)))
            if any(colours.setdefault(index, colour) != colour for index, colour in own.items()):
                warn(
                    f"The palette of {files.name(place)} differs from that of an earlier mask. A "
                    "class is a palette's index and never its colour, so the classes may be mixed "
                    "up. Save all masks with one palette, or as grey PNGs."
                )
                return


class Pieces(Column):
    """Rows of any length, which lie end to end in `values`, between the `bounds`."""

    storage = "from the index, in memory"

    def __init__(self, spec: Spec, values: Array, bounds: Array) -> None:
        self.spec, self.values, self.bounds = spec, values, bounds

    def __len__(self) -> int:
        return len(self.bounds) - 1

    def open(self) -> Take:
        return lambda rows: ragged(map(self._row, rows.tolist()))

    def lengths(self) -> Array:
        return self.bounds[1:] - self.bounds[:-1]

    def _row(self, row: int) -> Array:
        return self.values[self.bounds[row] : self.bounds[row + 1]].copy()


class Boxes(Pieces):
    """The boxes that the index `title` draws in `images`, which it says have the `sizes`.

    A size of zeros says nothing.
    """

    def __init__(
        self, values: Array, bounds: Array, images: EncodedColumn, sizes: Array, title: str
    ) -> None:
        super().__init__(Spec((None, 4), values.dtype, kind="boxes", hidden=True), values, bounds)
        self.images, self.sizes, self.title = images, sizes, title

    def _row(self, row: int) -> Array:
        if not len(boxes := super()._row(row)):
            return boxes
        frame, image = self.images.examined(row, frame_in), self.images.name(row)
        size = tuple(self.sizes[row].tolist()) if self.sizes[row].all() else frame[:2]
        if (turn := frame.turn_of(size, self.title, image)) is None:
            raise ValueError(
                printable(
                    f"{image} is {frame}, but {self.title} has it as {Frame(*size)}, so its boxes "
                    "would lie elsewhere. Use the image that they were drawn in."
                )
            )
        return turned_boxes(boxes, frame._replace(orientation=turn))
