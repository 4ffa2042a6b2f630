"""What this library's files record beyond Fuel's format, so that writing a dataset loses nothing.

A source may have the attribute `streams_spec`: JSON with those fields of its `Spec` that have no
other place, and with how its rows are stored. A file has version 2 if an earlier release would
misread it: if a source is hidden, has a kind, or is stored in one of these ways.

- `sparse`: a group with the arrays of a CSR matrix, as AnnData writes one.
- `encoded`: a table that locates each row's file in an array of bytes. See `packed`.
- `escaped`: text, in which a string that begins with U+FDD0 is JSON. That holds what HDF5's
  strings cannot: bytes, `None`, a NUL, or a row of several strings.
"""

import json
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import h5py
import numpy as np

from streams.formats.hdf5.files import WordedOSError
from streams.spec import Array, Spec, ragged, text

SPEC = "streams_spec"

_FIELDS = ("kind", "hidden", "categories", "rate")
_IN_VERSION_1 = {"categories", "rate", "shape", "axes"}
_MARK = "\ufdd0"


def facts_of(spec: Spec) -> dict[str, Any]:
    """The fields of `spec` that Fuel's format has no place for."""
    facts = {name: value for name in _FIELDS if (value := getattr(spec, name))}
    axes = zip(spec.shape, spec.axes or [""] * len(spec.shape), strict=False)
    # A reader takes the number of channels from the rows.
    has_sizes = any(size is not None and axis != "channel" for size, axis in axes)
    if spec.ragged and (has_sizes or spec.dtype.kind in "OSU"):
        facts |= {"shape": spec.shape, "axes": spec.axes}
    return facts


def record(nodes: Mapping[str, h5py.HLObject], facts: Mapping[str, Mapping[str, Any]]) -> int:
    """Write each source's `facts`, and return the version of the format that they need."""
    for source, own in facts.items():
        if own:
            nodes[source].attrs[SPEC] = json.dumps(own, default=int)
    return 1 if all(_IN_VERSION_1.issuperset(own) for own in facts.values()) else 2


def facts_in(node: h5py.HLObject | None) -> dict[str, Any]:
    """What `record` wrote of a source."""
    if node is None or SPEC not in node.attrs:
        return {}
    try:
        return dict(json.loads(text(node.attrs[SPEC])))
    except (ValueError, TypeError):
        raise WordedOSError(
            f"{node.file.filename} is damaged: the attribute {SPEC!r} of {node.name!r} is no "
            "JSON object. Build the file again."
        ) from None


def described(spec: Spec, facts: Mapping[str, Any]) -> Spec:
    """Return `spec` with the fields that `facts` have."""
    fields = (*_FIELDS, "shape", "axes")
    return replace(spec, **{name: facts[name] for name in fields if name in facts})


def escaped(value: Any) -> str:
    """Return a string that HDF5 can store for `value`: itself, if it is ordinary text."""
    if isinstance(value, str) and value[:1] != _MARK and "\0" not in value and _encodes(value):
        return value
    return _MARK + json.dumps(value, default=_tagged)


def is_escaped(stored: str) -> bool:
    """Whether `escaped` had to change a value."""
    return stored[:1] == _MARK


def unescaped(strings: Array) -> Array:
    """Return the values that `escaped` made `strings` of."""
    values = (
        json.loads(one[1:], object_hook=_untagged) if is_escaped(one) else one
        for one in strings.flat
    )
    return ragged(values).reshape(strings.shape)


def _encodes(value: str) -> bool:
    return value.isascii() or value.encode(errors="replace").decode() == value


def _tagged(value: Any) -> Any:
    if isinstance(value, bytes):
        return {_MARK: value.decode("latin-1")}
    if isinstance(value, np.ndarray):
        return {_MARK: value.ravel().tolist(), "shape": value.shape}
    if isinstance(value, np.generic):
        return value.item()
    raise ValueError(
        f"A {type(value).__name__} cannot be stored in a file. Convert it to text or numbers."
    )


def _untagged(found: dict[str, Any]) -> Any:
    if _MARK not in found:
        return found
    held = found[_MARK]
    return held.encode("latin-1") if isinstance(held, str) else ragged(held).reshape(found["shape"])
