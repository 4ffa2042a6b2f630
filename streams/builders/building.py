"""Making a dataset's file, from a published recipe or the user's own data, and finding it again."""

import inspect
import json
import os
import pkgutil
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, suppress
from numbers import Integral
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from streams.builders.inputs import Inputs, protect
from streams.builders.registry import known_as
from streams.errors import plainly
from streams.files import PathLike, file_at, writable
from streams.formats import (
    FOLDER,
    FORMATS,
    HDF5,
    IMAGES,
    format_of,
    is_hdf5,
    resolved,
    store_of_object,
)
from streams.formats.parts import Parts
from streams.formats.patterns import expanded
from streams.formats.sources import Sources
from streams.formats.store import Store
from streams.settings import data_folder

_BUILD_OPTIONS = {"target", "features", "drop", "decimal", "header", "encoding", "size"}
_ADVICE = {
    ".h5 .hdf5 .h5ad": "It may be damaged: get or write it again",
    ".dat .tab": "If it is a table of text, rename it to end in .csv",
    ".xlsx .xls .ods .numbers": "Save the sheet as CSV",
    ".zip .gz .bz2 .xz": "Unpack it, or name the dataset that it holds",
}


@plainly()
def build(
    name: str,
    *,
    folder: PathLike | None = None,
    output: PathLike | None = None,
    compress: bool = False,
    check: bool = True,
    dtype: DTypeLike | None = None,
) -> Path:
    """Build the dataset `name` in bounded memory, and return its file.

    An existing file is replaced once the new one is whole.

    Args:
        name: One of `NAMES`.
        folder: Where the published files are. Without it they are downloaded, once.
        output: The file to write, or a `folder/` for it, in place of the data folder.
        compress: Store each row as one gzip chunk.
        check: Compare the files in `folder` with the published checksums.
        dtype: "float32" or "float64" stores pixels in 0..1, in place of bytes.
    """
    from streams.builders.published.pictures import as_floats
    from streams.formats.hdf5.writer import write_hdf5

    known, floats = known_as(name), None if dtype is None else _float_dtype(dtype)
    path = file_at(f"{data_folder()}/" if output is None else output, known.file_names[0])
    writable(path)  # Before a long download.
    recipe = pkgutil.resolve_name(f"streams.builders.published.{known.recipe}")
    with ExitStack() as stack:
        inputs = Inputs(name, folder, path, stack, check=check)
        splits, options = recipe(inputs), dict[str, Any](compress=compress, check=check)
        if floats is not None:
            splits = {part: as_floats(split, floats) for part, split in splits.items()}
            options["dtype"] = floats.name
        write_hdf5(
            path,
            splits,
            compress=compress,
            provenance=inputs.provenance(**options),
            label_column=known.label_column,
        )
    return path


