"""Warnings about how the sides of an experiment fit together."""

import re
from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from streams.datasets import inputs_of
from streams.datasets.matching import codes_in
from streams.errors import listed, many, warn
from streams.experiment.data import TITLES
from streams.experiment.loaders import SemiSupervised
from streams.labels.reading import row_shape
from streams.loader import Loader
from streams.schemes.orders import Sequential
from streams.selection import Selection
from streams.selection.booked import booked_of
from streams.spec import Batch, Rows
from streams.stream.origins import Run
from streams.stream.side import Side
from streams.transforms.images.companions import are_boxes
from streams.transforms.images.geometric import IGNORED_TARGET
from streams.transforms.names import Viewed
from streams.transforms.specs import Specs

_TRUTH = {"label", "target", "class", "classes", "superclass", "category", "categories"}
_TRUTH |= {
    "onehot",
    "hot",
    "coarse",
    "scribble",
    "seg",
    "segmentation",
    "annotation",
    "gt",
    "truth",
}
_NO_TRUTH = {"pseudo", "teacher", "pred", "predicted", "has", "is", "domain", "batch", "group"}
_OTHER_SCALE = 30
_SAMPLE_ROWS, _SAMPLE_BYTES = 16, 8 << 20

Shape = tuple[int | None, ...]


def warn_of_misfits(data: SemiSupervised) -> None:
    """Warn of truth in the pool, of rows in other shapes, and of scored rows without a label."""
    if len((labeled := data.sides["labeled"]).rows):  # A label book may have no label yet.
        _truth_in_the_pool(labeled, data.sides["unlabeled"], data.classes is not None)
        _box_as_target(labeled, data.prepared["labeled"])
        if not _text_beside_numbers(data):
            _other_shapes(data.sides, data.prepared)
        _other_scales(data)
    _marker_in_scores(data.selection, data.sides)
    _codes_of_a_book(data.selection, data.sides)


def _truth_in_the_pool(labeled: Side, pool: Side, are_classes: bool) -> None:
    """Warn of the pool's inputs whose names or values say that they are labels."""
    shown = inputs_of(pool.dataset) if "targets" in labeled.dataset.spec else ()
    inputs = sorted(n for n in shown if n != "features" and not pool.dataset.spec[n].categories)
    named = [
        s for s in inputs if _sounds_like_truth(s) or _repeats_targets(labeled, s, are_classes)
    ]
    if named:
        warn(
            f"The unlabeled side shows {listed(named, 5)}, which may give its labels away. "
            f"Withhold truth with sources={{..., {named[0]!r}: Source(hidden=True)}}. If it is an "
            "input, give it another name there."
        )


def _sounds_like_truth(source: str) -> bool:
    words = {word.lower() for word in re.findall(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])", source)}
    words |= {word.removesuffix("s") for word in words}
    return bool(words & _TRUTH) and not words & _NO_TRUTH


def _repeats_targets(labeled: Side, source: str, are_classes: bool) -> bool:
    """Whether in some labeled rows `source` has the targets' values, or a mask's foreground.

    A copy of plain classes is left to the report, which finds whatever follows the class.
    """
    specs = [labeled.dataset.spec.get(name) for name in (source, "targets")]
    shapes = [row_shape(spec) for spec in specs if spec and spec.dtype.kind in "biuf"]
    if len(shapes) < 2 or not _fit(*shapes) or (are_classes and not shapes[0]):
        return False
    batch = labeled.dataset.read(_sample(labeled), [source, "targets"])
    if any(own.size != truth.size for own, truth in zip(*batch.values(), strict=True)):
        return False
    own, truth = (np.concatenate([row.ravel() for row in rows]) for rows in batch.values())
    if is_mask := len(shapes[0]) > 1:
        own, truth = own[truth != IGNORED_TARGET], truth[truth != IGNORED_TARGET]
    pairs = [(own, truth), *[(own != 0, truth != 0)] * is_mask]
    return any(np.array_equal(a, b) and (b != b[:1]).any() for a, b in pairs)


def _box_as_target(stored: Side, prepared: Side) -> None:
    """A step that leaves a box behind knows it by its values, so show it a batch of such."""
    spec = stored.dataset.spec.get("targets")
    if not spec or spec.shape != (4,) or spec.dtype.kind not in "iuf" or spec.kind:
        return
    if prepared.steps.steps and are_boxes(
        stored.dataset.read(_sample(stored), "targets")["targets"]
    ):
        rows = _sample(prepared)
        Loader(replace(prepared, scheme=Sequential(rows, len(rows))).stream()).batch_at(0)


