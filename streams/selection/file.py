"""The JSON file of a selection.

It holds the rows themselves, so that it outlives any change to how they are chosen. A short set
of rows is a list; a long one is a bitmap, deflated and in base64. A checksum covers every value,
but not the layout, so a file survives reformatting and other line ends.

`dataset.set_aside`, where it is present, has the other rows of the held-out groups, and
`dataset.row_names` the hashes of `row_names.py`.

Version 2 adds the part `test`, lists of groups and `label_by`. A selection that has none of these
is written as version 1, which earlier releases read.
"""

import base64
import hashlib
import json
import zlib
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from streams.files import PathLike, replacing
from streams.formats.text import LARGEST_FILE, read_bytes, read_text
from streams.labels.classes import Classes
from streams.labels.reading import Reading
from streams.labels.values import marked
from streams.selection.basis import Basis
from streams.selection.lists import distinct_rows
from streams.selection.overrides import Overrides
from streams.spec import Rows

FORMAT = "streams-selection"
VERSION = 2

_PARTS = {1: ("labeled", "pool", "valid"), 2: ("labeled", "pool", "valid", "test")}
_FIELDS = ("fingerprint", "settings", "dataset", "counts", "groups", *_PARTS[1], "targets")
_LONGEST_LIST = {"labeled": 5000, "pool": 100, "valid": 100, "test": 100}
_MOST_ROWS = 1 << 32


def write_selection(
    path: PathLike,
    fingerprint: str,
    rows: Sequence[Rows],
    basis: Basis,
    settings: Mapping[str, Any],
    groups: Mapping[str, int],
    overrides: Overrides | None,
    aside: Rows,
    names: Sequence[str],
) -> None:
    """Save the parts of a selection, with one field on each line."""
    is_newer = rows[3:] or "label_by" in settings or isinstance(settings.get("valid"), list)
    version = 2 if is_newer else 1
    parts = dict(zip(_PARTS[version], [*rows, np.zeros(0, np.int64)], strict=False))
    extra = (
        {"set_aside": _packed(aside, basis.length, _LONGEST_LIST["valid"])} if len(aside) else {}
    )
    extra |= {"row_names": names} if names else {}
    fields = {
        "fingerprint": fingerprint,
        "settings": settings,
        "dataset": {**_basis_fields(basis), **extra},
        "counts": {part: len(parts[part]) for part in parts},
        "groups": groups,
        **{part: _packed(parts[part], basis.length, _LONGEST_LIST[part]) for part in parts},
        "targets": overrides
        and {"rows": overrides.rows.tolist(), "values": overrides.targets(basis)},
    }
    document = {"format": FORMAT, "version": version, **fields, "checksum": _checksum(fields)}
    lines = ",\n".join(f' "{key}": {json.dumps(value)}' for key, value in document.items())
    if len(lines) >= LARGEST_FILE or basis.length > _MOST_ROWS:
        raise ValueError(
            f"This selection is too large to save: the limits are 1 GiB and {_MOST_ROWS:,} rows. "
            "Store new targets of that size in the dataset's own file."
        )
    with replacing(path) as temporary:
        temporary.write_bytes(f"{{\n{lines}\n}}\n".encode())


def read_selection(path: PathLike, make: Callable[..., Any]) -> Any:
    """Load the selection in `path`, built by `make`."""
    document = _document(path)
    names = _PARTS[int(document["version"])]
    try:
        if missing := [field for field in (*_FIELDS, *names, "checksum") if field not in document]:
            raise ValueError(f"it has no {missing[0]!r}")
        if _checksum({field: document[field] for field in _FIELDS + names}) != document["checksum"]:
            raise ValueError("its values don't match its checksum")
        basis = _basis(document["dataset"])
        overrides = None
        if (targets := document["targets"]) is not None:
            rows = distinct_rows(targets["rows"], basis.length, "targets")
            overrides = Overrides.checked(rows, targets["values"], basis)
        parts = [_unpacked(document[part], basis.length, part) for part in names]
        parts[3:] = filter(len, parts[3:])
        aside = _unpacked(document["dataset"].get("set_aside", []), basis.length, "set_aside")
        how = document["settings"], document["groups"], overrides
        hashes = tuple(document["dataset"].get("row_names", ()))
        selection = make(parts, basis, *how, aside=aside, names=hashes)
        if selection.fingerprint != document["fingerprint"]:
            raise ValueError("its rows don't match its fingerprint")
    except (ValueError, TypeError, KeyError, RecursionError, zlib.error) as error:
        raise _damaged(path, error) from None
    return selection


