"""The `metadata.csv` of Hugging Face's folders, which is read only if it is given as the index."""

import csv
import io
from collections.abc import Iterator
from pathlib import Path, PurePosixPath

from streams.formats.names import TARGETS
from streams.formats.text import read_text


def metadata_in(root: Path) -> list[Path]:
    """Such files, at the top of a folder or of its splits."""
    paths = (root / f"{split}metadata.csv" for split in ("", "train/", "validation/", "test/"))
    return [path for path in paths if path.is_file()]


def as_index(path: Path) -> str:
    """What to say after the name of such a file."""
    return f"is not read. To take labels from it, open {path.parent} with index={path.name!r}."


def other_labels(root: Path) -> Iterator[str]:
    """Tell of each such file whose labels don't follow the folders that the files are in."""
    for path in metadata_in(root):
        rows = csv.DictReader(io.StringIO(read_text(path, "a list of files"), newline=""))
        columns = rows.fieldnames or ()
        for label in [c for c in columns if c.lower() in TARGETS and "file_name" in columns][:1]:
            pairs = {
                (PurePosixPath(row["file_name"] or "").parent.name, row[label]) for row in rows
            }
            if any(len(set(side)) < len(pairs) for side in zip(*pairs, strict=True)):
                yield f"The folders are the classes, but {path} has others, and {as_index(path)}"
