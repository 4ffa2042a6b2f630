"""Converting the user's own data: open it in its format, and write it."""

import inspect
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from streams.builders.inputs import protect
from streams.files import PathLike, writable
from streams.formats import FORMATS, Format

_ADVICE = {
    ".h5 .hdf5 .h5ad .mat": "HDF5 files open as they are, and `streams repack` rewrites one",
    ".xlsx .xls .ods .numbers": "Save the sheet as CSV",
    ".zip .gz .tgz .tar .bz2 .xz": "Unpack it, or name the dataset that it holds",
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
    from streams.formats.hdf5.writer import Split, write_hdf5

    path, output = Path(path).expanduser(), Path(output).expanduser()
    drop = [drop] if isinstance(drop, str) else list(drop)
    given = {"target": target, "features": features, "drop": drop, "decimal": decimal, "size": size}
    options: dict[str, Any] = {name: value for name, value in given.items() if value}
    kind = _format_of(path)
    if unused := sorted(options.keys() - inspect.signature(kind.maker).parameters.keys()):
        raise ValueError(f"--{unused[0]} doesn't apply to {path}, {kind.title}. Leave it out.")
    protect(output, [path])  # Before a long first pass.
    writable(output)
    with kind.open([path], **options) as store:
        protect(output, store.files())

        def record() -> dict[str, Any]:
            sums = {name: f"md5:{digest}" for name, digest in store.checksums().items()}
            return {
                "builder": kind.name,
                "options": options | {"compress": compress},
                "inputs": sums,
            }

        splits = {split: Split.of(store.dataset(split)) for split in store.splits()}
        write_hdf5(output, splits, compress=compress, provenance=record, notes=store.notes)
    return output


def _format_of(path: Path) -> Format:
    if not path.exists():
        raise FileNotFoundError(f"There is no {path}. Check the path given to --from.")
    for kind in FORMATS:
        if kind.matches(path) and (path.is_file() or path.is_dir()):
            return kind
    suffix = path.suffix.lower()
    advice = next((t for ends, t in _ADVICE.items() if suffix in ends.split()), "Give one of those")
    raise ValueError(f"{path} is not a .npz, .npy or CSV file, or a folder of images. {advice}.")
