"""NumPy files as a dataset, with sources and splits found by name as in an HDF5 file."""

import warnings
from collections.abc import Collection, Iterator, Mapping, Sequence
from pathlib import Path

from streams.builders.inputs import BLOCK_BYTES, Inputs, block_rows
from streams.errors import listed, unknown_name
from streams.formats.hdf5.writer import Split
from streams.formats.names import CLASS_NAMES, FEATURES, TARGETS, parse
from streams.formats.numpy.members import NpyArray, arrays_in
from streams.spec import Batch, Spec

Arrays = Mapping[str, NpyArray]


def array_splits(
    path: Path, inputs: Inputs, target: str | None = None, features: str | None = None
) -> dict[str, Split]:
    """The arrays of `path`, in their own dtypes. `target` is one of them, or a `.npy` file."""
    arrays = arrays_in(path, inputs.stack)
    inputs.record(path)
    if {"data", "format", "shape"} <= arrays.keys():
        raise ValueError(f"{path} holds a SciPy sparse matrix. Save it dense, with .toarray().")
    if "" in arrays:
        arrays = {"features": arrays[""]}
    if target is not None and target not in arrays and target.lower().endswith(".npy"):
        labels_file = _labels_file(Path(target).expanduser(), inputs)
        has_splits = any(parse(key).split == "train" for key in arrays)
        target = "train_targets" if has_splits else "targets"
        arrays[target] = labels_file
    layout = _layout(path, arrays, features, target)
    used = {key for sources in layout.values() for key in sources.values()}
    for key in used:
        arrays[key].check()
    labels = [arrays[sources["targets"]] for sources in layout.values() if "targets" in sources]
    names_key, class_names = _class_names(arrays, labels)
    if unused := [key for key in arrays if key not in used and key != names_key]:
        warnings.warn(
            f"{listed(unused)} in {path} is left out: it is not a row of numbers or text for each "
            "example of a split.",
            stacklevel=2,
        )
    return {
        split: _split({source: arrays[key] for source, key in sources.items()}, class_names)
        for split, sources in layout.items()
    }


def _labels_file(path: Path, inputs: Inputs) -> NpyArray:
    if not path.is_file():
        raise FileNotFoundError(f"There is no {path}. Check the path given to --target.")
    inputs.record(path, f"target {path.name}")
    arrays = arrays_in(path, inputs.stack)
    if len(arrays) != 1:
        raise ValueError(f"{path} holds {listed(arrays)}. Save the labels in a file of their own.")
    return next(iter(arrays.values()))


def _layout(
    path: Path, arrays: Arrays, features: str | None, target: str | None
) -> dict[str, dict[str, str]]:
    """For each split, the key of each source. Naming one split's array names its likes too."""
    names = {key: parse(key) for key in arrays}

    def called(words: Collection[str], given: str | None = None) -> list[str]:
        if given is not None and given not in arrays:
            raise unknown_name("array", given, arrays, str(path))
        words = words if given is None else [names[given].word]
        return [key for key in arrays if names[key].word in words]

    def ambiguous(cause: str) -> ValueError:
        held = ", ".join(f"{key!r} {arrays[key]}" for key in list(arrays)[:20]) or "no arrays"
        return ValueError(
            f"{path} is ambiguous: {cause}. It holds {held}. Say which to use with --features "
            "ARRAY and --target ARRAY."
        )

    targets = [key for key in called(TARGETS, target) if key != features]
    candidates = [key for key in called(FEATURES, features) if key not in targets]
    if not candidates:
        known = [*targets, *called(CLASS_NAMES)]
        candidates = [key for key in arrays if key not in known and arrays[key].shape]
        if len({names[key].word for key in candidates}) != 1:
            raise ambiguous("none of its arrays has a usual name for features")
    layout = {}
    for split in ("train", "valid", "test", "unlabeled"):
        members = [key for key in arrays if names[key].split == split]
        if split == "train" and not set(members) & set(candidates):
            members = [key for key in arrays if names[key].split is None]
        sources = {}
        for role, keys in (("features", candidates), ("targets", targets)):
            found = [key for key in keys if key in members]
            if len(found) > 1:
                raise ambiguous(f"{listed(found)} could each be the {role}")
            if found:
                sources[role] = found[0]
        if "features" in sources:
            rows = arrays[sources["features"]].shape[:1]
            # Another spelling of the labels must not reach the unlabeled side as a further source.
            others = set(members) - {*sources.values(), *called(TARGETS | CLASS_NAMES)}
            extra = {
                names[key].leaf: key
                for key in sorted(others)
                if arrays[key].shape[:1] == rows and arrays[key].is_plain
            }
            layout[split] = sources | {n: key for n, key in extra.items() if n and n not in sources}
    return layout


def _class_names(arrays: Arrays, labels: Sequence[NpyArray]) -> tuple[str | None, Sequence[str]]:
    """A list of class names and its key, where the labels can be nothing but places in it."""
    for key, array in arrays.items():
        is_list = array.dtype.kind in "SU" and len(array.shape) == 1
        if parse(key).word not in CLASS_NAMES or not is_list:
            continue
        if 0 < array.shape[0] * array.row_bytes <= 8 * BLOCK_BYTES and all(
            block.dtype.kind in "biu" and block.max() < array.shape[0]
            for column in labels
            for block in column.blocks()
        ):
            names = [name for block in array.blocks() for name in block.tolist()]
            return key, [n.decode(errors="replace") if isinstance(n, bytes) else n for n in names]
    return None, ()


def _split(sources: Arrays, class_names: Sequence[str]) -> Split:
    features = sources["features"]
    spec = {}
    for source, array in sources.items():
        if array.shape[0] != features.shape[0]:
            raise ValueError(
                f"{features.label} has {features.shape[0]:,} rows, but {array.label} has "
                f"{array.shape[0]:,}. Give each example a label, with -1 where it has none."
            )
        names = class_names if source == "targets" else ()
        spec[source] = Spec(array.shape[1:] + array.dtype.shape, array.dtype.base, (), names)

    def batches() -> Iterator[Batch]:
        step = block_rows(sum(array.row_bytes for array in sources.values()))
        for blocks in zip(*(array.blocks(step) for array in sources.values()), strict=True):
            yield dict(zip(sources, blocks, strict=True))

    return Split(features.shape[0], spec, batches())
