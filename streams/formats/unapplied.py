"""The attributes by which netCDF and xarray say that stored numbers stand for others."""

from collections.abc import Mapping
from typing import Any

import numpy as np

# With these values an attribute changes nothing. xarray gives all floats the fill value NaN.
_NEUTRAL = {"scale_factor": 1, "add_offset": 0, "_FillValue": np.nan, "missing_value": np.nan}


def packing_doubt(attributes: Mapping[str, Any], title: str) -> str | None:
    """Return a warning if netCDF's own readers would unpack or mask the values of an array."""
    found = {name: np.ravel(attributes[name]) for name in _NEUTRAL if name in attributes}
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
