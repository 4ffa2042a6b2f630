"""Dates where datasets meet. Among features they are plain numbers, so only a table can tell."""

from collections.abc import Mapping

from streams.datasets.base import Dataset
from streams.datasets.matching import matched
from streams.datasets.tables import has_values
from streams.errors import warn


def warn_of_dates(source: str, datasets: Mapping[str, Dataset]) -> None:
    """Warn of columns that hold dates in one of `datasets`, by title, and numbers in another."""
    kinds = {title: _kinds(dataset, source) for title, dataset in datasets.items()}
    dated = {
        column: title for title, own in kinds.items() for column in own if own[column] == "date"
    }
    for title, own in kinds.items() if dated else ():
        numbers = {c: name for c, name in matched(dated, own).items() if own[name] == "number"}
        dataset = datasets[title]
        shown = {c: name for c, name in numbers.items() if name in dataset.spec[source].columns}
        if odd := [c for c, name in shown.items() if has_values(dataset, source, name)]:
            warn(
                f"The column {odd[0]!r} holds dates in {dated[odd[0]]}, which become days from "
                f"1970, but numbers in {title}, which stay as they are. Store dates in both, as "
                "2024-12-31; pandas' to_json needs date_format='iso'."
            )
            return


def _kinds(dataset: Dataset, source: str) -> Mapping[str, str]:
    columns = dataset.stored_column(source).innermost()
    return next((column.kinds for column in columns if column.kinds), {})
