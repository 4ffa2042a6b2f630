"""Reading a dataset's targets, in one pass and a block at a time."""

import hashlib
import json
import numbers
import os
import re
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from itertools import compress
from typing import Any

import numpy as np

from streams.compat import Recipe
from streams.datasets import ArrayDataset, Dataset
from streams.errors import NeedsOption, Option, listed, unknown_name
from streams.labels.classes import Classes, Labels
from streams.labels.suspects import Suspects, suspect_classes
from streams.labels.values import (
    AUTO,
    among,
    as_text,
    column_blocks,
    encode,
    hot_columns,
    is_blank,
    plain,
    recoded,
)
from streams.spec import Array, Spec, enum_names, is_ragged

Marker = float | str

# NumPy turns -1 and NaN into this text when they share a list with class names.
_USUAL_MARKERS = (-1, "nan")
# More classes than this, with under three rows to each, are likelier to be measurements.
_FEW_CLASSES = 20
_SOURCES = "sources={'features': ..., 'targets': ...}"


@dataclass(frozen=True)
class Reading(Recipe):
    """How targets are read. A selection keeps this, to read other data the same way.

    Attributes:
        markers: The values that mean "no label"; `None` for the usual -1.
        column: The column that holds the class; `None` leaves it to the dataset.
        as_classes: Whether they are classes; `None` if they plainly are.
    """

    markers: tuple[Marker, ...] | None = None
    column: int | None = None
    as_classes: bool | None = None

    @property
    def numbers(self) -> list[float]:
        """The markers that numbers can equal."""
        markers = _USUAL_MARKERS if self.markers is None else self.markers
        return [marker for marker in markers if not isinstance(marker, str)]

    @property
    def words(self) -> list[str]:
        """The markers that text can equal."""
        return list(map(str, _USUAL_MARKERS if self.markers is None else self.markers))


def markers_of(no_label: object) -> tuple[Marker, ...] | None:
    """Check the argument `no_label`, and return it as `Reading.markers`."""
    if no_label is AUTO:
        return None
    several = isinstance(no_label, list | tuple | set | frozenset | np.ndarray)
    markers: list[Marker] = []
    for marker in no_label if several else [no_label]:  # type: ignore[attr-defined]
        if not isinstance(marker, str | bytes | numbers.Real | np.bool_ | None):
            raise TypeError(
                f"no_label={no_label!r} is not a label. Pass a number, a class name, a list of "
                "them, or None where no value is a marker."
            )
        if isinstance(marker, str | bytes):
            markers.append(as_text(marker))
        elif marker is not None and marker == marker:
            markers.append(int(marker) if float(marker).is_integer() else float(marker))  # type: ignore[arg-type]
    return tuple(markers)


def as_dataset(data: Any, needs_targets: bool = True) -> Dataset:
    """Return a dataset, a mapping of arrays or bare labels as a dataset that has `targets`."""
    if isinstance(data, str | bytes | os.PathLike):
        raise TypeError(
            f"{data!r} is a name, and a selection needs the data. Pass open_dataset({data!r})."
        )
    if not isinstance(data, Dataset):
        data = ArrayDataset(data if isinstance(data, Mapping) else {"targets": data})
    if needs_targets and "targets" not in data.spec:
        columns = [column for spec in data.spec.values() for column in spec.columns]
        held = listed(data.sources) + f", with the columns {listed(columns, 40)}" * bool(columns)
        hint = "".join({data.stored_column(source).hint for source in data.sources})
        are_files = any(os.path.splitext(name)[1] for name in (data.names or ())[:1])
        index = ("If a list or a CSV labels its files, open it with ", Option("index"), ". ")
        if not are_files and not hint and _lists_files(data):
            hint = " If it lists the files of a folder, open that folder with it as index=."
        raise NeedsOption(
            f"The dataset has no 'targets' to take labels from, only {held}.{hint} ",
            *index * (are_files and not hint),
            "If one of these holds the labels, name it 'targets': in a mapping of arrays, or for "
            "a file with ",
            Option("sources", {"features": "PATH", "targets": "PATH"}, python=_SOURCES),
            ". If the data is unlabeled, make it the pool of a labeled dataset: ",
            Option("unlabeled", python="semi_supervised(labeled_data, unlabeled=this)"),
            ". To label it from nothing, begin a label book.",
        )
    if not len(data):
        raise ValueError("The dataset has no rows to select from. Check its split and its file.")
    return data


def _lists_files(data: Dataset) -> bool:
    """Whether the features are text, and the first begins with something like `a/b.jpg`."""
    spec = data.spec.get("features")
    is_text = spec and not spec.shape and spec.dtype.kind in "OU" and len(data)
    return bool(is_text and re.match(r"\S+\.[A-Za-z]\w{1,3}\b", str(data.read([0])["features"][0])))


