"""Images for the tests of the formats that hold them."""

import io

import numpy as np
from PIL import Image, ImageOps


def scene(height=40, width=56, seed=0):
    """Smooth colours under noise, so that no turn or flip leaves it as it was."""
    random = np.random.default_rng(seed)
    coarse = Image.fromarray(random.integers(0, 216, (4, 5, 3), np.uint8)).resize((width, height))
    return np.asarray(coarse) + random.integers(0, 40, (height, width, 3), np.uint8)


def encoded(image, kind="JPEG", orientation=None, **options):
    image = Image.fromarray(image) if isinstance(image, np.ndarray) else image
    if orientation:
        options["exif"] = Image.Exif()
        options["exif"][0x0112] = orientation
    image.save(file := io.BytesIO(), kind, **options)
    return file.getvalue()


def put(root, name, image, **options):
    """Save `image`, or some bytes, in the format that `name` says."""
    (path := root / name).parent.mkdir(parents=True, exist_ok=True)
    kind = Image.registered_extensions().get(path.suffix.lower())
    path.write_bytes(image if isinstance(image, bytes) else encoded(image, kind, **options))
    return path


def numbered(root, *names, size=(6, 8)):
    """Grey images, each of which holds its place among `names` in every pixel."""
    for number, name in enumerate(names):
        put(root, name, np.full(size, number, np.uint8), quality=100)
    return root


def numbers(rows):
    return [int(row.flat[0]) for row in rows]


def with_palette(classes):
    """A mask whose colours are unlike its indices, as Pascal VOC's."""
    mask = Image.fromarray(np.asarray(classes, np.uint8))
    mask.putpalette(np.random.default_rng(0).integers(0, 256, 768, np.uint8).tobytes())
    return mask


def as_pillow_reads(data, mode="RGB"):
    with Image.open(io.BytesIO(data) if isinstance(data, bytes) else data) as image:
        return np.atleast_3d(ImageOps.exif_transpose(image).convert(mode)).transpose(2, 0, 1)
