"""netCDF-4 files, whose attributes may say that a variable's stored numbers stand for others."""

import h5py
import numpy as np

# With these values an attribute changes nothing. xarray gives all floats the fill value NaN.
_NEUTRAL = {"scale_factor": 1, "add_offset": 0, "_FillValue": np.nan, "missing_value": np.nan}


def doubt(dataset: h5py.Dataset, title: str) -> str | None:
    """Return a warning if netCDF's own readers would unpack or mask the values of `dataset`."""
    if not h5py.h5a.get_num_attrs(dataset.id) or dataset.dtype.kind not in "iuf":
        return None
    found = {name: np.ravel(dataset.attrs[name]) for name in _NEUTRAL if name in dataset.attrs}
    active = [
        f"{name}={values[0]!s}"
        for name, values in found.items()
        if values.size and values.dtype.kind in "iuf"
        if not np.array_equal(values, [_NEUTRAL[name]], equal_nan=True)
    ]
    if not active:
        return None
    return (
        f"The {title} has {' and '.join(active)}, which streams doesn't apply: it gives the stored "
        "numbers, where netCDF's readers would unpack them or mark them as missing. Do that in a "
        "transform, or pass the arrays that netCDF4 or xarray reads."
    )
