"""Making a dataset's file, from a published recipe or the user's own data, and finding it again."""

import inspect
import os
import pkgutil
from collections.abc import Sequence
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Any

from streams.builders.inputs import Inputs, protect
from streams.builders.registry import known_as
from streams.errors import plainly
from streams.files import PathLike, file_at, writable
from streams.formats import HDF5, Format, format_of, resolved
from streams.settings import data_folder

_ADVICE = {
    ".h5 .hdf5 .h5ad .mat": "HDF5 files open as they are, and `streams repack` rewrites one",
    ".dat .tab": "If it is a table of text, rename it to end in .csv",
    ".xlsx .xls .ods .numbers": "Save the sheet as CSV",
    ".zip .gz .tgz .tar .bz2 .xz": "Unpack it, or name the dataset that it holds",
}


@plainly()
def build(
    name: str,
    *,
    folder: PathLike | None = None,
    output: PathLike | None = None,
    compress: bool = False,
    check: bool = True,
) -> Path:
    """Build the dataset `name` in bounded memory, and return its file.

    An existing file is replaced once the new one is whole.

    Args:
        name: One of `NAMES`.
        folder: Where the published files are. Without it they are downloaded, once.
        output: The file to write, or a `folder/` for it, in place of the data folder.
        compress: Store each row as one gzip chunk.
        check: Compare the files in `folder` with the published checksums.
    """
    from streams.formats.hdf5.writer import write_hdf5

    known = known_as(name)
    path = file_at(f"{data_folder()}/" if output is None else output, known.file_names[0])
    writable(path)  # Before a long download.
    recipe = pkgutil.resolve_name(f"streams.builders.published.{known.recipe}")
    with ExitStack() as stack:
        inputs = Inputs(name, folder, path, stack, check=check)
        write_hdf5(
            path,
            recipe(inputs),
            compress=compress,
            provenance=inputs.provenance(compress=compress, check=check),
            label_column=known.label_column,
        )
    return path


@plainly()
def locate(name: str) -> Path:
    """Return the file of the dataset `name`, from the data folder or `$FUEL_DATA_PATH`.

    `digits` is built if it isn't there. Any other gets an error with the command that builds it.
    """
    fuel_folders = os.environ.get("FUEL_DATA_PATH", "").split(os.pathsep)
    folders = [data_folder(), *(Path(folder).expanduser() for folder in fuel_folders if folder)]
    for folder in folders:
        for file_name in known_as(name).file_names:
            if (folder / file_name).is_file():
                return folder / file_name
    if name == "digits":
        return _build_once(name)
    raise FileNotFoundError(
        f"The dataset {name!r} is not built yet: there is no {known_as(name).file_names[0]} in "
        f"{' or '.join(map(str, dict.fromkeys(folders)))}. Run: streams build {name}"
    )


def _build_once(name: str) -> Path:
    """Ranks start together, and one must not replace the file that another has just opened."""
    import filelock

    path = writable(data_folder() / known_as(name).file_names[0])
    lock = path.with_name(f".{path.name}.lock")
    with filelock.FileLock(lock):
        if not path.is_file():
            build(name, output=path)
    with suppress(OSError):  # Now that the file is there, nobody needs the lock.
        lock.unlink()
    return path


@plainly()
def convert(
    path: PathLike,
    output: PathLike,
    *,
    target: str | int | None = None,
    features: str | None = None,
    drop: Sequence[str | int] = (),
    decimal: str | None = None,
    header: bool | None = None,
    encoding: str | None = None,
    size: tuple[int, int] | None = None,
    compress: bool = False,
) -> Path:
    """Write a `.npz`, `.npy` or CSV file, or a folder of images, as a dataset, in bounded memory.

    Args:
        path: What to read.
        output: The HDF5 file to write, or a `folder/` for it. An existing file is replaced once
            the new one is whole.
        target: Where the labels are: a CSV's column, an array of a `.npz`, or a second `.npy` file.
        features: The array of a `.npz` that holds the features, where its name doesn't say.
        drop: Columns of a CSV to leave out.
        decimal: The decimal mark of a CSV, `"."` or `","`, where its numbers don't show it.
        header: `False` for a CSV without one, whose columns `target` and `drop` then count from 0.
            `True` accepts a header that looks like a row of data.
        encoding: That of a CSV, where it is not UTF-8, UTF-16 or Windows-1252.
        size: The (height, width) to scale and cut each image to.
        compress: Store each row as one gzip chunk.
    """
    from streams.formats.hdf5.writer import Split, write_hdf5

    path = Path(path).expanduser()
    kind = _format_of(path)
    make = resolved(kind.converter or kind.store or "")
    output = file_at(output, f"{path.resolve().name if path.is_dir() else path.stem}.hdf5")
    given = {
        "target": target if target is None else str(target),
        "features": features,
        "drop": [str(name) for name in ([drop] if isinstance(drop, str | int) else drop)],
        "decimal": decimal,
        "encoding": encoding,
        "size": size,
    }
    options: dict[str, Any] = {name: value for name, value in given.items() if value}
    if header is not None:
        options["header"] = bool(header)
    if unused := sorted(options.keys() - inspect.signature(make).parameters.keys()):
        flag = f"--{'no-' * (options[unused[0]] is False)}{unused[0]}"
        raise ValueError(f"{flag} doesn't apply to {path}, {kind.title}. Leave it out.")
    protect(output, [path])  # Before a long first pass.
    writable(output)
    with make([path], **options) as store:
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
    from streams.formats.numpy import true_suffix

    if not path.exists():
        raise FileNotFoundError(f"There is no {path}. Check the path given to --from.")
    if (kind := format_of(path)) is not HDF5:
        return kind
    if path.is_file() and (suffix := true_suffix(path)):
        raise ValueError(
            f"{path} is a NumPy file under another name. Rename it to end in {suffix}."
        )
    suffix = path.suffix.lower()
    advice = next((t for ends, t in _ADVICE.items() if suffix in ends.split()), "Give one of those")
    raise ValueError(f"{path} is not a .npz, .npy or CSV file, or a folder of images. {advice}.")
