"""Rows without a label where datasets meet. They stay without one, and no other row loses its."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from streams.datasets.arrays import ArrayDataset
from streams.datasets.base import Dataset
from streams.datasets.columnar import ColumnDataset
from streams.datasets.computed import NoLabels, no_label, with_room_for_none
from streams.datasets.matching import codes_in, distinct, is_label
from streams.datasets.recoded import Recoded, Recoding
from streams.datasets.wrappers import Joined
from streams.spec import Spec


def unmasked(part: Dataset, parts: Sequence[Dataset]) -> Dataset:
    """Reading rows drops the mask of masked targets, so write what is no label in all `parts`."""
    has_own = "targets" in part.spec and not part.on_disk
    if not has_own or not np.ma.is_masked(targets := part.whole("targets")):
        return part
    others = [other for other in parts if "targets" in other.spec and other is not part]
    targets = targets.astype(_with_room([part, *others], "targets"))
    return Joined(part, ArrayDataset({"targets": np.ma.filled(targets, no_label(targets.dtype))}))


def blank_parts(parts: Sequence[Dataset], source: str) -> list[int]:
    """Those of `parts` whose `source` has no label at all, and so a type that says nothing."""
    specs = {n: part.spec[source] for n, part in enumerate(parts) if source in part.spec}
    forms = {n: (_form(spec), spec.shape) for n, spec in specs.items()}
    if len(set(forms.values())) < 2 or any(spec.ragged or spec.columns for spec in specs.values()):
        return []
    # Beside a class called -1, that number is one.
    names = {name for spec in specs.values() for name in codes_in(spec)}
    blank = [
        n
        for n, (form, shape) in forms.items()
        if form != "codes" and (set(shape) <= {1} or (form == "numbers" and names))
        if not any(
            name in names or is_label(name)
            for name in (v if isinstance(v, str) else f"{v:g}" for v in distinct(parts[n], source))
        )
    ]
    return blank if len(blank) < len(specs) else []


def with_blanks(parts: Sequence[Dataset], source: str) -> list[Dataset]:
    """Give the aligned `parts` that lack `source` rows of "no label"."""
    having = [part for part in parts if source in part.spec]
    if len(having) in (0, len(parts)):
        return list(parts)
    if having[0].spec[source].ragged:
        raise ValueError(
            f"Only some of the parts have {source!r}, whose rows are {having[0].spec[source]}, and "
            "no such row stands for no label. Pass the parts without it as the pool, with "
            "unlabeled=."
        )
    spec = replace(having[0].spec[source], dtype=_with_room(having, source))
    widened = {source: Recoding(spec)}
    return [
        Joined(part, ColumnDataset({source: NoLabels(len(part), spec)}))
        if source not in part.spec
        else part
        if part.spec[source].dtype == spec.dtype
        else Recoded(part, {**part.spec, source: spec}, widened)
        for part in parts
    ]


def kept_blank(datasets: Mapping[int, Dataset], among: Sequence[int]) -> dict[int, Recoding]:
    """Recode as NaN the -1 of integer targets, for those `among` datasets beside negative ones.

    There -1 would be a measurement, or a class.
    """
    specs = {n: dataset.spec["targets"] for n, dataset in datasets.items()}
    bare = {n: spec for n, spec in specs.items() if _form(spec) == "numbers" and not spec.ragged}
    whole = [n for n in among if n in bare and bare[n].dtype.kind == "i"]
    if not whole or len(bare) == 1:
        return {}
    numbers = {n: datasets[n] for n in bare}
    dtypes = _beside_floats(numbers, whole) or _beside_integers(numbers, whole)
    return {n: Recoding(replace(bare[n], dtype=dtypes[n]), {-1: np.nan}) for n in dtypes}


def _beside_floats(datasets: Mapping[int, Dataset], whole: Sequence[int]) -> dict[int, Any]:
    """A dtype for those of `whole` that hold -1, if any floats go below 0."""
    dtypes = {n: dataset.spec["targets"].dtype for n, dataset in datasets.items()}
    floats = [n for n in dtypes if dtypes[n].kind == "f"]
    marked = [n for n in whole if floats and datasets[n].whole("targets").min(initial=0) == -1]
    if not marked or not any(_goes_below_zero(datasets[n].whole("targets")) for n in floats):
        return {}
    return {n: np.result_type(dtypes[n], dtypes[floats[0]]) for n in marked}


def _beside_integers(datasets: Mapping[int, Dataset], whole: Sequence[int]) -> dict[int, Any]:
    """A dtype for those of `whole` that are tables with gaps, if others have negative labels."""
    gaps = {n for n, dataset in datasets.items() if _has_gaps(dataset)}
    if gaps.isdisjoint(whole):
        return {}
    others = (distinct(dataset, "targets") for n, dataset in datasets.items() if n not in gaps)
    # A lone negative number, such as -100, is likely a mark of no label.
    if not any(sum(v < 0 for v in values) > 1 or values == [-1, 1] for values in others):
        return {}
    return dict.fromkeys(gaps.intersection(whole), np.dtype(np.float64))


def _has_gaps(dataset: Dataset) -> bool:
    return any(column.has_gaps for column in dataset.stored_column("targets").innermost())


def _form(spec: Spec) -> str:
    return "codes" if codes_in(spec) else "text" if spec.dtype.kind in "OSU" else "numbers"


def _goes_below_zero(values: Any) -> bool:
    return bool(((values < 0) & (values != -1)).any())


def _with_room(parts: Sequence[Dataset], source: str) -> np.dtype[Any]:
    """A dtype for `source` and "no label". Where -1 may be a label, that takes NaN."""
    spec = parts[0].spec[source]
    if spec.dtype.kind != "i" or codes_in(spec) or any(size != 1 for size in spec.shape):
        return with_room_for_none(spec.dtype)
    bare = (part for part in parts if _form(part.spec[source]) == "numbers")
    values = {value for part in bare for value in distinct(part, source)}
    is_free = min(values, default=0) >= -1 and values != {-1, 1}
    return spec.dtype if is_free else np.dtype(np.float64)
