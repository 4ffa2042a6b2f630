"""The front door with a label book: its selection, and training before the first label."""

from collections.abc import Mapping
from typing import Any, NoReturn

import numpy as np

from streams.datasets import Dataset
from streams.experiment.arguments import is_data, selection_for
from streams.labels.view import view_in
from streams.loader import Loader
from streams.selection import Selection, select
from streams.selection.booked import booked_of
from streams.spec import Rows
from streams.stream.side import every_row


def has_book(labeled: object, selection: Any) -> bool:
    """Whether the front door's labels come from a book."""
    return view_in(labeled) is not None or booked_of(selection) is not None


def with_book(
    training: Dataset, others: Mapping[str, Dataset], selection: Any, seed: int, **options: Any
) -> tuple[Selection, Dataset, dict[str, Dataset]]:
    """Select by the book, and return the training data and the `others` as it labels them."""
    labeled, pool = options.pop("labeled"), others.get("unlabeled")
    if selection is None:
        options = {name: None if is_data(given) else given for name, given in options.items()}
        options["seed"] = seed
    else:
        earlier = booked_of(selection_for(training, selection, seed, labeled=labeled, **options))
        assert earlier is not None
        labeled, options = earlier.view, dict(earlier.options)
        training = earlier.own_rows(training)
    if pool is not None:
        options["unlabeled"] = pool
    chosen = select(training, labeled=labeled, **options)
    booked = booked_of(chosen)
    assert booked is not None
    pools = {} if booked.pool is None else {"unlabeled": booked.pool}
    return chosen, booked.dataset, {**others, **pools}


def rows_of_other(side: str, dataset: Dataset, selection: Selection) -> Rows:
    """The rows of a side that has a `dataset` of its own: all that a book doesn't hold out."""
    booked = booked_of(selection)
    if side != "unlabeled":
        return np.arange(len(dataset))
    return booked.pool_rows if booked else every_row(dataset)


class NoLabelsYet(Loader):
    """Stands for a training loader while no row is labeled. It has a length, but no batch."""

    def _refuse(self, *arguments: Any, **options: Any) -> NoReturn:
        raise ValueError(
            "There is nothing to train on yet: the label book has no label for a training row. "
            'Choose rows with data.in_order("unlabeled"), ask for their labels with book.ask, add '
            "the answers, and call semi_supervised again. With valid=, some labels are held out."
        )

    drive = forever = batch_at = _refuse
