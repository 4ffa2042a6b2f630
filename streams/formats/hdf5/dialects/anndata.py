"""AnnData's `.h5ad` files: where each version keeps names and categories."""

import h5py

from streams.formats.entries import Entry
from streams.formats.hdf5.contents import entry_at
from streams.spec import text, texts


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
