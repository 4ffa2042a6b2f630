"""The images of a folder as a store, in one mode and upright."""

import hashlib
import warnings
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
from PIL import Image, ImageOps

from streams.datasets.names import ListedNames
from streams.datasets.scanned import Scanned
from streams.errors import NeedsOption, many, warn, whole_number
from streams.formats.blocks import block_rows
from streams.formats.folders.files import Files, spelled
from streams.formats.folders.layouts import Contents
from streams.formats.folders.places import placed
from streams.formats.images import pillow
from streams.formats.images.depths import AS_ARRAY, has_white_at_zero, loss
from streams.formats.images.folders import images_among
from streams.formats.images.pairs import refuse_pairs, warn_of_masks
from streams.formats.store import DatasetStore
from streams.progress import tracked
from streams.settings import thread_count
from streams.spec import IMAGE_AXES, Array, Batch, Rows, Spec, ragged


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
        images = images_among(Files.below(self._root), self._root)
        if not images:
            raise ValueError(
                f"There are no images in {self._root}. Give --from a folder with a subfolder for "
                "each class, or name the published dataset that these files are: streams build "
                "NAME --from FOLDER"
            )
        found = placed(self._root, images, Contents("image", "give --from", check=refuse_pairs))
        warn_of_masks(self._root, images)
        self._pictures, self._codes = list(found.files), found.codes
        self._digests: dict[str, bytes] = {}
        self._survey()
        self.notes = {"file_names": list(map(spelled, self._pictures))}
        splits = {}
        for name, rows in found.splits.items():
            spec = {"features": self._spec}
            if (found.codes[rows] >= 0).any():
                spec["targets"] = Spec((1,), np.int64, ("index",), found.classes)
            splits[name] = Scanned(len(rows), spec, partial(self._batches, rows))
            splits[name].names = ListedNames(map(spelled, found.files.picked(rows)))
        super().__init__(str(self._root), splits)

    def files(self) -> Iterator[Path]:
        return (self._root / picture for picture in self._pictures)

    def checksums(self) -> dict[str, str]:
        sums = (self._digests.get(p) or self._read(p)[1] for p in self._pictures)
        return {self._root.name: hashlib.md5(b"".join(sums), usedforsecurity=False).hexdigest()}

    def _survey(self) -> None:
        modes: dict[str, str] = {}
        sizes, negatives = set(), []
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", Image.DecompressionBombWarning)
            for name in tracked("Checking", self._pictures, len(self._pictures)):
                path = f"{self._root}/{name}"
                with open(path, "rb") as file, _opened(file, path) as image:
                    modes.setdefault(image.mode, path)
                    sizes.add(pillow.frame_of(image)[:2])
                    negatives += [path] * has_white_at_zero(image)
                    if lost := loss(image):
                        raise pillow.Lossy(lost)
        if negatives:
            warn(
                f"In {many(len(negatives), 'TIFF')}, such as {negatives[0]}, 0 stands for white. "
                "The rows hold the stored values, and so look like negatives. Invert them in a "
                "transform, or save them with black as 0."
            )
        self._most_pixels = max(height * width for height, width in [*sizes, self._size or (0, 0)])
        shape = self._size or (sizes.pop() if len(sizes) == 1 else (None, None))
        channels = 1 if modes.keys() <= pillow.GREY_DTYPES.keys() else 3
        self._spec = Spec((channels, *shape), _common_dtype(modes), IMAGE_AXES)
        if self._spec.ragged:
            warn(
                f"The images in {self._root} differ in size, so each row keeps its own shape. "
                "For batches that are one array, pass a size such as --size 224x224."
            )

    def _batches(self, rows: Rows) -> Iterator[Batch]:
        count = min(max(block_rows(3 * self._most_pixels), thread_count()), 1024)
        with ThreadPoolExecutor(thread_count()) as threads:
            for start in range(0, len(rows), count):
                block = rows[start : start + count]
                names = [self._pictures[row] for row in block]
                pixels, digests = zip(*threads.map(self._read, names), strict=True)
                self._digests.update(zip(names, digests, strict=True))
                yield {
                    "features": ragged(pixels) if self._spec.ragged else np.stack(pixels),
                    "targets": self._codes[block, None],
                }

    def _read(self, name: str) -> tuple[Array, bytes]:
        path = f"{self._root}/{name}"
        with open(path, "rb") as file:
            data = file.read()
        with _opened(pillow.stream(data), path) as image:
            pillow.frame_of(image)  # Pillow then keeps to the orientation that the first pass saw.
            pillow.load(image, data)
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
def _opened(file: BinaryIO, path: str) -> Iterator[Image.Image]:
    try:
        with pillow.opened(file) as image:
            yield image
    except pillow.Lossy as error:
        raise ValueError(f"{path} {pillow.unreadable(error, AS_ARRAY)}") from None
    except NeedsOption as error:
        raise ValueError(f"{path} {error}") from None
    except ValueError as error:
        raise ValueError(
            f"{path} cannot be read as one image ({error}). Replace it, or move it elsewhere."
        ) from None


def _common_dtype(modes: Mapping[str, str]) -> str:
    """The dtype for images of these `modes`, each given with an example's path."""
    examples = {pillow.GREY_DTYPES.get(mode, "u1"): path for mode, path in modes.items()}
    if len(examples) == 1:
        return next(iter(examples))
    if examples.keys() != {"u1", "u2"}:
        found = " and ".join(f"{path} is {np.dtype(dtype)}" for dtype, path in examples.items())
        raise ValueError(f"The images have no scale in common: {found}. Save them alike.")
    warn(f"Images of 16 bits, such as {examples['u2']}, are reduced to the 8 bits of the others.")
    return "u1"
