"""Files that a folder's main format leaves out, though they seem to be parts of its data."""

import re
from collections.abc import Sequence
from pathlib import Path

from streams.errors import listed, warn
from streams.formats import Format

_TABLES = (".csv", ".tsv", ".jsonl", ".ndjson", ".parquet", ".pq", ".arrow", ".feather")
_KIN = {"hdf5": (".zarr",), **dict.fromkeys(["csv", "parquet", "arrow", "jsonl"], _TABLES)}
# What goes beside data, and describes it.
_BESIDE = re.compile(
    r"(?<![a-z])(meta(data)?|info|stat(istic)?s|submission|labels|classes|index|manifest|"
    r"dictionary|schema|pred(iction)?s|results|scores)(?![a-z])"
)


def warn_of_other_formats(folder: Path, files: Sequence[Path], kind: Format) -> None:
    """Name those `files` of `folder` that are akin to `kind`, and no copies of one that is read."""
    others = [file for file in files if not kind.matches(file)] if kind.name in _KIN else []
    read = {_bare(folder, file) for file in files if kind.matches(file)} if others else set()
    read |= {bare.partition("-")[0] for bare in read}  # As train.csv is to train-00000.parquet.
    left = {}
    for file in others:
        parts = file.relative_to(folder).parts
        for depth, name in enumerate(map(str.lower, parts), 1):  # A Zarr store is a folder.
            if name.removesuffix(".gz").endswith(_KIN[kind.name]) and not _BESIDE.search(name):
                path = "/".join(parts[:depth])
                left[path] = _bare(folder, folder / path)
    if names := [path for path, bare in left.items() if bare not in read]:
        warn(
            f"{folder} is read in one format, which leaves out {listed(names, 5)}. To read all, "
            "pass a list or a pattern of files, and other splits as valid= or test=. To leave a "
            "file out without this warning, begin its name with '_'."
        )


def _bare(folder: Path, path: Path) -> str:
    """`path` within `folder`, without its ending."""
    return path.relative_to(folder).as_posix().removesuffix(".gz").rpartition(".")[0]
