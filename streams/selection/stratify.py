"""From the argument `stratify` to strata."""

import numbers
from dataclasses import dataclass
from typing import Any

import numpy as np

from streams.datasets import Dataset
from streams.errors import NeedsOption, Option, choice, whole_number
from streams.labels.classes import Classes, Labels
from streams.labels.reading import (
    Marker,
    Reading,
    look_measured,
    markers_of,
    read_classes,
    read_labels,
    row_shape,
)
from streams.labels.values import AUTO, among, code_dtype, column_blocks
from streams.selection.strata import ByClass, ByLabel, ByQuantile, Strata
from streams.selection.units import Units, source_of
from streams.spec import Array, is_ragged

_KINDS = ("class", "multilabel", "quantile")

_CLASS, _MULTILABEL = choice("stratify", "class"), choice("stratify", "multilabel")
_COLUMN = Option("stratify", ("targets", 0), python='stratify=("targets", 0)')


@dataclass(frozen=True, eq=False)
class Stratify:
    """The checked argument.

    Attributes:
        kind: "auto", "random", "source", or one of the words that the argument takes.
        setting: The argument as a selection records it.
        markers: What `no_label` named.
    """

    kind: str
    setting: object
    markers: tuple[Marker, ...] | None
    dataset: Dataset
    source: str = "targets"
    column: int | None = None

    @classmethod
    def parse(cls, stratify: Any, no_label: object, dataset: Dataset) -> "Stratify":
        """Check `stratify` against the sources of `dataset`. Reads no rows."""
        markers = markers_of(no_label)
        if stratify is AUTO or stratify is None:
            return cls("random" if stratify is None else "auto", None, markers, dataset)
        if isinstance(stratify, str) and stratify in (*_KINDS, "targets"):
            return cls("class" if stratify == "targets" else stratify, stratify, markers, dataset)
        if isinstance(stratify, str) and stratify not in dataset.spec:
            raise ValueError(
                f'stratify={stratify!r} is not known. Pass "class", "multilabel", "quantile", '
                f'None, a column such as ("targets", 0), or one of the sources {dataset.sources}.'
            )
        if _names_column(stratify):
            column = whole_number("stratify's column", stratify[1])
            owner, source = source_of(dataset, "stratify", stratify[0])
            return cls("source", [source, column], markers, owner, source, column)
        setting = stratify if isinstance(stratify, str) else "<array>"
        return cls("source", setting, markers, *source_of(dataset, "stratify", stratify))

    @property
    def reading(self) -> Reading:
        """How the targets are to be read."""
        as_classes = {"class": True, "multilabel": False, "quantile": False}.get(self.kind)
        return Reading(self.markers, self.column if self.source == "targets" else None, as_classes)

    def labels(self, dataset: Dataset) -> tuple[Labels, Reading]:
        """Read the targets of `dataset`. Only a random choice takes sentences as they are."""
        return read_labels(dataset, self.reading, free_text=self.kind == "random")

    def strata(
        self, labels: Labels, units: Units, eligible: Array, proportional: bool, seed: int
    ) -> Strata:
        """The strata of the `eligible` rows. Left out, they are the classes of whole units."""
        if self.kind == "multilabel":
            return ByLabel(*self._positives(units, eligible), proportional)
        if self.kind == "random":
            return Strata()
        if self.kind in ("auto", "class"):
            if labels.indices is None:
                return Strata()
            if self.kind == "auto" and units.only_class(labels.indices, eligible) is None:
                return Strata()
            return by_class(labels, units, eligible, proportional)
        if self.kind == "source":
            found = labels if self.source == "targets" else self._other_classes()
            if found is not None and found.indices is not None:
                return by_class(found, units, eligible, proportional)
        return ByQuantile(units.mean(self._numbers(), eligible), seed)

    def _other_classes(self) -> Labels | None:
        found = read_classes(self.dataset, self.source, Reading((), self.column))
        return None if found is None or look_measured(found) else found

    def _numbers(self) -> Array:
        spec = self.dataset.spec[self.source]
        column = self.column
        if column is None and row_shape(spec) and self.source == "targets":
            column = self.dataset.label_column
        if spec.ragged or spec.dtype.kind not in "biufmM" or (column is None and row_shape(spec)):
            raise NeedsOption(
                Option("stratify", self.setting),
                f" needs one value for each row, but a row of {self.source!r} is {spec}. Name a "
                "column, as in ",
                Option("stratify", (self.source, 0)),
                ", or pass an array with one value for each row.",
            )
        values = np.concatenate(
            [np.ma.getdata(block) for block in column_blocks(self.dataset, self.source, column)]
        )
        return values.view(np.int64) if values.dtype.kind in "mM" else values

    def _positives(self, units: Units, eligible: Array) -> tuple[Array, Array]:
        """Each distinct pair of a unit and a label that it has, in ascending order."""
        found, start = [], 0
        for block in column_blocks(self.dataset, "targets"):
            rows, labels = self._block_positives(block)
            found.append((rows + start, labels))
            start += len(block)
        rows, labels = map(np.concatenate, zip(*found, strict=True))
        rows, labels = rows[eligible[rows]], labels[eligible[rows]]
        owners = rows if units.owners is None else units.owners[rows].astype(np.int64)
        width = int(labels.max(initial=0)) + 1
        return np.divmod(np.unique(owners * width + labels), width)

    def _block_positives(self, block: Array) -> tuple[Array, Array]:
        spec = self.dataset.spec["targets"]
        if is_ragged(block) and len(spec.shape) == 1 and spec.dtype.kind in "iu":
            rows = np.repeat(np.arange(len(block)), [len(row) for row in block])
            labels = np.concatenate(list(block)).astype(np.int64)
            return rows[labels >= 0], labels[labels >= 0]
        if block.ndim != 2 or block.dtype.kind not in "biuf" or spec.ragged:
            raise NeedsOption(
                _MULTILABEL,
                " needs a 0 or 1 for each label, or a ragged list of class "
                f"numbers, but a row of 'targets' is {spec}. For one class to a row, pass ",
                _CLASS,
                ".",
            )
        rows, labels = np.nonzero(np.ma.filled(block == 1, False))
        odd = np.ma.compressed(block[np.ma.filled((block > 0) & (block != 1), False)])
        if len(odd := odd[~among(odd, self.reading.numbers)]):
            raise NeedsOption(
                _MULTILABEL,
                " needs a 0 or 1 for each label, but the targets hold "
                f"{odd[0]}. If a column holds the class, name it: ",
                _COLUMN,
                ".",
            )
        return rows, labels


