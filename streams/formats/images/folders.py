"""Which of a folder's files are images."""

from pathlib import Path

from streams.errors import listed, warn
from streams.formats import IMAGES
from streams.formats.folders.files import Files

# Pictures that Pillow cannot read, which it would be wrong to pass over in silence.
_UNREAD = (".heic", ".heif", ".dcm", ".dng", ".cr2", ".nef", ".arw", ".exr", ".jxl", ".svg")


def images_among(files: Files, root: Path) -> Files:
    """Return the images among the `files` below `root`, and warn of those that cannot be read."""
    are_images, are_unread = files.ending_in(IMAGES.holds, _UNREAD)
    if unread := files.picked(are_unread):
        warn(
            f"Pictures in {root} in a format that Pillow doesn't read are left out: "
            f"{listed(unread, 3)}. Save them as PNG or JPEG to include them."
        )
    return files.picked(are_images)
