"""A row as a small image, with its mask and its boxes: what every picture is made of."""

import math
from collections.abc import Iterator, Mapping
from itertools import repeat
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from PIL import Image, ImageDraw

from streams.errors import printable
from streams.files import PathLike
from streams.spec import Array, Batch, Spec

TILE = 56
MARGIN = 16
HEADING = 28
_TINTS = np.array(
    [(255, 0, 0), (0, 200, 0), (0, 90, 255), (255, 220, 0), (255, 0, 255), (0, 230, 230)]
)
_IGNORED = 255


class Tile(NamedTuple):
    plane: Array
    mask: Array | None
    size: tuple[int, ...]  # The width and the height that the plane stands for.
    boxes: tuple[tuple[Array, int, str], ...]  # Each with its class, and that class's name.


def picture_kind(path: PathLike) -> str:
    kind = Image.registered_extensions().get(Path(path).suffix.lower())
    if kind not in ("PNG", "JPEG", "WEBP", "BMP", "TIFF"):
        raise ValueError(f"{path} doesn't name a kind of picture. End it in .png.")
    return kind


def check_features(specs: Mapping[str, Spec]) -> None:
    if "features" not in specs or specs["features"].dtype.kind not in "biuf":
        raise ValueError(
            "A picture needs a source of numbers called 'features'. Name the one to draw with "
            "--source features=PATH."
        )


def mask_sources(specs: Mapping[str, Spec]) -> list[str]:
    """The sources that may be masks, the likeliest first."""
    declared = [source for source, spec in specs.items() if spec.kind == "mask"]
    usual = [s for s in ("targets", "mask") if s in specs and specs[s].kind is None]
    return [s for s in declared + usual if specs[s].shape[1:] and specs[s].dtype.kind in "biuf"]


def tiles_of(rows: Batch, specs: Mapping[str, Spec]) -> list[Tile]:
    tiles = []
    for number, row in enumerate(rows["features"]):
        image, colour = image_of(row, specs["features"].axes)
        size = image.shape[: image.ndim - colour]
        masks = (_mask(rows[name][number], size) for name in mask_sources(specs) if name in rows)
        mask, plane = next((m for m in masks if m is not None), None), plane_of(image, colour)
        size = (size if len(size) > 1 else plane.shape)[:-3:-1]
        tiles.append(Tile(plane, mask, size, tuple(_boxes(rows, specs, number))))
    return tiles


def _boxes(rows: Batch, specs: Mapping[str, Spec], number: int) -> Iterator[tuple[Array, int, str]]:
    """A row's boxes without their padding, and their classes if `targets` has one for each."""
    for source in (name for name in rows if specs[name].kind == "boxes"):
        boxes = np.reshape(rows[source][number], (-1, 4))
        classes = np.asarray(rows["targets"][number] if "targets" in rows else ())
        has_classes = classes.shape == (len(boxes),) and classes.dtype.kind in "iu"
        names = dict(enumerate(specs["targets"].class_names)) if has_classes else {}
        for box, code in zip(boxes, classes.tolist() if has_classes else repeat(0), strict=False):
            if np.isfinite(box).all() and (box[:2] <= box[2:]).all() and box.max() > 0:
                yield box, code, printable(names.get(code, str(code)))[:16] * has_classes


def image_of(row: Array, axes: tuple[str, ...]) -> tuple[Array, bool]:
    """A row with only its spatial axes and then any colours, and whether it has those."""
    if "channel" in axes and row.ndim == len(axes):
        row = np.moveaxis(row, axes.index("channel"), -1)
    elif row.ndim == 3 and row.shape[0] in (3, 4) and row.shape[-1] not in (1, 3, 4):
        row = np.moveaxis(row, 0, -1)
    row = np.atleast_1d(row.squeeze()) if row.size else np.zeros(1)
    colour = row.ndim > 2 and row.shape[-1] in (3, 4)
    if "channel" in axes and row.ndim == len(axes) > 2 and not colour:
        row = row[..., 0]
    return row[..., :3] if colour else row, colour


def _mask(mask: Array, size: tuple[int, ...]) -> Array | None:
    """The class of each pixel that is drawn, or `None` for a mask that is not of `size`."""
    mask = np.nan_to_num(mask.squeeze())
    if mask.shape != size and size in (mask.shape[1:], mask.shape[:-1]):
        planes = mask if mask.shape[1:] == size else np.moveaxis(mask, -1, 0)
        # Where the planes cover every pixel, the first is the background.
        mask = planes.argmax(0) + (0 if planes.any(0).all() else planes.any(0))
    if len(size) < 2 or mask.shape not in (size, size[-2:]):
        return None
    return plane_of(mask, colour=False).round().astype(np.int64)


def plane_of(image: Array, colour: bool) -> Array:
    """An image at a small size. A volume gives its middle slice."""
    while image.ndim > 2 + colour:
        image = image[len(image) // 2]
    if image.ndim == 1:  # A flattened square image, or else a strip of features.
        side = math.isqrt(len(image))
        image = image.reshape(side if side * side == len(image) and side > 4 else 1, -1)
    down, across = (max(1, length // 256) for length in image.shape[:2])
    return image[::down, ::across].astype(np.float32)


def levels_of(tiles: list[Tile]) -> tuple[float, float]:
    """The values that are drawn as black and as white."""
    finite = [values for tile in tiles if (values := tile.plane[np.isfinite(tile.plane)]).size]
    low = min((float(values.min()) for values in finite), default=0)
    return low, max((float(values.max()) for values in finite), default=1)


def drawn_tile(tile: Tile, low: float, high: float, longest: int = TILE) -> Image.Image:
    """All tiles share one scale, so that a row of another range stands out."""
    levels = np.nan_to_num((tile.plane - low) / ((high - low) or 1)).clip(0, 1) * 255
    if (mask := tile.mask) is not None:
        levels = np.atleast_3d(levels)
        # Where 255 is the only value but 0, it is the object, as in a black and white picture.
        marked = (mask > 0) & ((mask != _IGNORED) | (set(np.unique(mask)) == {0, _IGNORED}))
        tinted = (levels + _TINTS[(mask - 1) % len(_TINTS)]) / 2
        levels = np.where(marked[..., None], tinted, levels)
    image = Image.fromarray(levels.round().astype(np.uint8))
    scale = longest / max(tile.size)
    width, height = (max(TILE // 3, round(side * scale)) for side in tile.size)
    return image.resize(
        (width, height), Image.Resampling.NEAREST if scale >= 1 else Image.Resampling.BOX
    )


def boxed(image: Image.Image, tile: Tile, font: Any, spelled: Mapping[str, str]) -> Image.Image:
    image = image.convert("RGB")
    pen, scale = ImageDraw.Draw(image), np.divide(image.size, tile.size)
    for box, code, name in tile.boxes:
        corners = np.rint(box.reshape(2, 2) * scale).clip(0, np.subtract(image.size, 1))
        tint = tuple(_TINTS[code % len(_TINTS)].tolist())
        pen.rectangle(corners.ravel().tolist(), outline=tint, width=2)
        place = (corners[0] + (4, 2)).tolist()
        pen.text(place, spelled[name], "white", font, stroke_width=1, stroke_fill="black")
    return image
