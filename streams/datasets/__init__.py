"""Datasets: numbered rows of named sources, read in any order. Nothing here knows a file format."""

# ruff: noqa: F401
from streams.datasets.arrays import ArrayColumn, ArrayDataset, gathering
from streams.datasets.base import Dataset, Reader, checked_rows, inputs_of
from streams.datasets.column import Column, Extents, Take
from streams.datasets.columnar import ColumnDataset
from streams.datasets.concatenated import Concatenated
from streams.datasets.wrappers import Joined, Subset, Wrapper
