"""Which images a folder holds, and the split and class that each one's place gives it."""

from pathlib import Path

from PIL import Image

from streams.errors import listed, warn
from streams.formats.folders.layouts import Contents
from streams.formats.folders.places import Placed, placed, stems_by_folder, walk
from streams.formats.images.pairs import refuse_pairs, warn_of_masks

FORMATS = ("AVIF", "BMP", "GIF", "JPEG", "JPEG2000", "PNG", "PPM", "TGA", "TIFF", "WEBP")

# Pictures that Pillow cannot read, which it would be wrong to pass over in silence.
_UNREAD = (".heic", ".heif", ".dcm", ".dng", ".cr2", ".nef", ".arw", ".exr", ".jxl", ".svg")


def find_pictures(root: Path) -> tuple[dict[str, list[Placed]], list[str]]:
    """Return the pictures of each split, and the classes."""
    names = _image_names(root)
    found = placed(root, names, Contents("image", "give --from", check=refuse_pairs))
    warn_of_masks(root, stems_by_folder(names))
    return found


def _image_names(root: Path) -> list[str]:
    ends = tuple(end for end, name in Image.registered_extensions().items() if name in FORMATS)
    files = list(walk(str(root)))
    if unread := [name for name in files if name.lower().endswith(_UNREAD)]:
        warn(
            f"Pictures in a format that Pillow doesn't read are left out: {listed(unread, 3)}. "
            "Save them as PNG or JPEG to include them."
        )
    if names := [name for name in files if name.lower().endswith(ends)]:
        return names
    raise ValueError(
        f"There are no images in {root}. Give --from a folder with a subfolder for each class, "
        "or name the published dataset that these files are: streams build NAME --from FOLDER"
    )
