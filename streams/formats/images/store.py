"""The images of a folder as a store, in one mode and upright."""

import hashlib
import io
import warnings
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from PIL import ExifTags, Image, ImageOps

from streams.datasets.names import ListedNames
from streams.datasets.scanned import Scanned
from streams.errors import many, warn, whole_number
from streams.formats.blocks import block_rows
from streams.formats.folders.places import Placed, spelled
from streams.formats.images.depths import AS_ARRAY, has_white_at_zero, loss, tiff_layout
from streams.formats.images.folders import FORMATS, find_pictures
from streams.formats.store import DatasetStore
from streams.progress import tracked
from streams.settings import thread_count
from streams.spec import IMAGE_AXES, Array, Batch, Spec, ragged

MOST_PIXELS = 80_000_000
_GREY_DTYPES = {"1": "u1", "L": "u1", "LA": "u1", "I;16": "u2", "I;16B": "u2", "I": "i4", "F": "f4"}


class ImageStore(DatasetStore):
    """The images under a folder, by class and then by path, with the unlabeled ones last.

    An unlabeled row has the target -1, and a split of only those has no targets. A first pass reads
    each header, to choose one mode and to learn whether the sizes agree. With `size`, as (height,
    width), each image is scaled to cover it and cut to its centre.
    """

    def __init__(self, paths: Sequence[Path], *, size: Sequence[int] | None = None) -> None:
        if size is not None and (not isinstance(size, Sequence) or len(size) != 2):
            raise TypeError(f"size={size!r} is not a height and a width. Pass one like (224, 224).")
        [self._root] = self.paths = paths
        self._size: Any = size and tuple(whole_number("size", side, 1) for side in size)
        parts, classes = find_pictures(self._root)
        self._pictures = [picture for part in parts.values() for picture in part]
        self._digests: dict[str, bytes] = {}
        self._codes = {name: n for n, name in enumerate(classes)}
        self._survey()
        self.notes = {"file_names": [spelled(picture.name) for picture in self._pictures]}
        splits = {}
        for name, pictures in parts.items():
            spec = {"features": self._spec}
            if any(picture.label for picture in pictures):
                spec["targets"] = Spec((1,), np.int64, ("index",), classes)
            splits[name] = Scanned(len(pictures), spec, partial(self._batches, pictures))
            splits[name].names = ListedNames(spelled(picture.name) for picture in pictures)
        super().__init__(str(self._root), splits)

    def files(self) -> Iterator[Path]:
        return (self._root / picture.name for picture in self._pictures)

    def checksums(self) -> dict[str, str]:
        sums = (self._digests.get(p.name) or self._read(p)[1] for p in self._pictures)
        return {self._root.name: hashlib.md5(b"".join(sums), usedforsecurity=False).hexdigest()}

    def _survey(self) -> None:
        modes: dict[str, str] = {}
        sizes, negatives = set(), []
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", Image.DecompressionBombWarning)
            for name, _ in tracked("Checking", self._pictures, len(self._pictures)):
                path = f"{self._root}/{name}"
                with _opened(path, path) as image:
                    modes.setdefault(image.mode, path)
                    sizes.add(_upright_size(image))
                    lost = loss(image)
                    negatives += [path] * has_white_at_zero(image)
                if lost:
                    raise ValueError(
                        f"{path} {lost}, which Pillow cannot read as stored. {AS_ARRAY}"
                    )
        if negatives:
            warn(
                f"In {many(len(negatives), 'TIFF')}, such as {negatives[0]}, 0 stands for white. "
                "The rows hold the stored values, and so look like negatives. Invert them in a "
                "transform, or save them with black as 0."
            )
        self._most_pixels = max(height * width for height, width in [*sizes, self._size or (0, 0)])
        shape = self._size or (sizes.pop() if len(sizes) == 1 else (None, None))
        channels = 1 if modes.keys() <= _GREY_DTYPES.keys() else 3
        self._spec = Spec((channels, *shape), _common_dtype(modes), IMAGE_AXES)
        if self._spec.ragged:
            warn(
                f"The images in {self._root} differ in size, so each row keeps its own shape. "
                "For batches that are one array, pass a size such as --size 224x224."
            )

    def _batches(self, pictures: Sequence[Placed]) -> Iterator[Batch]:
        count = min(max(block_rows(3 * self._most_pixels), thread_count()), 1024)
        with ThreadPoolExecutor(thread_count()) as threads:
            for start in range(0, len(pictures), count):
                block = pictures[start : start + count]
                rows, digests = zip(*threads.map(self._read, block), strict=True)
                self._digests.update(zip((p.name for p in block), digests, strict=True))
                yield {
                    "features": ragged(rows) if self._spec.ragged else np.stack(rows),
                    "targets": np.array([[self._codes.get(p.label or "", -1)] for p in block]),
                }

    def _read(self, picture: Placed) -> tuple[Array, bytes]:
        path = f"{self._root}/{picture.name}"
        with open(path, "rb") as file:
            data = file.read()
        with _opened(io.BytesIO(data), path) as image:
            _upright_size(image)  # Pillow then keeps to the orientation that the first pass saw.
            is_inverted = image.mode == "L" and has_white_at_zero(image)
            upright = ImageOps.exif_transpose(image)
            pixels = self._pixels(ImageOps.invert(upright) if is_inverted else upright)
        return pixels, hashlib.md5(data, usedforsecurity=False).digest()

    def _pixels(self, image: Image.Image) -> Array:
        dtype = self._spec.dtype
        if dtype != np.uint8:
            image = Image.fromarray(
                np.asarray(image, np.float32 if dtype.kind == "f" else np.int32)
            )
        else:
            if image.mode.startswith("I;16"):  # Pillow's conversion would clip it to white.
                image = Image.fromarray((np.asarray(image) >> 8).astype(np.uint8))
            image.info.pop("transparency", None)
            image = image.convert("L" if self._spec.shape[0] == 1 else "RGB")
        if self._size:
            image = ImageOps.fit(image, self._size[::-1], Image.Resampling.BILINEAR)
        return np.atleast_3d(np.asarray(image).astype(dtype, copy=False)).transpose(2, 0, 1)


