"""Reading a pickle of arrays and plain values without running anything that it names."""

import io
import pickle
import pickletools
from typing import Any

import numpy as np

from streams.spec import Array


def load_arrays(data: bytes, name: str) -> dict[str, Any]:
    """Unpickle a dict from Python 2 or 3 whose values are numbers, text, lists or numeric arrays.

    NumPy's own constructors are not called either: they allocate whatever shape a pickle declares.
    An array here is a view of bytes that the pickle really holds.
    """
    try:
        _check_sizes(data)
        loaded = _Unpickler(io.BytesIO(data), encoding="bytes").load()
        return {
            text(key): value.array if isinstance(value, _Array) else value
            for key, value in loaded.items()
        }
    except Exception as error:  # A damaged pickle can raise nearly anything.
        raise ValueError(
            f"{name} is not a pickle of plain arrays ({error}). Nothing in it was run. "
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


class _Dtype:
    def __init__(self, code: Any, *_: object) -> None:
        self.dtype = np.dtype(text(code))
        if self.dtype.kind not in "biuf":
            raise ValueError(f"it holds an array of dtype {self.dtype}")

    def __setstate__(self, state: tuple[Any, ...]) -> None:
        self.dtype = self.dtype.newbyteorder(">" if text(state[1]) == ">" else "<")


class _Array:
    array: Array

    def __init__(self, *_: object) -> None:
        pass

    def __setstate__(self, state: tuple[Any, ...]) -> None:
        shape, dtype, fortran, data = state[-4:]
        self.array = _from_buffer(data, dtype, shape, "F" if fortran else "C")


def _from_buffer(data: bytes, dtype: _Dtype, shape: tuple[int, ...], order: Any) -> Array:
    return np.frombuffer(data, dtype.dtype).reshape(shape, order=order)


_STAND_INS: dict[tuple[str, str], Any] = {
    ("numpy", "dtype"): _Dtype,
    ("numpy", "ndarray"): _Array,
    ("numpy.core.multiarray", "_reconstruct"): _Array,
    ("numpy.core.multiarray", "scalar"): lambda dtype, data: _from_buffer(data, dtype, (), "C")[()],
    ("numpy.core.numeric", "_frombuffer"): _from_buffer,
    # How Python 3 writes bytes in the protocols that Python 2 reads.
    ("_codecs", "encode"): lambda string, _: string.encode("latin1"),
}


class _Unpickler(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> Any:
        key = (module.replace("numpy._core", "numpy.core"), name)
        if key not in _STAND_INS:
            raise ValueError(f"it asks for {module}.{name}")
        # A new function each time: a pickle can set attributes of whatever it is given.
        return lambda *arguments: _STAND_INS[key](*arguments)