def read_labels(
    dataset: Dataset, reading: Reading, free_text: bool = False
) -> tuple[Labels, Reading]:
    """Read the targets, and return their labels with the reading that gave them.

    With `free_text`, targets that look like sentences are not classes.
    """
    spec = dataset.spec["targets"]
    if reading.markers is None and (known := _with_masks(dataset)) is not None:
        # Decoding every mask would take minutes, so the rows' names stand in for their values.
        digest = hashlib.sha256(np.packbits(known).data)
        hash_values(digest, np.array([len(known), *(dataset.names or ())], object))
        masked = Labels(None, np.zeros(0, np.int64), (), known.copy(), digest.hexdigest()[:32])
        return masked, replace(reading, column=None, as_classes=False)
    one_text = spec.dtype.kind in "OSUT" and not row_shape(spec)
    if one_text and (reading.as_classes is False or (free_text and not reading.as_classes)):
        labels = read_classes(dataset, "targets", reading)
        if labels is not None and labels.classes.dtype.kind == "U":
            if reading.as_classes is None and not look_like_sentences(labels):
                return labels, replace(reading, as_classes=True)
            # Text has the same fingerprint either way.
            unclassed = replace(labels, indices=None, classes=np.zeros(0, np.int64), names=())
            return unclassed, replace(reading, as_classes=False)
    if reading.as_classes is not False:
        column = dataset.label_column if reading.column is None else reading.column
        if reading.column is None and not row_shape(spec):
            column = None
        labels = read_classes(dataset, "targets", replace(reading, column=column))
        if labels is not None and (reading.as_classes or not look_measured(labels)):
            return labels, replace(reading, column=column, as_classes=True)
    return _read_values(dataset, reading), replace(reading, column=None, as_classes=False)


def read_classes(dataset: Dataset, source: str, reading: Reading) -> Labels | None:
    """Read `source` as classes, or return `None` if its values cannot be."""
    spec = dataset.spec[source]
    if spec.ragged or spec.dtype.kind in "cmMV":
        return None
    if reading.markers and spec.class_names:  # Among named codes, -1 is a missing one.
        reading = replace(reading, markers=(*reading.markers, -1))
    try:
        values, codes = encode(_scalars(column_blocks(dataset, source, reading.column), reading))
    except _NotClasses:
        return None
    one_hot = reading.column is None and bool(row_shape(spec))
    if not _are_whole(values, reading) or (one_hot and not len(values)):
        return None
    names = _names(values, spec)
    kept = ~_marked(values, names, reading)
    if not kept.all():
        values, names = values[kept], tuple(compress(names, kept))
        codes = recoded(codes, np.where(kept, kept.cumsum() - 1, -1), len(values))
    digest = hashlib.sha256(json.dumps([len(codes), Classes.of(values).values]).encode())
    digest.update(codes.astype(codes.dtype.newbyteorder("<"), copy=False).data)
    suspects = () if code_names(spec) else suspect_classes(values, codes)
    return Labels(codes, values, names, codes >= 0, digest.hexdigest()[:32], suspects)


def row_shape(spec: Spec) -> tuple[int | None, ...]:
    """The shape of a row without its padding."""
    return tuple(size for size in spec.shape if size != 1)


def hash_values(digest: Any, values: Array) -> None:
    """Add `values` to `digest`, alike for every dtype that can hold them."""
    if values.dtype.kind not in "biuf":
        digest.update("".join(f"{as_text(item)}\0" for item in values.ravel().tolist()).encode())
        return
    with np.errstate(over="ignore"):
        single = np.ma.filled(values.astype("<f4", order="C"), np.nan)
    if values.dtype.kind == "f":  # Zero and NaN each have more than one bit pattern.
        single = np.where(single != single, np.float32("nan"), single + np.float32(0))
    digest.update(single.tobytes())


class _NotClasses(Exception):
    pass


def _scalars(blocks: Iterable[Array], reading: Reading) -> Iterator[Array]:
    for block in blocks:
        values = block if block.ndim == 1 else hot_columns(block, reading.numbers)
        if values is None or is_ragged(values) or not _are_whole(values, reading):
            raise _NotClasses
        yield values


def _are_whole(values: Array, reading: Reading) -> bool:
    if values.dtype.kind != "f":
        return True
    data = np.ma.filled(values, np.nan)
    odd = data[(data != np.floor(data)) | np.isinf(data)]
    return bool((np.isnan(odd) | np.isin(odd, reading.numbers)).all())


def look_measured(labels: Labels) -> bool:
    """Whether whole numbers are so varied that they are likelier to be ages or prices."""
    return labels.classes.dtype.kind != "U" and _are_varied(labels)


def look_like_sentences(labels: Labels) -> bool:
    """Whether texts are so varied, and so long or seldom repeated, that they are no classes."""
    if labels.classes.dtype.kind != "U" or not _are_varied(labels):
        return False
    count, words = len(labels.names), sum(len(name.split()) for name in labels.names)
    return words >= 3 * count or count > 0.9 * int(np.count_nonzero(labels.known))


