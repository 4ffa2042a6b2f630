"""The one place where datasets meet: a list, a pool, validation and test data.

Classes, columns and categories are matched by their names. A dataset that agrees already is read as
it is, so it costs nothing in a step.
"""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, nullcontext
from dataclasses import replace
from itertools import pairwise
from typing import Any

import numpy as np

from streams.datasets.base import Dataset
from streams.datasets.blanks import blank_parts, kept_blank, unmasked, with_blanks
from streams.datasets.concatenated import Concatenated
from streams.datasets.dates import warn_of_dates
from streams.datasets.headings import Headings
from streams.datasets.matching import Coding, codes_in
from streams.datasets.recoded import Recoded, Recoding
from streams.datasets.tables import laid_out_alike, without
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
    datasets = laid_out_alike(datasets, titles, inner, as_one)
    recodings: list[dict[str, Recoding]] = [{} for _ in datasets]
    notes: list[list[str]] = [[] for _ in datasets]
    for source in dict.fromkeys(source for dataset in datasets for source in dataset.spec):
        specs = {n: one.spec[source] for n, one in enumerate(datasets) if source in one.spec}
        first, *later = specs
        if later and specs[first].columns:
            warn_of_dates(source, {titles[n]: datasets[n] for n in specs})
        blanks = {}
        if source == "targets":
            sides = {n: datasets[n] for n in specs if n != pool}
            blanks = kept_blank(sides, [n for n in (specs if as_one else later) if n != pool])
        is_same = all(_same(spec, specs[first]) for spec in specs.values())
        if is_same and _says_all(specs[first]) and not blanks:
            continue
        _refuse_other_sounds(source, {titles[n]: spec for n, spec in specs.items()})
        coding, headings = Coding(source, datasets[first], titles[first], as_one), None
        if any(spec.columns for spec in specs.values()):
            own_titles = [titles[n] for n in specs]
            headings = Headings(source, list(specs.values()), own_titles, inner, as_one)
        found = {n: Recoding(spec) for n, spec in specs.items()}
        for n, spec in specs.items():
            is_spare = n == pool and source in truth_in({source: specs[first]})
            with _noting(notes[n]) if is_spare else nullcontext():
                if headings and (spec.columns or spec.categories or specs[first].categories):
                    found[n] = headings.recoding(spec, titles[n], notes[n])
                if n != first and not ((spec.columns and specs[first].columns) or _acts(found[n])):
                    found[n] = coding.recoding(datasets[n], titles[n], notes[n])
        found |= {n: recoding for n, recoding in blanks.items() if not _acts(found[n])}
        common = _common(source, [recoding.spec for recoding in found.values()]) if as_one else {}
        for n, recoding in found.items():
            own = replace(recoding.spec, **common)
            if as_one or (n != first and (codes_in(specs[n]) or recoding.values is not None)):
                own = coding.named(own)
            own = headings.named(own) if headings else own
            if "time" in specs[first].axes and own.shape == specs[first].shape:
                own = own if any(own.axes) else replace(own, axes=specs[first].axes)
            kind, hidden = own.kind or specs[first].kind, own.hidden or specs[first].hidden
            recodings[n][source] = replace(recoding, spec=replace(own, kind=kind, hidden=hidden))
    return list(map(_recoded, datasets, recodings, notes))


def end_to_end(
    parts: Sequence[Dataset], join: str | None = None, titles: Sequence[str] | None = None
) -> Dataset:
    """Return the rows of `parts` in turn, aligned. A part without `targets` has no labels."""
    if len(parts) == 1:
        return parts[0]
    titles = titles or [getattr(part, "title", f"dataset {n}") for n, part in enumerate(parts)]
    parts, filled = [unmasked(part, parts) for part in parts], ["targets"]
    for source in dict.fromkeys(source for part in parts for source in part.spec):
        for n in blank_parts(parts, source):
            parts[n] = without(parts[n], source)
            filled.append(source)
    parts = aligned(parts, titles, inner=join == "inner", as_one=True)
    for source in dict.fromkeys(filled):
        parts = with_blanks(parts, source)
    return Concatenated(parts, titles)


@contextmanager
def _noting(notes: list[str]) -> Iterator[None]:
    """Add a note in place of each warning, or of a refusal."""
    with hearing(quiet=True) as doubts:
        try:
            yield
        except ValueError as error:
            doubts[:] = [str(error)]
    notes += doubts


def _refuse_other_sounds(source: str, specs: Mapping[str, Spec]) -> None:
    sounds = [(title, spec) for title, spec in specs.items() if spec.rate]
    for (first, one), (title, other) in pairwise(sounds):
        if one.rate != other.rate:
            raise ValueError(
                f"The sounds of {source!r} have {other.rate:,} samples a second in {title}, but "
                f"{one.rate:,} in {first}. Resample them to one rate."
            )
        if one.shape[:-1] != other.shape[:-1]:
            raise ValueError(
                f"The sounds of {source!r} are {other} in {title}, but {one} in {first}. Give them "
                'the same channels, as open_dataset(folder, mode="mono") does.'
            )


def _acts(recoding: Recoding) -> bool:
    return (recoding.values, recoding.columns, recoding.categories) != (None, None, None)


def _same(one: Spec, other: Spec) -> bool:
    return one == other and enum_names(one.dtype) == enum_names(other.dtype)


def _says_all(spec: Spec) -> bool:
    """Whether equal specs mean equal codings. Text may spell one class in two ways."""
    return spec.dtype.kind not in "OSU"


def _common(source: str, specs: Sequence[Spec]) -> dict[str, Any]:
    """The dtype and the shape that hold all `specs`, where those differ in nothing that matters."""
    dtypes, common = [spec.dtype for spec in specs], dict[str, Any]()
    kinds = {dtype.kind for dtype in dtypes}
    # Pixels of 8 and 16 bits differ in their scale too, unlike labels and a table's numbers.
    is_plain = source == "targets" or any(spec.columns or spec.class_names for spec in specs)
    is_plain |= not any(spec.shape for spec in specs)
    are_wide = kinds <= set("iu") and min(dtype.itemsize for dtype in dtypes) >= 4
    if kinds in ({"f"}, {"S"}, {"U"}, {"M"}) or are_wide or (is_plain and kinds <= set("biuf")):
        dtype = np.result_type(*dtypes)
        common["dtype"] = np.int64 if dtype.kind == "f" and "f" not in kinds else dtype
    elif kinds <= set("OSU"):
        common["dtype"] = object
    if len({tuple(size for size in spec.shape if size != 1) for spec in specs}) == 1 and is_plain:
        common["shape"] = specs[0].shape
    elif any(s.ragged or s.rate for s in specs) and len({len(spec.shape) for spec in specs}) == 1:
        axes = zip(*(spec.shape for spec in specs), strict=True)
        common["shape"] = [sizes[0] if len(set(sizes)) == 1 else None for sizes in axes]
    return common


def _recoded(dataset: Dataset, recodings: dict[str, Recoding], notes: list[str]) -> Dataset:
    spec = {**dataset.spec, **{source: recoding.spec for source, recoding in recodings.items()}}
    needed = {
        source: recoding
        for source, recoding in recodings.items()
        if _acts(recoding)
        or (spec[source].shape, spec[source].dtype)
        != (dataset.spec[source].shape, dataset.spec[source].dtype)
    }
    is_same = all(_same(spec[source], dataset.spec[source]) for source in spec)
    return (
        dataset if is_same and not needed and not notes else Recoded(dataset, spec, needed, notes)
    )
