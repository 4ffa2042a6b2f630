"""A file or folder for each way of storing rows, and beside them what all share.

A format only finds columns and reads rows. To add one, write its `Store` and list it here. `parts`
gives it the rest: lists, pickles, the check for changed files, and a place for decoded rows.
"""

import contextlib
import itertools
import os
import pkgutil
import re
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import KW_ONLY, dataclass
from pathlib import Path
from typing import Any

from streams.formats.remote import Address
from streams.formats.store import Store

Maker = str | Callable[..., Store]

_FILES_LOOKED_AT, _ENTRIES_LOOKED_AT = 1000, 5000
_STORE_SUFFIX = ".zarr"  # Such a folder counts as one file.
_HDF5_SIGNATURE = b"\x89HDF\r\n\x1a\n"


@dataclass(frozen=True)
class Format:
    """One way of storing rows.

    Attributes:
        name: What a converted file's record calls it.
        title: What messages call one.
        store: Makes the `Store` of a list of one path, with options as keywords. As
            `"module:name"`, it is imported only when a file needs it.
        suffixes: The ends of its files' names.
        markers: Patterns of names, any of which within a folder makes the folder one of these.
        holds: The ends of the files' names, where it is a folder of files.
        converter: The store that `convert` reads, where a build has rules of its own.
    """

    name: str
    title: str
    store: Maker
    suffixes: tuple[str, ...] = ()
    _: KW_ONLY
    markers: tuple[str, ...] = ()
    holds: tuple[str, ...] = ()
    converter: Maker | None = None

    def matches(self, path: Path) -> bool:
        """Whether `path` has the name or a marker of this format."""
        if path.is_dir() and path.suffix != _STORE_SUFFIX:
            return any(any(path.glob(marker)) for marker in self.markers)
        return path.name.lower().endswith(self.suffixes)


def resolved(maker: Maker) -> Callable[..., Store]:
    """Return what `maker` names."""
    return pkgutil.resolve_name(maker) if isinstance(maker, str) else maker


def _endings(ends: str, *, zipped: bool = False) -> tuple[str, ...]:
    return tuple(f".{end}{gz}" for end in ends.split() for gz in ("", ".gz")[: 1 + zipped])


def _refuse_pipeline(given: object) -> Store:
    raise TypeError(
        f"A {type(given).__name__} gives its rows only in turn. Pass the paths of its shards, as "
        "in 'shards/part-{000..099}.tar'."
    )


_HERE = "streams.formats"
_WORKBOOKS = _endings("xlsx xlsm xlsb xls ods")

# HDF5 files have any name, so whatever matches no other format is opened as one.
HDF5 = Format("hdf5", "an HDF5 file", f"{_HERE}.hdf5.store:HDF5Store", _endings("h5 hdf5 hdf h5ad"))
IMAGES = Format(
    "images",
    "a folder of images",
    f"{_HERE}.images.photographs:open_photographs",
    holds=_endings(
        "png apng jpg jpeg jpe jfif jp2 j2k avif bmp gif tga tif tiff webp pbm pgm pnm ppm "
        "avifs jpc jpf jpx j2c pfm icb vda vst"
    ),
    converter=f"{_HERE}.images.store:ImageStore",
)
INDEXED = Format("indexed", "a folder with an index", f"{_HERE}.listed:open_listed")
CLIPS = Format("clips", "a sound", f"{_HERE}.folders.store:LooseFiles", _endings("wav flac"))
PICTURES = Format("pictures", "an image", CLIPS.store, IMAGES.holds)
FOLDER = Format("folder", "a folder of parts", f"{_HERE}.parts:FolderStore")

FORMATS = [
    Format(
        "arrays",
        "a NumPy file",
        f"{_HERE}.numpy:open_numpy",
        _endings("npy npz"),
        holds=(".npy",),
        converter=f"{_HERE}.numpy:NumpyStore",
    ),
    Format("matlab", "a MATLAB file", f"{_HERE}.matlab5:MatlabStore", (".mat",)),
    Format(
        "zarr",
        "a Zarr store",
        f"{_HERE}.zarr:ZarrStore",
        (".zarr", ".zarr.zip"),
        markers=("zarr.json", ".zgroup", ".zarray"),
    ),
    Format(
        "csv",
        "a CSV file",
        f"{_HERE}.csv.table:CSVTable",
        _endings("csv tsv txt data test", zipped=True),
        converter=f"{_HERE}.csv.store:CSVStore",
    ),
    Format(
        "parquet",
        "a Parquet file",
        f"{_HERE}.tables.parquet:ParquetStore",
        _endings("parquet pq"),
        markers=("*=*/**/*.parquet", "train*/*=*/**/*.parquet"),
    ),
    Format(
        "arrow",
        "an Arrow file",
        f"{_HERE}.tables.arrow:ArrowStore",
        _endings("arrow arrows feather ipc"),
        markers=("dataset_dict.json", "state.json"),
    ),
    Format(
        "jsonl",
        "a JSON Lines file",
        f"{_HERE}.tables.jsonl:JSONLinesStore",
        _endings("jsonl ndjson json", zipped=True),
    ),
    Format("tar", "a tar shard", f"{_HERE}.shards:ShardStore", (".tar", ".tar.gz", ".tgz")),
    Format(
        "sounds",
        "a folder of sounds",
        f"{_HERE}.sounds:SoundStore",
        holds=_endings("wav flac mp3 ogg opus m4a aif aiff"),
    ),
    IMAGES,
]

