"""Warnings about how the sides of an experiment fit together."""

import re
from collections.abc import Mapping

import numpy as np

from streams.datasets import inputs_of
from streams.errors import listed, many, warn
from streams.experiment.data import TITLES
from streams.experiment.loaders import SemiSupervised
from streams.selection import Selection
from streams.stream.origins import Run
from streams.stream.side import Side
from streams.transforms.names import Viewed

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

Shape = tuple[int | None, ...]


def warn_of_misfits(data: SemiSupervised) -> None:
    """Warn of truth in the pool, of rows in other shapes, and of scored rows without a label."""
    _truth_in_the_pool(data.sides["labeled"], data.sides["unlabeled"])
    _other_shapes(data.sides, data.prepared)
    _marker_in_scores(data.selection, data.sides)


def _truth_in_the_pool(labeled: Side, pool: Side) -> None:
    """Warn of the pool's inputs whose names say that they are labels."""
    shown = inputs_of(pool.dataset) if "targets" in labeled.dataset.spec else ()
    inputs = {n for n in shown if n != "features" and not pool.dataset.spec[n].categories}
    if named := sorted(filter(_sounds_like_truth, inputs)):
        warn(
            f"The unlabeled side shows {listed(named, 5)}, which may give its labels away. "
            f"Withhold truth with sources={{..., {named[0]!r}: Source(hidden=True)}}. If it is an "
            "input, give it another name there."
        )


def _sounds_like_truth(source: str) -> bool:
    words = {word.lower() for word in re.findall(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])", source)}
    words |= {word.removesuffix("s") for word in words}
    return bool(words & _TRUTH) and not words & _NO_TRUTH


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
