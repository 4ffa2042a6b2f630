"""One WAV or FLAC file's bytes as (channels, samples) of float32, as soundfile reads them.

A WAV file's header is read here first, since libsndfile silently gives what is left of a cut-off
one. If its samples have 16 bits, they are scaled here too, in a tenth of the time of opening it.
"""

import io
import re
import struct
from collections.abc import Iterator
from contextlib import contextmanager
from functools import lru_cache
from typing import Any, BinaryIO

import numpy as np

from streams.errors import require
from streams.spec import Array, Spec

_CHUNK = struct.Struct("<4sI")
_CODING = struct.Struct("<HHI4xHH")
_SCALE = np.float32(2**-15)
_UNKNOWN_SIZE = 0x7FFF0000  # A program that writes to a pipe declares more than this.
_MOST_SAMPLES = 1 << 36  # FLAC can declare no more.


def sound_spec(file: BinaryIO) -> Spec:
    """Describe a sound from its header."""
    if plain := _plain(file):
        return _spec(*plain)
    with _opened(file) as sound:
        return _spec(sound.channels, sound.frames, sound.samplerate)


def decode_sound(data: bytes) -> tuple[Array, int]:
    """Return the samples and their rate."""
    if plain := _plain(file := io.BytesIO(data)):
        channels, length, rate = plain
        samples = np.ndarray((length, channels), "<i2", data, file.tell()).T.astype("f4", "C")
        samples *= _SCALE
        return samples, rate
    with _opened(file) as sound:
        samples = sound.read(dtype="float32", always_2d=True)
        _refuse_shortfall(len(samples), sound.frames, "samples")
        return np.ascontiguousarray(samples.T), sound.samplerate


def sound_part(block: tuple[slice, ...], file: BinaryIO, mono: bool = False) -> Array:
    """Decode only a `block` of the channels and the samples, or of their `mono` mean."""
    channels, time = block
    with _opened(file) as sound:
        sound.seek(time.start)
        samples = sound.read(time.stop - time.start, "float32", always_2d=True).T
    _refuse_shortfall(time.start + samples.shape[1], time.stop, "samples")
    return (samples.mean(0, keepdims=True) if mono else samples)[channels]


def mono_spec(file: BinaryIO) -> Spec:
    """Describe the mean of a sound's channels."""
    spec: Any = sound_spec(file)
    return _spec(1, spec.shape[1], spec.rate)


def decode_mono(data: bytes) -> tuple[Array, int]:
    """Return the mean of the channels, and the rate."""
    samples, rate = decode_sound(data)
    return samples.mean(0, keepdims=True) if len(samples) > 1 else samples, rate


@lru_cache(256)
def _spec(channels: int, length: int, rate: int) -> Spec:
    return Spec((channels, length), np.float32, ("channel", "time"), kind="signal", rate=rate)


def _plain(file: BinaryIO) -> tuple[int, int, int] | None:
    """The channels, length and rate of a WAV file of 16 bits, which is left at its samples."""
    if file.read(12)[8:] != b"WAVE":
        return None
    starts: dict[bytes, bytes] = {}
    while len(chunk := file.read(_CHUNK.size)) == _CHUNK.size:
        name, size = _CHUNK.unpack(chunk)
        if name == b"data":
            break
        starts[name] = file.read(min(size, _CODING.size))
        file.seek(size + size % 2 - len(starts[name]), io.SEEK_CUR)
    else:
        return None
    start, held = file.tell(), -file.tell() + file.seek(0, io.SEEK_END)
    if b"ds64" in starts:  # RF64, for files over 4 GiB.
        size = int.from_bytes(starts[b"ds64"][8:], "little")
    elif size > max(held, _UNKNOWN_SIZE):
        return None
    _refuse_shortfall(held, size, "bytes")
    coding, channels, rate, frame, bits = _CODING.unpack(starts.get(b"fmt ", b"").ljust(16))
    file.seek(start)
    is_plain = (coding, bits, frame) == (1, 16, 2 * channels) and rate and 0 < frame <= size
    return (channels, size // frame, rate) if is_plain else None


@contextmanager
def _opened(file: BinaryIO) -> Iterator[Any]:
    soundfile = require("soundfile", "Reading this sound")
    file.seek(0)
    # TIMIT's files are called WAV, but are in NIST's format.
    declared = re.match(rb"NIST_1A\n.*?sample_count -i (\d+)", file.read(1024), re.DOTALL)
    file.seek(0)
    try:
        with soundfile.SoundFile(file, "r") as sound:
            _refuse_shortfall(sound.frames, int(declared[1]) if declared else 0, "samples")
            if not sound.frames:
                raise ValueError("it has no samples")
            if sound.frames >= _MOST_SAMPLES:
                raise ValueError("its header gives no length, as after writing to a pipe")
            yield sound
    except soundfile.LibsndfileError as error:
        raise ValueError(error.error_string.removeprefix("Error : ").rstrip(".")) from None


def _refuse_shortfall(held: int, declared: int, unit: str) -> None:
    if held < declared:
        raise ValueError(f"it is cut off after {held:,} of {declared:,} {unit}")