def _sample(side: Side) -> Rows:
    """Some rows from all over a side, and few where the targets may be large."""
    size = side.dataset.spec["targets"].nbytes or _SAMPLE_BYTES // 4
    return side.rows[:: -(-len(side.rows) // min(_SAMPLE_ROWS, -(-_SAMPLE_BYTES // size)))]


def _text_beside_numbers(data: SemiSupervised) -> bool:
    """Warn where an input is text on one side and numbers on another, and no function follows."""
    training = data.sides["labeled"].dataset
    for name, side in data.sides.items():
        for source in filter(side.dataset.spec.__contains__, inputs_of(training)):
            specs = side.dataset.spec[source], training.spec[source]
            theirs, ours = ("text" if spec.dtype.kind in "OSU" else spec for spec in specs)
            if (theirs == "text") == (ours == "text"):
                continue
            text = data.prepared.get(name if theirs == "text" else "labeled")
            if text and text.steps.plan(Specs(text.dataset.spec)).trusted:
                warn(
                    f"A row of {source!r} is {theirs} in {TITLES[name]}, but {ours} in the "
                    "training data. Store them alike. If the text names files, pass "
                    "open_dataset(folder, index=...) in its place."
                )
                return True
    return False


def _other_shapes(stored: Mapping[str, Side], prepared: Mapping[str, Side]) -> None:
    """Warn where the pool is stored in another shape than the labeled rows, and stays so."""
    training, pool = stored["labeled"].dataset.spec, stored["unlabeled"].dataset
    for source in inputs_of(pool):
        if source not in training or _fit(pool.spec[source].shape, training[source].shape):
            continue
        ours, theirs = (_shapes(prepared[side], source) for side in ("unlabeled", "labeled"))
        if ours and theirs and not any(_fit(one, other) for one in ours for other in theirs):
            warn(
                f"A row of {source!r} has the shape {ours[0]} in the pool, but {theirs[0]} on the "
                "labeled side. Open the two alike, as with one_row_per_file=True, or give them "
                "one size with transform=."
            )


def _other_scales(data: SemiSupervised) -> None:
    """Warn where whole pixels on one side meet fractions on another, and no step evens them."""
    labeled, *others = data.sides.values()
    for other in others:
        specs = [side.dataset.spec.get("features") for side in (labeled, other)]
        kinds = [spec.dtype.kind for spec in specs if spec]
        if "".join(sorted(kinds)) not in ("fi", "fu") or not len(other.rows):
            continue
        sides = [labeled, other][:: 1 if kinds[0] == "f" else -1]
        (fractions, small), (wholes, large) = (_ranges(data, side) for side in sides)
        if 0 < fractions <= 2 and wholes > _OTHER_SCALE and large > _OTHER_SCALE * small:
            first, second = (TITLES.get(side.name, "the training data") for side in sides)
            warn(
                f"The features span {fractions:.3g} in {first}, but {wholes:.0f} in {second}, and "
                "no step brings them to one scale. Store them alike, or give transform= a "
                "function that divides the whole numbers alone."
            )


def _ranges(data: SemiSupervised, side: Side) -> tuple[float, float]:
    """How far apart the features of a few rows lie: as stored, and as they are evaluated."""

    def span(batch: Batch) -> float:
        values = np.concatenate([np.ravel(row) for row in batch.get("features", [0])]) * 1.0
        values = values[np.isfinite(values)]
        return float(np.ptp(values)) if values.size else 0.0

    spec = {source: side.dataset.spec[source] for source in inputs_of(side.dataset)}
    batch = side.dataset.read(side.rows[:: -(-len(side.rows) // _SAMPLE_ROWS)], spec)
    return span(batch), span(data.pipeline.evaluation(spec)(batch))


def _shapes(side: Side, source: str) -> list[Shape]:
    """The shape of a row in each view. After a function of the user's, this loads one batch."""
    specs = side.stream().spec(Run())
    return [
        spec.shape[1:]
        for name, spec in specs.items()
        if (name.source if isinstance(name, Viewed) else name) == source
    ]


def _fit(one: Shape, other: Shape) -> bool:
    pairs = zip(one, other, strict=False)
    return len(one) == len(other) and all(m == n or None in (m, n) for m, n in pairs)


def _codes_of_a_book(selection: Selection, sides: Mapping[str, Side]) -> None:
    """Warn where evaluated data has bare numbers, beside codes that only a book's order fixed."""
    booked = booked_of(selection)
    own = booked.given.spec.get("targets") if booked else None
    if not booked or (own and codes_in(own)):
        return
    codes = codes_in(sides["labeled"].dataset.spec["targets"])
    words = [name for name, code in codes.items() if name != str(code)]
    for name in ("valid", "test"):
        spec = sides[name].dataset.spec.get("targets") if name in sides else None
        if words and spec and spec.dtype.kind in "iuf" and not codes_in(spec):
            warn(
                f"The label book has the classes {listed(words, 5)}, and {TITLES[name]} has "
                "numbers without names, so they cannot be matched. Give its targets as names."
            )


def _marker_in_scores(selection: Selection, sides: Mapping[str, Side]) -> None:
    """Warn where -1 was taken for "no label" unasked, though evaluated data has it too."""
    training = sides["labeled"].dataset
    labels = selection.labels(training)
    if "no_label" in selection.settings or labels.indices is None or labels.known.all():
        return
    for name in ("valid", "test"):
        other = sides[name].dataset if name in sides else training
        spec = other.spec.get("targets")
        if other is training or not spec or spec.class_names or spec.dtype.kind not in "if":
            continue
        if count := int(np.count_nonzero(other.whole("targets") == -1)):
            warn(
                f"-1 was read as 'no label', but {TITLES[name]} has it in {many(count, 'row')} "
                "too. If it is a class, pass selection=select(..., no_label=None). If it isn't, "
                "pass no_label=-1 there, and leave those rows out of the score."
            )
