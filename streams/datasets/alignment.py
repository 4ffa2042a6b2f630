"""The one place where datasets meet: a list, a pool, validation and test data.

Classes and columns are matched by their names. A dataset that agrees already is returned as it is,
so it costs nothing in a step.
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from streams.datasets.arrays import ArrayDataset
from streams.datasets.base import Dataset
from streams.datasets.columnar import ColumnDataset
from streams.datasets.computed import NoLabels, no_label, with_room_for_none
from streams.datasets.concatenated import Concatenated
from streams.datasets.matching import Coding, lacking, matched
from streams.datasets.recoded import Recoded, Recoding
from streams.datasets.wrappers import Joined
from streams.errors import hearing
from streams.spec import Spec, enum_names, truth_in


def aligned(
    datasets: Sequence[Dataset],
    titles: Sequence[str],
    *,
    inner: bool = False,
    as_one: bool = False,
    pool: int | None = None,
) -> list[Dataset]:
    """Return `datasets` with the classes, the columns and the kinds of sources of the first.

    Args:
        datasets: A source follows the first of them that has it.
        titles: What messages call each.
        inner: Keep only the columns that all have. Otherwise a missing one is refused.
        as_one: They are to be read as one dataset, so their specs must come out equal.
        pool: Which of them is a pool. Its truth is not trained on, and so may fail to match.
    """
    recodings: list[dict[str, Recoding]] = [{} for _ in datasets]
    notes: list[list[str]] = [[] for _ in datasets]
    for source in dict.fromkeys(source for dataset in datasets for source in dataset.spec):
        having = [n for n, dataset in enumerate(datasets) if source in dataset.spec]
        first, specs = having[0], {n: datasets[n].spec[source] for n in having}
        if all(_same(spec, specs[first]) for spec in specs.values()) and _says_all(specs[first]):
            continue
        coding = Coding(source, datasets[first], titles[first], as_one)
        if inner:
            coding.spec = _shared_columns(source, list(specs.values()))
        found = {first: Recoding(specs[first])}
        for n in having if inner and coding.spec.columns else having[1:]:
            is_spare = n == pool and source in truth_in({source: coding.spec})
            match = _if_possible if is_spare else Coding.recoding
            found[n] = match(coding, datasets[n], titles[n], notes[n])
            if as_one and not inner and len(found[n].spec.columns) < len(specs[n].columns):
                extra = set(specs[n].columns) - set(matched(specs[n].columns, coding.spec.columns))
                raise lacking(source, sorted(extra), titles[first], titles[n])
        common = _common(source, [recoding.spec for recoding in found.values()]) if as_one else {}
        for n, recoding in found.items():
            own = replace(recoding.spec, **common)
            if as_one or (n != first and _codes_have_names(specs[n], recoding)):
                own = coding.named(own)
            traits: Any = {
                "kind": own.kind or coding.spec.kind,
                "hidden": own.hidden or coding.spec.hidden,
            }
            recodings[n][source] = replace(recoding, spec=replace(own, **traits))
    return list(map(_recoded, datasets, recodings, notes))


def end_to_end(
    parts: Sequence[Dataset], join: str | None = None, titles: Sequence[str] | None = None
) -> Dataset:
    """Return the rows of `parts` in turn, aligned. A part without `targets` has no labels."""
    if len(parts) == 1:
        return parts[0]
    titles = titles or [getattr(part, "title", f"dataset {n}") for n, part in enumerate(parts)]
    parts = [_unmasked(part) for part in parts]
    targets = next((part.spec["targets"] for part in parts if "targets" in part.spec), None)
    parts = aligned(parts, titles, inner=join == "inner", as_one=True)
    if targets and not targets.ragged and not all("targets" in part.spec for part in parts):
        parts = _with_blank_targets(parts)
    return Concatenated(parts, titles)


def _if_possible(coding: Coding, dataset: Dataset, title: str, notes: list[str]) -> Recoding:
    """Like `coding.recoding`, with a note in place of each warning or refusal."""
    with hearing(quiet=True) as doubts:
        try:
            recoding = coding.recoding(dataset, title, notes)
        except ValueError as error:
            recoding, doubts = Recoding(dataset.spec[coding.source]), [str(error)]
    notes += doubts
    return recoding


def _same(one: Spec, other: Spec) -> bool:
    return one == other and enum_names(one.dtype) == enum_names(other.dtype)


def _says_all(spec: Spec) -> bool:
    """Whether equal specs mean equal codings. Text may spell one class in two ways."""
    return spec.dtype.kind not in "OSU"


def _codes_have_names(stored: Spec, recoding: Recoding) -> bool:
    return bool(stored.class_names or enum_names(stored.dtype)) or recoding.values is not None


def _shared_columns(source: str, specs: Sequence[Spec]) -> Spec:
    first, columns = specs[0], specs[0].columns
    for spec in specs[1:]:
        if spec.columns and spec.columns != columns:
            found = matched(columns, spec.columns)
            columns = tuple(name for name in columns if name in found)
    if first.columns and not columns:
        raise ValueError(
            f"The datasets share no column of {source!r}, so join='inner' leaves none. "
            "Name the columns alike."
        )
    return replace(first, columns=columns)


def _common(source: str, specs: Sequence[Spec]) -> dict[str, Any]:
    """The dtype and the shape that hold all `specs`, where those differ in nothing that matters."""
    dtypes, common = [spec.dtype for spec in specs], dict[str, Any]()
    kinds = {dtype.kind for dtype in dtypes}
    # Pixels of 8 and 16 bits differ in their scale too, unlike labels and a table's numbers.
    is_plain = source == "targets" or any(spec.columns or spec.class_names for spec in specs)
    if kinds in ({"f"}, {"S"}, {"U"}) or (is_plain and kinds <= set("biuf")):
        dtype = np.result_type(*dtypes)
        common["dtype"] = np.int64 if dtype.kind == "f" and "f" not in kinds else dtype
    elif kinds <= set("OSU"):
        common["dtype"] = object
    if len({tuple(size for size in spec.shape if size != 1) for spec in specs}) == 1 and is_plain:
        common["shape"] = specs[0].shape
    return common


def _recoded(dataset: Dataset, recodings: dict[str, Recoding], notes: list[str]) -> Dataset:
    spec = {**dataset.spec, **{source: recoding.spec for source, recoding in recodings.items()}}
    needed = {
        source: recoding
        for source, recoding in recodings.items()
        if (recoding.values, recoding.columns) != (None, None)
        or (spec[source].shape, spec[source].dtype)
        != (dataset.spec[source].shape, dataset.spec[source].dtype)
    }
    is_same = all(_same(spec[source], dataset.spec[source]) for source in spec)
    return (
        dataset if is_same and not needed and not notes else Recoded(dataset, spec, needed, notes)
    )


def _unmasked(part: Dataset) -> Dataset:
    """Reading rows drops the mask of masked targets, so write "no label" in its place."""
    has_own = "targets" in part.spec and not part.on_disk
    if not has_own or not np.ma.is_masked(targets := part.whole("targets")):
        return part
    targets = targets.astype(with_room_for_none(targets.dtype))
    return Joined(part, ArrayDataset({"targets": np.ma.filled(targets, no_label(targets.dtype))}))


def _with_blank_targets(parts: Sequence[Dataset]) -> list[Dataset]:
    spec = next(part.spec["targets"] for part in parts if "targets" in part.spec)
    spec = replace(spec, dtype=with_room_for_none(spec.dtype))
    return [
        _recoded(part, {"targets": Recoding(spec)}, [])
        if "targets" in part.spec
        else Joined(part, ColumnDataset({"targets": NoLabels(len(part), spec)}))
        for part in parts
    ]