# The stores of other packages' objects, by package and class. Each takes the object.
OBJECTS: dict[tuple[str, str], Maker] = {
    **dict.fromkeys(
        [
            ("pandas", "DataFrame"),
            ("polars", "DataFrame"),
            ("polars", "LazyFrame"),
            ("pyarrow", "Table"),
            ("pyarrow", "RecordBatch"),
            ("datasets", "Dataset"),
            ("datasets", "DatasetDict"),
            ("datasets", "IterableDataset"),
            ("datasets", "IterableDatasetDict"),
        ],
        f"{_HERE}.tables.objects:open_table",
    ),
    ("anndata", "AnnData"): f"{_HERE}.anndata:AnnDataStore",
    ("webdataset", "DataPipeline"): _refuse_pipeline,
    ("zarr", "Group"): f"{_HERE}.zarr:open_group",
    ("zarr", "Array"): f"{_HERE}.zarr:open_group",
}


def store_of_object(given: object) -> Maker | None:
    """What opens `given`, if it is another package's table or arrays. Imports nothing."""
    kinds = ((kind.__module__.partition(".")[0], kind.__name__) for kind in type(given).__mro__)
    return next((OBJECTS[kind] for kind in kinds if kind in OBJECTS), None)


def format_of(path: Path, options: Sequence[str] = ()) -> Format:
    """Tell the format of `path` from names, and from the signature with which HDF5 begins."""
    if "index" in options and path.is_dir():
        return INDEXED
    if not path.is_dir():
        kind = next((kind for kind in (*FORMATS, CLIPS, PICTURES) if kind.matches(path)), None)
        if path.suffix.lower() in _WORKBOOKS and not is_hdf5(path):
            raise ValueError(f"{path} is a workbook. Save the sheet as CSV, and pass that.")
        # Asking a thousand shards would take long. Only MATLAB gives HDF5 files another's suffix.
        is_trusted = isinstance(path, Address) and path.suffix.lower() != ".mat"
        return kind if kind and (is_trusted or not is_hdf5(path)) else HDF5
    files = list(itertools.islice(files_within(path, _ENTRIES_LOOKED_AT), _FILES_LOOKED_AT))
    if 2 * sum(file.name.lower().endswith(IMAGES.holds) for file in files) > len(files):
        return IMAGES  # Looking for markers would list them all, several times.
    return next((kind for kind in FORMATS if kind.matches(path)), None) or _format_among(files)


def files_within(folder: Path, most: int | None = None) -> Iterator[Path]:
    """Yield the files below `folder` in order, but for hidden ones and those of archivers.

    Of each folder it takes only the `most` entries that the system lists first.
    """
    if isinstance(folder, Address):
        yield from map(folder.joinpath, _as_walked(folder.below()))
        return
    entries = []
    with contextlib.suppress(OSError), os.scandir(folder) as listing:
        entries = [
            (entry.is_dir() and not entry.name.endswith(_STORE_SUFFIX), entry.name)
            for entry in itertools.islice(listing, most)
            if not entry.name.startswith((".", "__MACOSX"))
        ]
    for is_folder, name in sorted(entries):
        path = folder / name
        if not is_folder:
            yield path
        # A link to a folder above would never end.
        elif not (path.is_symlink() and folder.resolve().is_relative_to(path.resolve())):
            yield from files_within(path, most)


def _as_walked(paths: Sequence[str]) -> list[str]:
    """Those of some objects that `files_within` would yield of a local copy, in its order."""
    cut = (re.sub(rf"(?<={re.escape(_STORE_SUFFIX)})/.*", "", path) for path in paths)
    shown = {path for path in cut if not re.search(r"(^|/)(\.|__MACOSX)", path)}
    return sorted(shown, key=lambda path: (path.split("/")[:-1], path))


def main_format(files: Sequence[Path]) -> Format | None:
    """The format of most of `files`. Text and lone arrays count last, since they go beside data."""
    counts: Counter[Format] = Counter()
    # img2dataset writes a table beside each shard.
    tables = {file.with_suffix(".parquet") for file in files if file.suffix == ".tar"}
    for name in (file.name.lower() for file in files if file not in tables):
        counts.update(k for k in (*FORMATS, HDF5) if name.endswith(k.holds + k.suffixes))
    rank: Any = {"csv": -2, "jsonl": -2, "matlab": -1, "arrays": -1}
    return max(counts, key=lambda k: (rank.get(k.name, 0), counts[k], k is IMAGES), default=None)


def _format_among(files: Sequence[Path]) -> Format:
    kind = main_format(files) or IMAGES
    if kind.name == "csv" and (found := [file for file in files if "matrix.mtx" in file.name]):
        raise ValueError(
            f"{found[0].parent} holds Cell Ranger's {found[0].name}, which is not read. "
            "Pass the .h5 file of the same run, or the AnnData that scanpy.read_10x_mtx gives."
        )
    return (
        kind
        if any(file.name.lower().endswith(kind.holds) for file in files) or kind is IMAGES
        else FOLDER
    )


def is_hdf5(path: Path) -> bool:
    """Whether `path` is a file with the signature of HDF5."""
    if not path.is_file():
        return False
    with path.open("rb") as file:
        start = file.read(4096 + len(_HDF5_SIGNATURE))
    # In a tar file, the first member begins where an HDF5 file's signature may.
    places = (0,) if start[257:262] == b"ustar" else (0, 512, 1024, 2048, 4096)
    return any(start.startswith(_HDF5_SIGNATURE, place) for place in places)
