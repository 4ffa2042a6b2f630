"""Converting the user's own data. Each format's module loads only when it is needed."""

from collections.abc import Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import Any

from streams.errors import whole_number
from streams.files import PathLike, writable
from streams.formats.hdf5.writer import write_hdf5

_KINDS = {".npy": "arrays", ".npz": "arrays", ".csv": "csv", ".tsv": "csv", ".txt": "csv"}
_OPTIONS = {
    "arrays": {"target", "features"},
    "csv": {"target", "drop", "decimal"},
    "images": {"size"},
}
_TITLES = {"arrays": "a NumPy file", "csv": "a CSV file", "images": "a folder of images"}
_ADVICE = {
    (
        ".h5",
        ".hdf5",
        ".h5ad",
        ".mat",
    ): "HDF5 files open as they are, and `streams repack` rewrites one",
    (".xlsx", ".xls", ".ods", ".numbers"): "Save the sheet as CSV",
    (".zip", ".gz", ".tgz", ".tar", ".bz2", ".xz"): "Unpack it, or name the dataset that it holds",
}


def convert(
    path: PathLike,
    output: PathLike,
    *,
    target: str | None = None,
    features: str | None = None,
    drop: Sequence[str] = (),
    decimal: str | None = None,
    size: tuple[int, int] | None = None,
    compress: bool = False,
) -> Path:
    """Write a `.npz`, `.npy` or CSV file, or a folder of images, as a dataset, in bounded memory.

    Args:
        path: What to read.
        output: The HDF5 file to write. An existing one is replaced once the new one is whole.
        target: Where the labels are: a CSV's column, an array of a `.npz`, or a second `.npy` file.
        features: The array of a `.npz` that holds the features, where its name doesn't say.
        drop: Columns of a CSV to leave out.
        decimal: The decimal mark of a CSV, `"."` or `","`, where its numbers don't show it.
        size: The (height, width) to scale and cut each image to.
        compress: Store each row as one gzip chunk.
    """
    from streams.builders.inputs import Inputs

    path, output = Path(path).expanduser(), Path(output).expanduser()
    drop = [drop] if isinstance(drop, str) else list(drop)
    given = {"target": target, "features": features, "drop": drop, "decimal": decimal, "size": size}
    options: dict[str, Any] = {name: value for name, value in given.items() if value}
    with ExitStack() as stack:
        kind = _kind(path)
        inputs = Inputs(kind, path, output, stack)
        _check(kind, path, options)
        inputs.protect(path)
        writable(output)
        notes: dict[str, Sequence[str]] = {}
        if kind == "images":
            from streams.formats.images.store import ImageFolder

            folder = ImageFolder(path, inputs, size)
            splits, notes["file_names"] = folder.splits(), folder.file_names
        elif kind == "csv":
            from streams.formats.csv.sheets import Sheet
            from streams.formats.csv.tables import Table

            table = Table(Sheet(path, options["target"]), drop, decimal)
            splits, notes["feature_names"] = {"train": table.split()}, table.feature_names
            inputs.record(path)
        else:
            from streams.formats.numpy.store import array_splits

            splits = array_splits(path, inputs, **options)
        provenance = inputs.provenance(**options, compress=compress)
        write_hdf5(output, splits, compress=compress, provenance=provenance, notes=notes)
    return output


def _kind(path: Path) -> str:
    if not path.exists():
        raise FileNotFoundError(f"There is no {path}. Check the path given to --from.")
    if path.is_dir():
        return "images"
    suffix = path.suffix.lower()
    if suffix in _KINDS and path.is_file():
        return _KINDS[suffix]
    advice = next((text for ends, text in _ADVICE.items() if suffix in ends), "Give one of those")
    raise ValueError(f"{path} is not a .npz, .npy or CSV file, or a folder of images. {advice}.")


def _check(kind: str, path: Path, options: dict[str, Any]) -> None:
    if unused := sorted(options.keys() - _OPTIONS[kind]):
        raise ValueError(f"--{unused[0]} doesn't apply to {path}, {_TITLES[kind]}. Leave it out.")
    if kind == "csv" and "target" not in options:
        raise ValueError(f"Say which column of {path} holds the labels: pass --target COLUMN.")
    if options.get("decimal", ".") not in (".", ","):
        raise ValueError(f"decimal={options['decimal']!r} is not a decimal mark. Pass '.' or ','.")
    if size := options.get("size"):
        if not isinstance(size, Sequence) or len(size) != 2:
            raise TypeError(f"size={size!r} is not a height and a width. Pass one like (224, 224).")
        options["size"] = [whole_number("size", side, 1) for side in size]
