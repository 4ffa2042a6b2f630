"""What is known of one HDF5 array without reading it, and the reasons to refuse one."""

import importlib
import math
import os
from pathlib import Path
from typing import Any

import h5py
import numpy as np

from streams.errors import plainly, printable
from streams.formats.hdf5.dialects import netcdf
from streams.formats.hdf5.files import WordedOSError, open_file
from streams.formats.local import StoredFile, descriptor_limit, keeping
from streams.formats.remote import RemoteError
from streams.spec import text

_FILTER_NAMES = {
    1: "gzip",
    2: "shuffle",
    3: "fletcher32",
    4: "szip",
    5: "nbit",
    6: "scaleoffset",
    305: "lzo",
    307: "bzip2",
    32000: "lzf",
    32001: "blosc",
    32004: "lz4",
    32008: "bitshuffle",
    32013: "zfp",
    32015: "zstd",
    32026: "blosc2",
}
_LAYOUT_NAMES = {
    h5py.h5d.COMPACT: "compact",
    h5py.h5d.CONTIGUOUS: "contiguous",
    h5py.h5d.CHUNKED: "chunked",
    h5py.h5d.VIRTUAL: "virtual",
}

# HDF5 lets a file of a kilobyte declare an array of any size, which reads as its fill value.
_HOLLOW_BYTES = 1 << 30
_HOLLOW_SHARE = 100
_SPARE_DESCRIPTORS = 8


