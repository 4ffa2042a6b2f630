"""The cells of one line of delimited text."""

import csv


def cells_of(line: str, delimiter: str) -> list[str]:
    """Cut `line` at each `delimiter` outside double quotes."""
    try:
        return next(csv.reader([line], delimiter=delimiter, skipinitialspace=True))
    except csv.Error:  # A line break or an enormous cell: no line of a table.
        return [line]
