"""Building a dataset by name, and finding it again."""

import os
import pkgutil
from contextlib import ExitStack, suppress
from pathlib import Path

from streams.builders.inputs import Inputs
from streams.builders.registry import known_as
from streams.files import PathLike, writable
from streams.settings import data_folder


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
        output: The file to write, in place of the usual one in the data folder.
        compress: Store each row as one gzip chunk.
        check: Compare the files in `folder` with the published checksums.
    """
    from streams.formats.hdf5.writer import write_hdf5

    known = known_as(name)
    path = data_folder() / known.file_names[0] if output is None else Path(output).expanduser()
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
