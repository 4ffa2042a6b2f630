"""MATLAB's v7.3 files, whose examples lie along the axis that they do in its earlier ones."""

from streams.formats.axes import RowAxis as RowAxis
from streams.formats.axes import orders as orders