@contextmanager
def _opened(file: str | io.BytesIO, path: str) -> Iterator[Image.Image]:
    Image.init()
    try:
        with Image.open(file, formats=[name for name in FORMATS if name in Image.OPEN]) as image:
            if image.width * image.height > MOST_PIXELS:
                raise Image.DecompressionBombError
            if image.format != "MPO" and getattr(image, "is_animated", False):
                raise ValueError("it has several frames")
            yield image
    except Image.DecompressionBombError:
        raise ValueError(
            f"{path} declares more than the limit of {MOST_PIXELS:,} pixels. "
            "Shrink it, or move it out of the folder."
        ) from None
    except (OSError, ValueError, SyntaxError, EOFError) as error:
        if "cannot identify" in str(error) and (layout := tiff_layout(path)):
            raise ValueError(f"{path} {layout}, which Pillow cannot read. {AS_ARRAY}") from None
        cause = "it is empty, or not a picture" if "cannot identify" in str(error) else error
        raise ValueError(
            f"{path} cannot be read as one image ({cause}). Replace it, or move it elsewhere."
        ) from None


def _upright_size(image: Image.Image) -> tuple[int, int]:
    # Pillow already gives a TIFF's size upright. PNG's own method would decode the image.
    exif = {} if image.format == "TIFF" else Image.Image.getexif(image)
    on_its_side = exif.get(ExifTags.Base.Orientation) in (5, 6, 7, 8)
    return image.size if on_its_side else image.size[::-1]


def _common_dtype(modes: Mapping[str, str]) -> str:
    """The dtype for images of these `modes`, each given with an example's path."""
    examples = {_GREY_DTYPES.get(mode, "u1"): path for mode, path in modes.items()}
    if len(examples) == 1:
        return next(iter(examples))
    if examples.keys() != {"u1", "u2"}:
        found = " and ".join(f"{path} is {np.dtype(dtype)}" for dtype, path in examples.items())
        raise ValueError(f"The images have no scale in common: {found}. Save them alike.")
    warn(f"Images of 16 bits, such as {examples['u2']}, are reduced to the 8 bits of the others.")
    return "u1"
