"""Datasets: numbered rows of named sources, read in any order."""

from streams.datasets.arrays import ArrayColumn, ArrayDataset, gathering
from streams.datasets.base import Dataset, Reader, checked_rows
from streams.datasets.columns import Column, ColumnDataset, Take
from streams.datasets.wrappers import Concatenated, Joined, Resident, Subset

__all__ = [
    "ArrayColumn",
    "ArrayDataset",
    "Column",
    "ColumnDataset",
    "Concatenated",
    "Dataset",
    "Joined",
    "Reader",
    "Resident",
    "Subset",
    "Take",
    "checked_rows",
    "gathering",
]
