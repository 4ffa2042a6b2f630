"""Reading a pickle of arrays and plain values that may call nothing but NumPy's constructors."""

import io
import pickle
import pickletools
from typing import Any

import numpy as np

_ALLOWED = (
    "numpy.dtype",
    "numpy.ndarray",
    "numpy.core.multiarray._reconstruct",
    "numpy.core.multiarray.scalar",
    "numpy.core.numeric._frombuffer",
    "_codecs.encode",  # How Python 3 writes bytes in the protocols that Python 2 reads.
)
_CORE = ".core" if np.__version__.startswith("1.") else "._core"


def load_arrays(data: bytes, name: str) -> dict[str, Any]:
    """Unpickle a dict from Python 2 or 3 of numbers, text, lists and numeric arrays."""
    try:
        _check_sizes(data)
        loaded = _Unpickler(io.BytesIO(data), encoding="bytes").load()
        if any(isinstance(v, np.ndarray) and v.dtype.kind not in "biuf" for v in loaded.values()):
            raise ValueError("it holds an array of other values than numbers")
        return {text(key): value for key, value in loaded.items()}
    except Exception as error:  # A damaged pickle can raise nearly anything.
        raise ValueError(
            f"{name} is not a pickle of plain arrays ({error}). "
            "Get the file again, or use the binary archive."
        ) from None


def text(value: Any) -> str:
    """Return a string of Python 2 or 3 as text."""
    return value.decode("latin1") if isinstance(value, bytes) else str(value)


def _check_sizes(data: bytes) -> None:
    """Refuse a string longer than the data, or a slot far past the end of the unpickler's table."""
    for count, (opcode, argument, _) in enumerate(pickletools.genops(data)):
        if opcode.name.endswith("PUT") and argument is not None and argument > count + 1:
            raise ValueError(f"it asks for a table of {argument:,} entries")


class _Unpickler(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> Any:
        if f"{module.replace('._core', '.core')}.{name}" not in _ALLOWED:
            raise ValueError(f"it asks for {module}.{name}")
        return super().find_class(module.replace("._core", ".core").replace(".core", _CORE), name)