def code_names(spec: Spec) -> dict[int, str]:
    """The name that the file gives to each code."""
    enum = {code: name for name, code in enum_names(spec.dtype).items()}
    named = dict(enumerate(spec.class_names)) or enum
    return {code: as_text(name) for code, name in named.items()}


def _are_varied(labels: Labels) -> bool:
    count = len(labels.classes)
    return count > _FEW_CLASSES and 3 * count > int(np.count_nonzero(labels.known))


def _names(values: Array, spec: Spec) -> tuple[str, ...]:
    if values.dtype.kind in "Ub":
        return tuple(map(str, values.tolist()))
    named = code_names(spec)
    return tuple(named.get(value) or _digits(value) for value in values.tolist())


def _digits(value: float) -> str:
    return str(int(value) if value % 1 == 0 else value)


def _marked(values: Array, names: tuple[str, ...], reading: Reading) -> Array:
    """Which of the distinct values mean "no label"."""
    if reading.markers is None and set(values.tolist()) in ({-1, 1}, {"-1", "1"}, {"-1", "+1"}):
        raise _ambiguous()
    words = {marker for marker in reading.markers or () if isinstance(marker, str)}
    if values.dtype.kind == "U":
        return np.isin(values, reading.words)
    if unknown := words - {*names, ""}:
        if named := [n for n, v in zip(names, values.tolist(), strict=True) if n != _digits(v)]:
            raise ValueError(
                str(unknown_name("class", min(unknown), named, "the targets, for no_label="))
            )
        raise ValueError(
            f"no_label={min(unknown)!r} is text, but the labels are numbers and no class has that "
            f"name. Pass the number that marks a row without a label, or one of {listed(names)}."
        )
    by_name = np.array([name in words for name in names], bool)
    return among(values, reading.numbers) | by_name


def _ambiguous() -> ValueError:
    return NeedsOption(
        "The labels are exactly -1 and +1, and -1 usually means 'no label'. Pass ",
        Option("no_label", None),
        " if these are two classes, or ",
        Option("no_label", -1),
        " if only the +1 rows have a label.",
        example=Option("no_label", None),
    )


def _read_values(dataset: Dataset, reading: Reading) -> Labels:
    """Read targets that are not classes. A row has no label if every value in it is missing."""
    words = [marker for marker in reading.markers or () if isinstance(marker, str)]
    spec = dataset.spec["targets"]
    if words and spec.dtype.kind in "biuf":
        raise ValueError(
            f"no_label={words[0]!r} is text, but the targets are numbers. Pass the number "
            "that marks a row without a label."
        )
    digest = hashlib.sha256(json.dumps(len(dataset)).encode())
    blank, marked, start = [], [], 0
    flat = len(row_shape(spec)) == 1 and not spec.ragged
    suspects = Suspects(measured=flat and spec.dtype.kind == "f")
    negative = minus_one = plus_one = other = False
    with_masks = _with_masks(dataset)
    for rows in _tables(column_blocks(dataset, "targets")):
        hash_values(digest, rows)
        data = np.ma.getdata(rows)
        missing = np.ma.getmaskarray(rows) | is_blank(data)
        if with_masks is not None:
            missing |= ~with_masks[start : start + len(data), None]
        if data.dtype.kind == "U":
            markers = np.isin(data, reading.words)
        else:
            markers = among(data, reading.numbers)
            absent = missing | markers
            rest = data[~absent]
            suspects.add(start, data, absent, rest)
            negative = negative or bool((rest < 0).any())
            other = other or bool((rest != 1).any())
            minus_one, plus_one = minus_one or bool(markers.any()), plus_one or bool(rest.size)
        start += len(data)
        # An empty row, such as an image with no boxes, is a label like any other.
        blank.append(missing.all(axis=1) & bool(data.size))
        marked.append((missing | markers).all(axis=1) & bool(data.size))
    if reading.markers is None and minus_one and plus_one and not other:
        raise _ambiguous()
    # Among other negative numbers, -1 is a measurement.
    known = ~np.concatenate(blank if reading.markers is None and negative else marked)
    digest.update(np.packbits(known).data)
    return Labels(None, np.zeros(0, np.int64), (), known, digest.hexdigest()[:32], suspects.found())


def _with_masks(dataset: Dataset) -> Array | None:
    """Which rows have a mask's file, where the targets are such files."""
    is_such = dataset.spec["targets"].kind == "mask"
    return dataset.stored_column("targets").labeled() if is_such else None


def _tables(blocks: Iterable[Array]) -> Iterator[Array]:
    """Yield blocks as 2-D tables of `plain` values, a ragged one a row at a time."""
    for block in blocks:
        for rows in (row[None] for row in block) if is_ragged(block) else [block]:
            table = rows.reshape(len(rows), rows.size // len(rows))
            yield table if rows.dtype.kind in "biuf" else plain(table.ravel()).reshape(table.shape)
