"""A sampling makes the scheme of a side, from what its dataset tells of its rows."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, ClassVar

import numpy as np
from numpy.typing import ArrayLike

from streams.compat import Recipe
from streams.datasets import Dataset, Extents, checked_rows
from streams.sampling.measures import extents_of, is_remote
from streams.schemes import Scheme
from streams.schemes.blocks import ByBlock
from streams.schemes.layout import DEFAULT_WINDOW, layout_of
from streams.schemes.limits import check_fillable
from streams.schemes.orders import Balanced, Shuffled
from streams.spec import Array, Rows

Maker = Callable[[Rows, int, Array | None], Scheme]
"""From a side's rows, its batch size, and the class of every row of its dataset if it has any."""


@dataclass(frozen=True)
class Wanted:
    """The arguments of `Sampling.scheme`, checked. `chosen` is `None` for all rows."""

    dataset: Dataset
    batch_size: int
    chosen: Rows | None
    classes: Array | None
    drop_last: bool

    @property
    def rows(self) -> Rows:
        """The row numbers."""
        return np.arange(len(self.dataset)) if self.chosen is None else self.chosen

    def made(self, kind: Callable[..., Scheme], **options: Any) -> Scheme:
        """Return a finite scheme of these rows."""
        rows = len(self.dataset) if self.chosen is None else self.chosen
        return kind(rows, self.batch_size, drop_last=self.drop_last, **options)

    def in_blocks(self, extents: Extents, window: int) -> Scheme:
        """Return the order of `by_block` for these rows, which are stored in `extents`."""
        rows = self.chosen
        if rows is not None and (rows[1:] < rows[:-1]).any():
            rows = np.sort(rows)
        layout = layout_of(extents, window, rows)
        return replace(self, chosen=rows).made(ByBlock, **layout._asdict(), window=window)


class Sampling(Recipe):
    """A choice of order. The front door takes it as it is; by hand, `scheme` applies it."""

    needs_labels: ClassVar[bool] = False
    suits_any_rows: ClassVar[bool] = True  # If not, it was made for the rows of one dataset.

    def scheme(
        self,
        dataset: Dataset,
        batch_size: int,
        rows: ArrayLike | None = None,
        *,
        classes: ArrayLike | None = None,
        drop_last: bool = False,
    ) -> Scheme:
        """Return this order for `Stream(dataset, ...)`.

        Args:
            dataset: What the stream will read.
            batch_size: Rows in a batch, over all ranks.
            rows: The row numbers to draw from; by default all.
            classes: The class of every row of `dataset`, where the order needs them.
            drop_last: Leave out a short last batch, in training.
        """
        if not isinstance(dataset, Dataset):
            raise TypeError(
                f"scheme() needs a Dataset, not this {type(dataset).__name__}. "
                "Pass what open_dataset returns."
            )
        is_all = rows is None or (isinstance(rows, range) and rows == range(len(dataset)))
        chosen = None if rows is None or is_all else checked_rows(rows, len(dataset))
        known = None if classes is None else np.asarray(classes)
        return self._scheme(Wanted(dataset, batch_size, chosen, known, drop_last))

    def _scheme(self, wanted: Wanted) -> Scheme:
        raise NotImplementedError


class Cycle(Sampling):
    """Each row once in a pass, in a new order."""

    def _scheme(self, wanted: Wanted) -> Scheme:
        return wanted.made(Shuffled)


class Usual(Cycle):
    """The pool's order where none is given: `by_block` for rows on a server, and else a shuffle."""

    def _scheme(self, wanted: Wanted) -> Scheme:
        if is_remote(wanted.dataset) and (extents := extents_of(wanted.dataset)) is not None:
            return wanted.in_blocks(extents, DEFAULT_WINDOW)
        return super()._scheme(wanted)


@dataclass(frozen=True)
class _Listed(Sampling):
    """An entry of `SAMPLINGS`."""

    make: Maker

    def _scheme(self, wanted: Wanted) -> Scheme:
        return self.make(wanted.rows, wanted.batch_size, wanted.classes)


def _cycle(rows: Rows, batch_size: int, classes: Array | None) -> Scheme:
    check_fillable(batch_size)  # It cycles only later, after rows may have been read.
    return Shuffled(rows, batch_size)


def _balanced(rows: Rows, batch_size: int, classes: Array | None) -> Scheme:
    if classes is None:
        raise ValueError(
            "labeled_sampling='balanced' needs one class for each row, and these targets are "
            "not classes. Use 'cycle', or select with stratify= naming the classes."
        )
    return Balanced(rows, batch_size, classes=classes[rows])


SAMPLINGS: dict[str, Maker] = {"cycle": _cycle, "balanced": _balanced}


def sampling_for(side: str, given: object) -> Sampling:
    """Return what the option of the "labeled" or the "unlabeled" `side` asks for."""
    option, is_pool = f"{side}_sampling", side == "unlabeled"
    name = "cycle" if given is None else given if isinstance(given, str) else ""
    if is_pool and (name == "balanced" or (isinstance(given, Sampling) and given.needs_labels)):
        raise ValueError(
            f"{option}={given!r} draws by class, and the pool shows no labels. Pass it as "
            "labeled_sampling=. To even out guessed classes, use sampling.weighted(...)."
        )
    if isinstance(given, Sampling):
        return given
    if is_pool and given is None:
        return Usual()
    names = ["cycle"] if is_pool else list(SAMPLINGS)
    if name in names:
        return Cycle() if is_pool else _Listed(SAMPLINGS[name])
    if isinstance(given, type) and issubclass(given, Sampling):
        raise TypeError(f"{option}= got {given.__name__} itself. Call it: {given.__name__}(...).")
    if name in (kind.__name__ for kind in Sampling.__subclasses__() if kind.__name__.islower()):
        raise ValueError(f"{option}={name!r} is text. Pass streams.sampling.{name}(...), a call.")
    shown = repr(given) if np.isscalar(given) else f"<{type(given).__name__}>"
    raise ValueError(
        f"{option}={shown} is unknown. Pass {' or '.join(map(repr, names))}, or an order from "
        "streams.sampling, such as weighted(weights), by_length() or by_block()."
    )
