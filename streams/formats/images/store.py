"""The images of a folder as a dataset, in one mode and upright."""

import hashlib
import io
import warnings
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path

import numpy as np
from PIL import ExifTags, Image, ImageOps

from streams.builders.inputs import Inputs, block_rows, tracked
from streams.builders.published.pictures import image_spec
from streams.formats.hdf5.writer import Split
from streams.formats.images.folders import FORMATS, Picture, find_pictures, spelled
from streams.settings import thread_count
from streams.spec import Array, Batch, Spec, ragged

MOST_PIXELS = 80_000_000
_GREY_DTYPES = {"1": "u1", "L": "u1", "LA": "u1", "I;16": "u2", "I;16B": "u2", "I": "i4", "F": "f4"}


class ImageFolder:
    """The images under `root`, by class and then by path, with the unlabeled ones last.

    A first pass reads each header, to choose one mode and to learn whether the sizes agree.
    With `size`, as (height, width), each image is scaled to cover it and cut to its centre.

    Attributes:
        file_names: The path of each row's image within `root`, over all splits.
    """

    def __init__(self, root: Path, inputs: Inputs, size: tuple[int, int] | None = None) -> None:
        self._root, self._inputs, self._size = root, inputs, size
        self._digest = hashlib.md5(usedforsecurity=False)
        self._parts, classes = find_pictures(root)
        pictures = [picture for part in self._parts.values() for picture in part]
        self.file_names = [spelled(picture.name) for picture in pictures]
        self._codes = {name: n for n, name in enumerate(classes)}
        self._survey(pictures)

    def splits(self) -> dict[str, Split]:
        """The splits. An unlabeled row has the target -1, and a split of only those has none."""
        targets = Spec((1,), np.int64, ("index",), self._codes)
        splits = {}
        for name, pictures in self._parts.items():
            spec = {"features": self._spec}
            if any(picture.label for picture in pictures):
                spec["targets"] = targets
            splits[name] = Split(len(pictures), spec, self._batches(pictures))
        return splits

    def _survey(self, pictures: Sequence[Picture]) -> None:
        modes: dict[str, str] = {}
        sizes = set()
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", Image.DecompressionBombWarning)
            for name, _ in tracked("Checking", pictures, len(pictures)):
                path = f"{self._root}/{name}"
                self._inputs.protect(path)
                with _opened(path, path) as image:
                    modes.setdefault(image.mode, path)
                    sizes.add(_upright_size(image))
        self._most_pixels = max(height * width for height, width in [*sizes, self._size or (0, 0)])
        shape = self._size or (sizes.pop() if len(sizes) == 1 else (None, None))
        channels = 1 if modes.keys() <= _GREY_DTYPES.keys() else 3
        self._spec = image_spec((channels, *shape), _common_dtype(modes))
        if self._spec.ragged:
            warnings.warn(
                f"The images in {self._root} differ in size, so each row keeps its own shape. "
                "For batches that are one array, pass a size such as --size 224x224.",
                stacklevel=2,
            )

    def _batches(self, pictures: Sequence[Picture]) -> Iterator[Batch]:
        count = min(max(block_rows(3 * self._most_pixels), thread_count()), 1024)
        with ThreadPoolExecutor(thread_count()) as threads:
            for start in range(0, len(pictures), count):
                block = pictures[start : start + count]
                rows, digests = zip(*threads.map(self._read, block), strict=True)
                self._digest.update(b"".join(digests))
                yield {
                    "features": ragged(rows) if self._spec.ragged else np.stack(rows),
                    "targets": np.array([[self._codes.get(p.label or "", -1)] for p in block]),
                }
        self._inputs.record(self._root, digest=self._digest.hexdigest())

    def _read(self, picture: Picture) -> tuple[Array, bytes]:
        path = f"{self._root}/{picture.name}"
        with open(path, "rb") as file:
            data = file.read()
        with _opened(io.BytesIO(data), path) as image:
            _upright_size(image)  # Pillow then keeps to the orientation that the first pass saw.
            pixels = self._pixels(ImageOps.exif_transpose(image))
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
    warnings.warn(
        f"Images of 16 bits, such as {examples['u2']}, are reduced to the 8 bits of the others.",
        stacklevel=2,
    )
    return "u1"
