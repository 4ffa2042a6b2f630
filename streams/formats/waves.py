"""One WAV or FLAC file's bytes as (channels, samples) of float32, as soundfile reads them."""

import io
import re
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, BinaryIO

import numpy as np

from streams.errors import require
from streams.spec import Array, Spec

SOUND_AXES = ("channel", "time")

# libsndfile reads what is left of a cut-off WAV file, and says so only in its log.
_SHORTFALL = re.compile(r"^data : (\d+) \(should be (\d+)\)", re.MULTILINE)
_UNKNOWN_SIZE = 0x7FFF0000  # A program that writes to a pipe declares more than this.


def sound_spec(file: BinaryIO) -> Spec:
    """Describe a sound from its header."""
    with _opened(file) as sound:
        shape = (sound.channels, sound.frames)
        return Spec(shape, np.float32, SOUND_AXES, kind="signal", rate=sound.samplerate)


def decode_sound(data: bytes) -> tuple[Array, int]:
    """Return the samples and their rate."""
    with _opened(io.BytesIO(data)) as sound:
        samples = sound.read(dtype="float32", always_2d=True)
        if len(samples) != sound.frames:
            raise ValueError(f"it is cut off after {len(samples):,} of {sound.frames:,} samples")
        return np.ascontiguousarray(samples.T), sound.samplerate


@contextmanager
def _opened(file: BinaryIO) -> Iterator[Any]:
    soundfile = require("soundfile", "Reading sounds")
    try:
        with soundfile.SoundFile(file) as sound:
            sizes = _SHORTFALL.search(sound.extra_info)
            if sizes and int(sizes[2]) < int(sizes[1]) < _UNKNOWN_SIZE:
                raise ValueError(
                    f"it is cut off after {int(sizes[2]):,} of {int(sizes[1]):,} bytes"
                )
            if not sound.frames:
                raise ValueError("it has no samples")
            yield sound
    except soundfile.LibsndfileError as error:
        raise ValueError(error.error_string.removeprefix("Error : ").rstrip(".")) from None
