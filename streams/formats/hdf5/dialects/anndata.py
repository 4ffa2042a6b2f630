"""AnnData's `.h5ad` files: a cell is a row."""

import h5py

from streams.formats.entries import AmbiguousFileError, Entry, Found, Location, Locations, listing
from streams.formats.hdf5.contents import entry_at
from streams.formats.names import TARGETS
from streams.spec import text, texts

_CELL_TYPES = ("cell_type", "celltype", "cell_types")
_GENES = {"X": "var", "raw/X": "raw/var", "raw.X": "raw.var"}


class NoLabelsError(AmbiguousFileError):
    """No column has a name for labels, though one of the others may hold some."""


def is_anndata(file: h5py.File) -> bool:
    """Whether `file` was written by AnnData, in any of its versions."""
    has_frames = all(file.id.links.exists(name) for name in (b"obs", b"var", b"X"))
    return has_frames or (
        "encoding-type" in file.attrs and text(file.attrs["encoding-type"]) == "anndata"
    )


def index_of(file: h5py.File, frame: str) -> str | None:
    """Return the path of the index of a table such as `obs`, if `file` is AnnData's and has it."""
    node = file.get(frame) if is_anndata(file) else None
    if isinstance(node, h5py.Dataset):  # Before 0.7 it is the first field.
        first = (node.dtype.names or ())[:1]
        names = [name for name in first if name == "index" or node.dtype[name].kind in "SO"]
    else:
        names = [] if node is None else [text(node.attrs.get("_index", "_index")), "index"]
    entries = (entry_at(file, f"{frame}/{name}") for name in names)
    return next((e.path for e in entries if e and len(e.shape) == 1 and not e.problem), None)


def genes_of(file: h5py.File, path: str) -> str | None:
    """Return the path of the names of the columns of the matrix at `path`, if they are genes."""
    frame = "var" if path.startswith("layers/") else _GENES.get(path)
    return index_of(file, frame) if frame else None


def anndata_splits(file: h5py.File) -> Found:
    """Return `X` as the features, and as targets a column of `obs` only if its name says so."""
    matrices = [entry for path in _GENES if (entry := entry_at(file, path))]
    matrices += _members(file, "layers") + _members(file, "obsm")
    index = index_of(file, "obs")
    columns = [entry for entry in _members(file, "obs") if entry.path != index]
    classes = [entry for entry in columns if entry.is_text or categories(file, entry)]
    named = [entry for entry in columns if _column(entry) in TARGETS]
    types = [entry for entry in columns if _column(entry) in _CELL_TYPES]
    if not named and len(classes) == 1 and classes[0] in types:
        named = classes

    call = {"features": matrices[0].path if matrices else "PATH"}
    if named or classes:
        call["targets"] = (named or types or classes)[0].path
    held = f"Its matrices are {listing(matrices)}, and its columns {listing(columns)}."
    sources: Locations = {}
    if matrices and matrices[0].path == "X":
        sources["features"] = matrices[0].problem or Location("X")
    else:
        sources["features"] = AmbiguousFileError(f"{file.filename} has no X. {held}", call)
    if len(named) == 1:
        sources["targets"] = named[0].problem or Location(named[0].path)
    elif named or classes:
        sources["targets"] = (AmbiguousFileError if named or types else NoLabelsError)(
            f"{file.filename} is ambiguous: any column of obs could be the targets, or none, if "
            f"you name only the features. {held}",
            call,
        )
    return {"train": sources}


def categories(file: h5py.File, entry: Entry) -> tuple[str, ...]:
    """Return the names of a categorical column's codes, of which -1 stands for none."""
    if entry.kind == "categorical" and not entry.problem:
        names = file[entry.path]["categories"]
        names = names["values"] if isinstance(names, h5py.Group) else names
    elif entry.kind == "array":  # AnnData 0.7 refers to them from the codes.
        reference = file[entry.path].attrs.get("categories")
        names = file[reference] if isinstance(reference, h5py.Reference) else None
    elif entry.kind == "field" and entry.path.startswith("obs/"):  # Earlier ones keep them in uns.
        names = file.get(f"uns/{entry.path.removeprefix('obs/')}_categories")
    else:
        names = None
    return () if names is None else texts(names[()])


def _members(file: h5py.File, path: str) -> list[Entry]:
    node = file.get(path, ())
    names = (node.dtype.names or ()) if isinstance(node, h5py.Dataset) else node
    return [entry for name in names if (entry := entry_at(file, f"{path}/{name}"))]


def _column(entry: Entry) -> str:
    return entry.path.removeprefix("obs/").lower()
