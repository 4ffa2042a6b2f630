"""netCDF-4 files, whose attributes may say that a variable's stored numbers stand for others."""

import h5py

from streams.formats.unapplied import packing_doubt


def doubt(dataset: h5py.Dataset, title: str) -> str | None:
    """Return a warning if netCDF's own readers would unpack or mask the values of `dataset`."""
    if not h5py.h5a.get_num_attrs(dataset.id) or dataset.dtype.kind not in "iuf":
        return None
    return packing_doubt(dataset.attrs, title)