def by_class(labels: Labels, units: Units, counted: Array, proportional: bool = False) -> ByClass:
    """Strata of the `counted` rows' classes. A group goes by its commonest."""
    assert labels.indices is not None
    indices, classes = labels.indices, Classes.of(labels.classes, labels.names)
    if (counted & ~labels.known).any():  # Only in a source other than the targets.
        wide = indices.astype(code_dtype(len(classes) + 1))
        indices = np.where(labels.known, wide, wide.dtype.type(len(classes)))
        classes = Classes((*classes.values, ""), (*classes.names, ""))
    indices = units.commonest(indices, counted)
    among = counted if units.owners is None else indices >= 0
    return ByClass(indices, classes, among, proportional)


def not_classes(dataset: Dataset, asked: bool) -> ValueError:
    """The refusal of targets that are not plainly classes, or cannot be the ones `asked` for."""
    spec = dataset.spec["targets"]
    shape = row_shape(spec)
    cause = f"The targets, with rows of {spec}, are not {'' if asked else 'plainly '}classes."
    if len(shape) > 1:
        return NeedsOption(
            f"{cause} For segmentation masks, pass ",
            Option("groups"),
            " with each row's patient or scene, because random slices touch nearly every patient "
            "and so overstate what few labels achieve. For independent images, pass ",
            Option("stratify", None),
            ".",
            example=Option("groups", "patient"),
        )
    if shape:
        return NeedsOption(
            f"{cause} Pass ",
            _MULTILABEL,
            " for several labels to a row, ",
            _COLUMN,
            " to go by one column, ",
            Option("groups"),
            " for masks of patients or scenes, or ",
            Option("stratify", None),
            " for a random choice.",
            example=Option("stratify", "multilabel"),
        )
    forced = () if asked else (_CLASS, " for whole numbers that are classes after all, ")
    return NeedsOption(
        f"{cause} Pass ",
        choice("stratify", "quantile"),
        " for regression, ",
        *forced,
        "or ",
        Option("stratify", None),
        " for a random choice.",
        example=Option("stratify", "quantile"),
    )


def _names_column(stratify: Any) -> bool:
    return (
        isinstance(stratify, tuple | list)
        and len(stratify) == 2
        and isinstance(stratify[0], str)
        and isinstance(stratify[1], numbers.Number)
    )