class StoredArray:
    """One HDF5 array. It holds no handle, and reopens the array on demand.

    Attributes:
        title: Its name in messages.
        source: The source that it is read for.
        doubt: Why its stored values may not be the ones that are meant, if so.
        shape: Its stored shape.
        dtype: Its stored dtype, which may have a shape of its own and either byte order.
        layout: "contiguous", "chunked", "compact", "virtual" or "external".
        chunks: The shape of its chunks, or of the tallest ones behind a virtual array.
        filters: The HDF5 code of each filter, in the order in which they were applied.
        plain: Whether the stored bytes of an element are the ones that NumPy uses.
        offset: Where its bytes begin in `holder`, if they can be mapped.
        holder: The file that has its bytes, which after an external link is not the one opened.
        files: Every file on which its values depend, beginning with the one opened.
    """

    def __init__(self, file: StoredFile, dataset: h5py.Dataset, path: str, source: str) -> None:
        where = "" if path == source else f"{path!r} "
        self.title = printable(f"source {source!r} ({where}in {file.path})")
        self.path, self.source = path, source
        self.doubt = netcdf.doubt(dataset, self.title)
        self.shape: tuple[int, ...] = dataset.shape
        self.dtype: np.dtype[Any] = dataset.dtype
        self.chunks: tuple[int, ...] | None = dataset.chunks
        self.unlimited_axes = [axis for axis, most in enumerate(dataset.maxshape) if most is None]
        creation = dataset.id.get_create_plist()
        self.layout = "external" if dataset.external else _LAYOUT_NAMES[creation.get_layout()]
        self.filters = _filters(dataset)
        self.plain = not self.dtype.hasobject and dataset.id.get_type().equal(
            h5py.h5t.py_create(self.dtype, logical=True)
        )
        # An array that was never written has no storage, yet reports an offset behind a user block.
        written = self.layout == "contiguous" and dataset.id.get_storage_size() == self.nbytes > 0
        self.offset: int | None = dataset.id.get_offset() if written and self.plain else None

        if file.is_remote and self.layout in ("virtual", "external"):
            raise WordedOSError(
                f"The bytes of the {self.layout} {self.title} lie in other files, which are not "
                "looked for on a server. Pass the list of those, or `streams repack` a local copy."
            )
        holder = file.path if file.is_remote else Path(dataset.file.filename).absolute()
        self.holder = file if holder == file.path else StoredFile(holder)
        self.files = list(dict.fromkeys([file, self.holder]))
        if self.offset is not None and self.offset + self.nbytes > self.holder.identity.size:
            raise self.damaged(0, (*self.shape, 1)[0], "it reaches beyond the file's end")
        self._needed_filters = set(self.filters)
        self._external_folder: Path | None = None
        if self.layout == "virtual":
            self._find_virtual_sources(dataset, set())
            if len({file.path for file in self.files}) + _SPARE_DESCRIPTORS > descriptor_limit():
                raise self._too_many_files()
        elif self.layout == "external":
            self._find_external_files(dataset)
        self._load_filters()
        self._refuse_if_hollow(dataset)

    @property
    def nbytes(self) -> int:
        return math.prod(self.shape) * self.dtype.itemsize

    @property
    def filter_names(self) -> list[str]:
        return [_FILTER_NAMES.get(code, f"filter {code}") for code in self.filters]

    def check(self) -> None:
        """Raise `OSError` if any file behind the array has changed."""
        for file in self.files:
            file.check()

    @plainly()
    def reopen(self, lent: Any = (), *, keeps: bool = False) -> h5py.Dataset:
        """Open the array with h5py. Its file closes when the result is dropped.

        Of a file on a server, it reads the bytes that are `lent` first, and may keep the others.
        """
        self._load_filters()
        for file in self.files:
            file.check_path()
        path = self.files[0].path
        opened = open_file(keeping(path, keeps or bool(getattr(path, "keeps", False))), lent=lent)
        access = h5py.h5p.create(h5py.h5p.DATASET_ACCESS)
        if self._external_folder:
            access.set_efile_prefix(os.fsencode(self._external_folder))
        return h5py.Dataset(h5py.h5d.open(opened.id, self.path.encode(), access), readonly=True)

    def check_descriptors(self) -> None:
        """After a read, raise `OSError` if HDF5 may have failed to open a virtual array's file.

        It keeps those files open, so the process is then still at its limit.
        """
        try:
            os.close(os.open(os.devnull, os.O_RDONLY))
        except OSError:
            raise self._too_many_files() from None

    def _too_many_files(self) -> OSError:
        count = len({file.path for file in self.files})
        return WordedOSError(
            f"The virtual {self.title} needs {count:,} files open at once, beside the program's "
            f"others, but the limit on open files is {descriptor_limit():,}. Rows would read as "
            "zeros. Raise the limit with `ulimit -n`, or pass the list of those files in its place."
        )

    def damaged(self, start: int, stop: int, cause: object) -> OSError:
        """Return the error for stored rows from `start` up to `stop` that cannot be decoded."""
        if isinstance(cause, RemoteError):
            return cause
        self.check()
        rows = f"row {start}" if stop - start == 1 else f"rows {start} to {stop - 1}"
        return WordedOSError(
            f"The data of {self.title} is damaged in {rows} of the stored array: {cause}. "
            "Download, copy or build the file again."
        )

    def _load_filters(self) -> None:
        for code in self._needed_filters:
            if h5py.h5z.filter_avail(code):
                continue
            try:
                importlib.import_module("hdf5plugin")
                advice = (
                    "neither h5py nor hdf5plugin provides. Point HDF5_PLUGIN_PATH at its plugin, "
                    "or save the file again with gzip."
                )
            except ImportError:
                advice = "h5py lacks. For the common ones, run: pip install hdf5plugin"
            if not h5py.h5z.filter_avail(code):
                name = f"{_FILTER_NAMES[code]} ({code})" if code in _FILTER_NAMES else code
                raise WordedOSError(
                    f"Reading {self.title} needs the HDF5 filter {name}, which {advice}"
                )

    def _find_virtual_sources(self, dataset: h5py.Dataset, seen: set[tuple[Path, str]]) -> None:
        """HDF5 reads a missing source as zeros, so look for each where HDF5 does."""
        here = Path(dataset.file.filename).absolute()
        creation = dataset.id.get_create_plist()
        for index in range(creation.get_virtual_count()):
            name, inner = creation.get_virtual_filename(index), creation.get_virtual_dsetname(index)
            if "%b" in name + inner:  # A numbered series, which ends where its files do.
                continue
            name, inner = name.replace("%%", "%"), text(inner).replace("%%", "%")
            path = here if name == "." else _virtual_file(Path(name), here)
            if path is None:
                raise FileNotFoundError(
                    f"The virtual {self.title} takes rows from {name}, which is gone, so they "
                    f"would read as zeros. Put that file in {here.parent}."
                )
            if (path, inner) in seen:
                continue
            seen.add((path, inner))
            with open_file(path) as file:
                part = file.get(inner)
                if not isinstance(part, h5py.Dataset):
                    raise WordedOSError(
                        f"The virtual {self.title} takes rows from {inner!r} in {path}, which is "
                        "gone, so they would read as zeros. Restore that array."
                    )
                self.files.append(StoredFile(path))
                self._needed_filters.update(_filters(part))
                if part.chunks and part.ndim == len(self.shape):
                    self.chunks = max(self.chunks or (), part.chunks)
                if part.is_virtual:
                    self._find_virtual_sources(part, seen)

    def _find_external_files(self, dataset: h5py.Dataset) -> None:
        """HDF5 seeks raw files in the working folder, and reads a short one as zeros."""
        beside = self.holder.path.parent
        folders = (beside, self.holder.path.resolve().parent)
        found = (f for f in folders if all((f / name).exists() for name, _, _ in dataset.external))
        self._external_folder = next(found, Path.cwd())
        left = self.nbytes
        for name, offset, size in dataset.external:
            path, size = self._external_folder / name, min(size, left)
            if size and (not path.is_file() or path.stat().st_size < offset + size):
                raise WordedOSError(
                    f"The bytes of {self.title} are kept in {name}, which is gone or cut off. "
                    f"Put the whole file in {beside}."
                )
            if size:
                self.files.append(StoredFile(path))
            left -= size

    def _refuse_if_hollow(self, dataset: h5py.Dataset) -> None:
        # Counting chunks is slow, and the size of most files already accounts for their arrays.
        plausible = max(_HOLLOW_BYTES, self.holder.identity.size * _HOLLOW_SHARE)
        if self.nbytes <= plausible or self.layout == "external":
            return
        if self.layout == "virtual":  # gzip shrinks data a thousand times at most.
            written = 1024 * sum(file.identity.size for file in self.files)
        elif self.chunks:
            written = dataset.id.get_num_chunks() * math.prod(self.chunks) * self.dtype.itemsize
        else:
            written = dataset.id.get_storage_size()
        if written * _HOLLOW_SHARE < self.nbytes:
            raise ValueError(
                f"The shape {self.shape} of {self.title} declares {self.nbytes / 2**30:,.1f} GiB, "
                f"of which less than 1/{_HOLLOW_SHARE} was ever written. The file is unfinished: "
                "build it again, or resize the array to the rows that it holds."
            )


def _filters(dataset: h5py.Dataset) -> tuple[int, ...]:
    creation = dataset.id.get_create_plist()
    return tuple(creation.get_filter(index)[0] for index in range(creation.get_nfilters()))


def _virtual_file(name: Path, virtual: Path) -> Path | None:
    beside = virtual.parent
    prefixes = os.environ.get("HDF5_VDS_PREFIX", "").replace("${ORIGIN}", str(beside))
    folders = [*map(Path, filter(None, prefixes.split(os.pathsep))), beside, Path.cwd()]
    folders.append(virtual.resolve().parent)
    tail = name.name if name.is_absolute() else name
    candidates = [name] * name.is_absolute() + [Path(folder, tail) for folder in folders]
    return next((path for path in candidates if path.is_file()), None)