def is_saved_selection(path: PathLike) -> bool:
    """Whether the file at `path` is a selection, whole or not, rather than a list of rows."""
    return f'"{FORMAT}"' in read_bytes(path, "a list of rows").replace(b"\0", b"").decode("latin-1")


def _document(path: PathLike) -> dict[str, Any]:
    text = read_text(path, "a selection")
    other = (
        f"{path} is not a saved selection. Pass a file that Selection.save or `streams select` "
        "wrote; for a list of rows, use Selection.from_rows(dataset, path)."
    )
    try:
        document = json.loads(text, parse_float=_number)
    except (ValueError, RecursionError) as error:
        if FORMAT in text or not text.strip():
            raise _damaged(path, f"it is not whole JSON ({error})") from None
        raise ValueError(other) from None
    if not isinstance(document, dict) or document.get("format") != FORMAT:
        raise ValueError(other)
    version = document.get("version")
    if isinstance(version, bool) or not isinstance(version, int | float) or not version >= 1:
        raise _damaged(path, f"its version is {version!r}")
    if version > VERSION:
        raise ValueError(
            f"{path} is a selection of version {version}, and this release reads up to version "
            f"{VERSION}. Upgrade streams."
        )
    return document


def _number(text: str) -> float:
    """Other JSON tools may write the row 3 as 3.0."""
    value = float(text)
    return int(value) if value.is_integer() and abs(value) < 2**53 else value


def _damaged(path: PathLike, cause: object) -> ValueError:
    return ValueError(
        f"The selection {path} is damaged or was edited: {str(cause).rstrip('.')}. Get a fresh "
        "copy, or select again. To change the rows, use Selection.from_rows or with_labels."
    )


def _checksum(fields: dict[str, Any]) -> str:
    # Other JSON tools write 1.0 as 1, so every number counts as a float, and -0.0 as 0.
    alike = json.loads(json.dumps(fields), parse_int=float, parse_float=lambda n: float(n) + 0.0)
    return hashlib.sha256(json.dumps(alike, sort_keys=True).encode()).hexdigest()[:16]


def _basis_fields(basis: Basis) -> dict[str, Any]:
    classes, reading = basis.classes, basis.reading
    named = classes.names != tuple(map(str, classes.values))
    return {
        "rows": basis.length,
        "labels": basis.fingerprint,
        "shape": basis.shape,
        "column": reading.column,
        "no_label": reading.markers,
        "classes": classes.values if reading.as_classes else None,
        "names": classes.names if named else None,
    }


def _basis(fields: dict[str, Any]) -> Basis:
    length, markers, values = fields["rows"], fields["no_label"], fields["classes"]
    if not isinstance(length, int) or not 0 < length <= _MOST_ROWS:
        raise ValueError(f"its dataset has {length!r} rows, and the limit is {_MOST_ROWS:,}")
    markers = None if markers is None else tuple(markers)
    reading = Reading(markers, fields["column"], as_classes=values is not None)
    classes = Classes(tuple(values or ()), tuple(fields["names"] or map(str, values or ())))
    return Basis(length, fields["labels"], reading, classes, tuple(fields["shape"]))


def _packed(rows: Rows, length: int, longest_list: int) -> object:
    if len(rows) <= longest_list:
        return rows.tolist()
    bitmap = np.packbits(marked(rows, length)).tobytes()
    return {"bitmap": base64.b64encode(zlib.compress(bitmap)).decode()}


def _unpacked(stored: Any, length: int, part: str) -> Rows:
    if isinstance(stored, list):
        return np.sort(distinct_rows(stored, length, part))
    bitmap = zlib.decompressobj().decompress(base64.b64decode(stored["bitmap"]), -(-length // 8))
    marks = np.unpackbits(np.frombuffer(bitmap, np.uint8))[:length].view(bool)
    return np.flatnonzero(marks).astype(np.int64, copy=False)
