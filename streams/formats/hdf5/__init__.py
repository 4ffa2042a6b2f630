"""HDF5 files as datasets.

Opening a file takes three steps. `layout` says where each split keeps each source, from Fuel's
table, AnnData's structure or the arrays' names. `columns` turns each such place into a column, and
`readers.choice` picks what reads its bytes. Rows are read only when they are asked for.
"""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from streams.formats.hdf5.store import open_hdf5, split_names

__all__ = ["open_hdf5", "split_names"]


def __getattr__(name: str) -> Any:
    # The readers would be a large part of the time that `import streams` takes.
    if name in __all__:
        return getattr(importlib.import_module("streams.formats.hdf5.store"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