def _float_dtype(dtype: DTypeLike) -> np.dtype[Any]:
    with suppress(TypeError):
        if (found := np.dtype(dtype)) in (np.float32, np.float64):
            return found
    raise ValueError(
        f"Pixels cannot be stored as {dtype!r}. Choose float32 or float64, or leave the dtype out "
        "to keep them as they are published."
    )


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
    path: PathLike | Sequence[Any] | Any,
    output: PathLike,
    *,
    target: str | int | None = None,
    features: str | None = None,
    drop: Sequence[str | int] = (),
    keep: Sequence[str | int] = (),
    table: bool = False,
    sources: Sources = None,
    join: str | None = None,
    size: tuple[int, int] | None = None,
    compress: bool = False,
    **options: Any,
) -> Path:
    """Write whatever opens, or a folder of images, as a dataset, in bounded memory.

    One CSV file, NumPy file or folder of images is read by the rules of a build. Given an option
    that those rules lack, it is read as `open_dataset` reads it, like all other data.

    Args:
        path: What to read: a file, a folder, a pattern, a data frame, or a list of them.
        output: The HDF5 file to write, or a `folder/` for it. An existing file is replaced once
            the new one is whole.
        target: Where the labels are: a table's column, an array, or a second `.npy` file.
        features: The column or array that holds the features, where its name doesn't say.
        drop: Columns of a table to leave out.
        keep: Columns of a table to keep as sources of their own, such as a patient's.
        table: Keep a CSV's empty cells, categories and dates, and need no labels.
        sources: As in `open_dataset`.
        join: Likewise.
        size: The (height, width) to scale and cut each image to.
        compress: Store each row as one gzip chunk.
        **options: Those of `open_dataset`, such as `names`, `index`, `decimal`, `header` and
            `encoding`. With `header=False`, a CSV's columns count from 0.
    """
    from streams.builders import in_place
    from streams.formats.hdf5.writer import Split, write_hdf5

    parts = _parts(path)
    output = file_at(output, f"{_stem(parts)}.hdf5")
    protect(output, [part for part in parts if isinstance(part, Path)])  # Before a long first pass.
    if options.get("header") is not None:
        options["header"] = bool(options["header"])
    target = target if target is None else str(target)
    keep, drop = _columns(keep), _columns(drop)
    settings = {name: v for name, v in (options | {"size": size}).items() if v not in (None, "")}
    choice: dict[str, Any] = {"target": target, "features": features, "drop": drop, "keep": keep}
    choice |= {"table": table, "sources": sources, "join": join}
    given = settings | {name: value for name, value in choice.items() if value}
    is_one = isinstance(path, str | os.PathLike) and parts == [Path(path).expanduser()]
    kind = format_of(parts[0], list(given)) if is_one else None
    kind = IMAGES if kind is FOLDER and size else kind
    is_whole = is_one and (kind is IMAGES or not parts[0].is_dir())  # Other folders have parts.
    writable(output)
    store: Store
    if kind and kind.converter and _BUILD_OPTIONS.issuperset(given) and is_whole:
        make = resolved(kind.converter)
        if unused := sorted(given.keys() - inspect.signature(make).parameters.keys()):
            flag = f"--{'no-' * (given[unused[0]] is False)}{unused[0]}"
            is_column = flag == "--features" and kind.name == "csv"
            way = "Add --table, or leave it out" if is_column else "Leave it out"
            raise ValueError(f"{flag} doesn't apply to {parts[0]}, {kind.title}. {way}.")
        store = make(parts, **given)
    else:
        store = Parts(parts, join, settings)
    with store:
        protect(output, store.files())
        if isinstance(store, Parts):
            chosen = in_place.chosen_sources(store, sources, features, target, keep, drop)
            splits, label_column = in_place.splits_of(store, chosen, drop)
        else:
            splits, label_column = {s: Split.of(store.dataset(s)) for s in store.splits()}, None

        def record() -> dict[str, Any]:
            sums = in_place.checksums(store) if isinstance(store, Parts) else store.checksums()
            said = json.dumps(given | {"compress": compress}, default=_recorded)
            return {
                "builder": kind.name if kind else "parts",
                "options": json.loads(said),
                "inputs": {name: f"md5:{digest}" for name, digest in sums.items()},
            }

        write_hdf5(
            output,
            splits,
            compress=compress,
            provenance=record,
            label_column=label_column,
            notes=store.notes,
        )
    return output


def _columns(names: Sequence[str | int] | str | int) -> list[str]:
    return list(map(str, [names] if isinstance(names, str | int) else names))


def _recorded(value: Any) -> Any:
    return int(value) if isinstance(value, Integral) else "..." if value is ... else str(value)


def _parts(given: Any) -> list[Any]:
    """The files, folders and objects that `given` is, lists or matches."""
    parts: list[Any] = []
    for one in given if isinstance(given, list | tuple | Iterator) else [given]:
        if isinstance(one, str | os.PathLike):
            parts += map(_known, expanded(one))
        elif store_of_object(one):
            parts.append(one)
        else:
            raise TypeError(
                f"This {type(one).__name__} cannot be converted. Pass a file, a folder, a pattern, "
                "a data frame, or a list of them."
            )
    if not parts:
        raise ValueError("There is nothing to convert. Pass at least one file.")
    return parts


def _stem(parts: Sequence[Any]) -> str:
    """A name for what is made of `parts`: that of the only one, or of their folder."""
    if not isinstance(first := parts[0], Path):
        return "data"
    if parts[1:] or first.is_dir():
        return (first.parent if parts[1:] else first).resolve().name
    return Path(first.stem).stem if first.suffix.lower() == ".gz" else first.stem


def _known(path: Path) -> Path:
    """Return `path`, if it is of a format that opens."""
    from streams.formats.numpy import true_suffix

    if not path.exists():
        raise FileNotFoundError(f"There is no {path}. Check the path given to --from.")
    if path.is_dir() or format_of(path) is not HDF5 or is_hdf5(path):
        return path
    if path.is_file() and (suffix := true_suffix(path)):
        raise ValueError(
            f"{path} is a NumPy file under another name. Rename it to end in {suffix}."
        )
    suffix = path.suffix.lower()
    advice = next((t for ends, t in _ADVICE.items() if suffix in ends.split()), "Give one of those")
    known = ", ".join(kind.title for kind in (HDF5, *FORMATS))
    raise ValueError(f"{path} is none of these: {known}. {advice}.")
