"""What in a selection's labels is allowed, and probably not meant."""

from collections.abc import Iterable, Iterator, Mapping
from typing import Any

import numpy as np

from streams.datasets import Dataset, inputs_of
from streams.datasets.computed import has_blanks
from streams.errors import listed, many
from streams.labels.classes import Labels, mistakable
from streams.labels.reading import Reading, code_names, look_like_sentences, row_shape
from streams.labels.values import among, column_blocks, marked
from streams.selection.overrides import Overrides
from streams.selection.settings import LISTED
from streams.spec import Array, Rows, is_ragged

SECOND_POOL = (
    "with_labels counts rows in the first dataset, and the pool is a second one. If these are the "
    "pool's row numbers, as in_order() gives them, they replace the true labels of unrelated rows. "
    "To label the pool's rows, keep them in a label book: streams.LabelBook(path).add("
    "data.pool_dataset.names[rows], targets), and then labeled=book."
)


def label_doubts(
    dataset: Dataset,
    labels: Labels,
    reading: Reading,
    settings: Mapping[str, Any],
    rows: tuple[Rows, ...],
    overrides: Overrides | None,
) -> Iterator[str]:
    """The warnings for the labeled, pool and held-out `rows` of `dataset` and its `labels`."""
    labeled, _, *held = rows
    yield from mistakable(reading.markers or (), code_names(dataset.spec["targets"]), "no_label=")
    if labels.suspects and reading.markers != ():
        # A list may leave such rows in the pool on purpose, while a budget could have drawn them.
        is_list = str(settings.get("labeled")).startswith(LISTED)
        counted = np.full(len(labels), settings.get("protocol") != "from_rows" and not is_list)
        counted[np.concatenate([labeled, *held])] = True
        counted[overrides.rows if overrides else []] = False
        yield from _markers(labels, counted)
    if reading.markers is None and (below := _negative_class(dataset, labels)):
        yield (
            f"-1 was read as 'no label', but {below} is a class. If -1 is one too, pass "
            "selection=select(..., no_label=None); if not, no_label=-1."
        )
    # Text that says "no label" is left out in reading, but the name of a code is not.
    is_open = reading.markers is None and {*labels.names} not in ({"-1", "1"}, {"-1", "+1"})
    for name in sorted({*reading.words} & {*labels.names}) if is_open else ():
        yield marker_as_class(name, labels.counts()[labels.names.index(name)], name)
    is_kept = reading.markers is not None and -1 in labels.classes.tolist()
    if is_kept and has_blanks(dataset.stored_column("targets")):
        yield (
            "-1 counts as a class, but it also stands for the rows of a part without labels. Add "
            "it to no_label=, in a list, or pass that part as the pool, with unlabeled=."
        )
    drawn = isinstance(settings.get("labeled"), int | float) and settings["stratify"] == "class"
    if drawn and len(labeled) < len(labels.classes) and look_like_sentences(labels):
        yield (
            f"The targets are {len(labels.classes):,} different texts, and each counts as a class, "
            "so the labeled rows are the first in the alphabet, whatever the seed. For sentences, "
            "pass selection=select(..., stratify=None)."
        )
    spread = settings.get("stratify") == "multilabel"
    if labels.indices is None and _are_tags(dataset, spread):
        advice = "" if spread else ', or spread them with stratify="multilabel"'
        if missing := _missing_tags(dataset, labeled, overrides, [-1, *reading.numbers]):
            yield (
                f"No labeled row has the tag{'s' * (len(missing) > 1)} {listed(missing, 10)}, "
                f"which a model then cannot learn. Ask for more labels{advice}."
            )


def marker_as_class(name: str, count: int, marker: object) -> str:
    """The warning for a class of `count` rows that sounds like a `marker` of no label."""
    return (
        f"There is a class called {name!r}, with {many(count, 'row')}. If that means 'no label', "
        f"pass selection=select(..., no_label={marker!r})."
    )


def look_unrelated(new: Overrides, stored: Labels | None) -> bool:
    """Whether `new` targets fail to agree with the rows' stored labels far more than by chance."""
    if stored is None:
        return True
    replaced = stored.known[new.rows]
    if stored.indices is None or new.indices is None or not replaced.any():
        return True
    given, own = new.indices[replaced], stored.indices[new.rows[replaced]]
    counts = stored.counts()
    chance = counts[given].mean() / counts.sum()
    return bool((given == own).mean() < (1 + chance) / 2)


def _negative_class(dataset: Dataset, labels: Labels) -> int | None:
    """The greatest class below -1 that is no marker, where some row holds -1."""
    if labels.classes.dtype.kind not in "if" or labels.known.all():
        return None
    below = {*labels.classes[labels.classes < -1].tolist()} - {v for v, _ in labels.suspects}
    return int(max(below)) if below and (dataset.whole("targets") == -1).any() else None


def _markers(labels: Labels, counted: Array) -> Iterator[str]:
    for value, rows in labels.suspects:
        if len(rows := rows[counted[rows]]):
            yield (
                f"The target {value} counts as a label, in {many(len(rows), 'row')} from row "
                f"{rows[0]} on. If it means 'no label', pass selection=select(..., "
                f"no_label={value}); if it is one, no_label=None."
            )


def _are_tags(dataset: Dataset, declared: bool) -> bool:
    """Whether the targets may be several labels to a row, and no mask over a signal."""
    spec = dataset.spec["targets"]
    shape = row_shape(spec)
    if len(shape) != 1 or spec.dtype.kind not in "biuf":
        return False
    over_input = any(shape[0] in dataset.spec[name].shape[-1:] for name in inputs_of(dataset))
    return declared or not (spec.ragged or spec.kind or over_input)


def _missing_tags(
    dataset: Dataset, labeled: Rows, overrides: Overrides | None, markers: list[float]
) -> list[object]:
    chosen = marked(labeled, len(dataset))
    every: set[int] = set()
    shown: set[int] = set()
    if overrides is not None and overrides.values is not None:
        chosen[overrides.rows] = False
        listing = dataset.spec["targets"].ragged
        shown = _tags_in(overrides.values if listing else np.stack(list(overrides.values)))
    for block in column_blocks(dataset, "targets"):
        if is_ragged(block):
            every |= _tags_in(block)
        elif not among(np.ma.compressed(block[block == block]), [0, 1, *markers]).all():
            return []
        else:
            every = set(range(block.shape[1]))
        shown |= _tags_in(block[chosen[: len(block)]])
        chosen = chosen[len(block) :]
    spec = dataset.spec["targets"]
    names = dict(enumerate(spec.columns or spec.class_names))
    return [names.get(tag, tag) for tag in sorted(every - shown)]


def _tags_in(block: Array) -> set[int]:
    found: Iterable[int] = ()
    if is_ragged(block):
        found = np.unique(np.concatenate(list(block))).tolist()
    elif len(block):
        found = np.flatnonzero(np.ma.filled(block == 1, False).any(axis=0)).tolist()
    return {tag for tag in found if tag >= 0}
