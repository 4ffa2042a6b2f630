"""How the members of a shard are read, by their extension: as files, numbers or fields of JSON."""

import gzip
import io
import json
import zipfile
import zlib
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from streams.errors import listed
from streams.formats.encoded import ARRAY, IMAGE, MONO, Codec, codec_of, in_mode
from streams.spec import Spec, known

_NUMBERS = ("cls", "cls2", "class", "count", "index", "inx", "id")
_JSON = ("json", "jsn")
_PICKLES = ("pth", "pt", "pyd", "pkl", "pickle")
_USUAL = ("jpg", "png", "wav", "flac", "npy", "npz", "txt", "json", "cls")
_OTHER_SOUNDS = ("mp3", "ogg", "opus", "m4a")


@dataclass(frozen=True)
class Member:
    """What a source takes of each row: the member with `extension`, or a `field` within it.

    `mode` says how an image or a sound is decoded.
    """

    extension: str
    field: str = ""
    mode: str | None = None

    @classmethod
    def at(cls, path: str) -> "Member":
        """Read a path such as `json/label`."""
        extension, _, field = path.partition("/")
        return cls(extension.lower().lstrip("."), field)

    def __str__(self) -> str:
        return f"{self.extension}/{self.field}" if self.field else self.extension

    @property
    def suffix(self) -> str:
        """The end of the extension that says how it is encoded: `npy`, of `left.npy.gz`."""
        return self.extension.removesuffix(".gz").rpartition(".")[2]

    @property
    def is_number(self) -> bool:
        return self.suffix in _NUMBERS and not self.field

    @property
    def is_value(self) -> bool:
        """Whether it is written as text, so that only all rows together show its dtype."""
        return self.is_number or self.suffix in _JSON

    @property
    def is_sound(self) -> bool:
        codec = codec_of(self.suffix)
        return codec.what == MONO.what if codec else self.suffix in _OTHER_SOUNDS

    @property
    def is_image(self) -> bool:
        return codec_of(self.suffix) is IMAGE

    @property
    def role(self) -> str | None:
        """If it may be the features, what it shares with others that can stand in for it."""
        if self.is_sound or self.is_image:
            return ("sound" if self.is_sound else "image").join(
                self.extension.rsplit(self.suffix, 1)
            )
        return self.extension if self.suffix == "npy" else None

    def codec(self, title: object, like: Spec | None = None) -> Codec:
        """Return what reads it, or refuse. A value becomes a row `like` this."""
        codec = codec_of(self.suffix)
        if self.is_value:
            return Codec(
                "a label" if self.is_number else "JSON",
                lambda file: spec_of(self.value(file.read())),
                lambda data: (as_row(self.value(data), like), None),
            )
        if self.suffix == "npz" and self.field:
            codec = _within(ARRAY, partial(_npz_array, self.field))
        elif codec is None or self.field:
            raise ValueError(f"The {self.extension!r} members of {title} {self._hindrance()}")
        elif self.is_sound or self.is_image:
            codec = in_mode(codec, self.mode, title) or codec
        if spec := codec.spec:  # So opening reads no image, and a damaged one stops only its row.
            codec = replace(codec, header=lambda file: spec)
        return _within(codec, _gunzipped) if self.extension.endswith(".gz") else codec

    def document(self, data: bytes) -> Any:
        """All that a label or a JSON member says."""
        data = _gunzipped(data) if self.extension.endswith(".gz") else data
        return _label(str(data, "utf-8-sig").strip()) if self.is_number else json.loads(data)

    def value(self, data: bytes) -> Any:
        """A number, text or a list of numbers; `None` for none. All else becomes JSON's text."""
        value = self.document(data)
        for name in self.field.split("/") if self.field else ():
            if isinstance(value, list) and name.isdecimal():
                value = value[int(name)] if int(name) < len(value) else None
            else:
                value = value.get(name) if isinstance(value, dict) else None
        if value is None or isinstance(value, str) or _are_numbers(value):
            return value
        return json.dumps(value, ensure_ascii=False)

    def _hindrance(self) -> str:
        if self.suffix in _PICKLES:
            return "are pickles, which are not safe to load. Write them as 'npy' or 'json'."
        if self.suffix == "npz":
            return f"hold several arrays. Name one, as in '{self.extension}/features'."
        if codec_of(self.suffix):
            return f"have no fields. Leave out '/{self.field}'."
        return f"cannot be read. Write them as one of {listed(_USUAL)}."


def spec_of(value: Any) -> Spec:
    """Describe what `Member.value` gave. An empty list has no say in the dtype."""
    array = np.asarray(value, object if isinstance(value, str) else bool if value == [] else None)
    return Spec(array.shape, array.dtype)


def as_row(value: Any, like: Spec | None) -> Any:
    """Return what `Member.value` gave in the dtype of `like`, and an empty list in its shape."""
    if like is None or like.dtype.hasobject:
        return str(value)
    return (
        np.array(value, like.dtype)
        if value != []
        else np.empty((0, *known(like.shape[1:])), like.dtype)
    )


def _label(word: str) -> Any:
    """WebDataset writes `str(label)`, whatever the label is."""
    with suppress(ValueError):
        return int(word)
    if word.lower() in ("", "none", "nan"):
        return None
    with suppress(ValueError):
        return json.loads({"True": "true", "False": "false"}.get(word, word))
    return word


def _are_numbers(value: Any) -> bool:
    with suppress(ValueError):  # Lists of uneven lengths.
        return np.asarray(value).dtype.kind in "bif"
    return False


def _within(codec: Codec, unpack: Callable[[bytes], bytes]) -> Codec:
    """Return `codec` for the files that `unpack` takes out of others."""
    return replace(
        codec,
        header=lambda file: codec.header(io.BytesIO(unpack(file.read()))),
        decode=lambda data: codec.decode(unpack(data)),
        packed="",
    )


def _gunzipped(data: bytes) -> bytes:
    try:
        return gzip.decompress(data)
    except (gzip.BadGzipFile, zlib.error) as error:
        raise ValueError(error) from None


def _npz_array(name: str, data: bytes) -> bytes:
    try:
        with zipfile.ZipFile(io.BytesIO(data)) as archive:
            names = [own.removesuffix(".npy") for own in archive.namelist()]
            if name not in names:
                raise ValueError(f"it has no {name!r}, but {listed(names, 8)}")
            return archive.read(archive.namelist()[names.index(name)])
    except (zipfile.BadZipFile, zlib.error) as error:
        raise ValueError(error) from None
