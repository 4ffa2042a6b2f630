"""One pass over flat uint8 images, compiled: resample, pick pixels, and turn them into floats.

A row goes through all of that while it is in the processor's cache. The loops release the GIL and
start no threads. There is one signature, so numba compiles them once and keeps the result on disk.
It notices changes to this file alone, which is why the vector operations stand here too.

An image is `planes` of `height` lines, and a line holds `depth` bytes for each pixel. So channels
that come first are planes, and channels that come last are depth. Nothing checks an index: that
the arguments fit each other is up to `passes.Pass`, the one caller.
"""

from typing import Any

import numba
import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, register_jitable

from streams.spec import Array

START, LENGTH, SIZE, MIRRORED = range(4)  # As in `frames.framed`.
FILL, EDGE, REFLECT = range(3)  # As in `frames.BORDERS`.
BITS = 22  # Of a weight, as in `resampling`.
TILE, BAND = 16, 32  # The bytes that are transposed or picked at once, and that are blended.

_inner = register_jitable(error_model="numpy")
_BYTE, _WORD = ir.IntType(8), ir.IntType(32)


# numba vectorises none of the next three by itself. LLVM lowers them for any processor.


@intrinsic
def _transpose_tile(
    _: Any, source: Any, at: Any, step: Any, target: Any, to: Any, pitch: Any
) -> Any:
    """Write 16 lines of 16 bytes, which lie `step` apart, as columns of lines `pitch` apart."""

    def code(context: Any, build: Any, signature: Any, given: Any) -> None:
        source, at, step, target, to, pitch = _unwrapped(context, build, signature, given)
        lines = [
            _load(build, source, build.add(at, build.mul(step, step.type(n))), TILE)
            for n in range(TILE)
        ]
        # Interleaving the two halves four times swaps the four bits of line and column.
        halves = [_words([(n >> 1) + h + TILE * (n & 1) for n in range(TILE)]) for h in (0, 8)]
        for _ in range(4):
            pairs = zip(lines[:8], lines[8:], strict=True)
            lines = [build.shuffle_vector(*pair, half) for pair in pairs for half in halves]
        for n, line in enumerate(lines):
            _store(build, line, target, build.add(to, build.mul(pitch, pitch.type(n))))

    return types.void(source, at, step, target, to, pitch), code


@intrinsic
def _blend(
    _: Any, source: Any, at: Any, taps: Any, first: Any, count: Any, target: Any, to: Any
) -> Any:
    """Write the rounded sum of `count` runs of 32 bytes. Each tap is an offset and a weight."""

    def code(context: Any, build: Any, signature: Any, given: Any) -> None:
        source, at, taps, first, count, target, to = _unwrapped(context, build, signature, given)
        wide, two = ir.VectorType(_WORD, BAND), count.type(2)
        total = cgutils.alloca_once_value(build, _words([1 << BITS - 1] * BAND))
        with cgutils.for_range(build, count) as loop:
            tap = build.gep(taps, [build.mul(build.add(first, loop.index), two)])
            offset, weight = (build.load(build.gep(tap, [_WORD(n)])) for n in range(2))
            run = build.zext(_load(build, source, build.add(at, offset), BAND), wide)
            weighted = build.mul(run, _spread(build, build.trunc(weight, _WORD), BAND))
            build.store(build.add(build.load(total), weighted), total)
        levels, white = build.lshr(build.load(total), _words([BITS] * BAND)), _words([255] * BAND)
        levels = build.select(build.icmp_signed("<", levels, white), levels, white)
        _store(build, build.trunc(levels, ir.VectorType(_BYTE, BAND)), target, to)

    return types.void(source, at, taps, first, count, target, to), code


@intrinsic
def _pick(
    _: Any, source: Any, at: Any, picks: Any, first: Any, fill: Any, target: Any, to: Any
) -> Any:
    """Write 16 bytes, each the one of 16 that its pick names, or `fill` for a negative pick."""

    def code(context: Any, build: Any, signature: Any, given: Any) -> None:
        source, at, picks, first, fill, target, to = _unwrapped(context, build, signature, given)
        window, picks = _load(build, source, at, TILE), _load(build, picks, first, TILE)
        places, result = build.and_(picks, picks.type([TILE - 1] * TILE)), window
        for n in map(_WORD, range(TILE)):
            picked = build.extract_element(window, build.extract_element(places, n))
            result = build.insert_element(result, picked, n)
        filled = build.icmp_signed("<", picks, picks.type(None))
        fills = _spread(build, build.trunc(fill, _BYTE), TILE)
        _store(build, build.select(filled, fills, result), target, to)

    return types.void(source, at, picks, first, fill, target, to), code


def _unwrapped(context: Any, build: Any, signature: Any, given: Any) -> list[Any]:
    """The arguments, with a pointer in place of each array."""
    return [
        context.make_array(kind)(context, build, value).data
        if isinstance(kind, types.Array)
        else value
        for kind, value in zip(signature.args, given, strict=True)
    ]


def _load(build: Any, pointer: Any, at: Any, count: int) -> Any:
    kind = ir.VectorType(_BYTE, count)
    return build.load(build.bitcast(build.gep(pointer, [at]), kind.as_pointer()), align=1)


def _store(build: Any, vector: Any, pointer: Any, at: Any) -> None:
    build.store(vector, build.bitcast(build.gep(pointer, [at]), vector.type.as_pointer()), align=1)


def _words(numbers: list[int]) -> Any:
    return ir.VectorType(_WORD, len(numbers))(numbers)


def _spread(build: Any, number: Any, count: int) -> Any:
    first = build.insert_element(ir.VectorType(number.type, count)(None), number, _WORD(0))
    return build.shuffle_vector(first, first, _words([0] * count))


@_inner
def _trace(
    places: Array, frames: Array, borders: Array, first: int, stop: int, axis: int, size: int
) -> None:
    """Take `places` back through some frames, to the image of `size` before them, or -1 if fill."""
    for n in range(stop - 1, first - 1, -1):
        start, length = frames[n, axis, START], frames[n, axis, LENGTH]
        new, mirrored = frames[n, axis, SIZE], frames[n, axis, MIRRORED]
        old = size if n == first else frames[n - 1, axis, SIZE]
        if start == 0 and length == new == old and not mirrored:
            continue
        for i in range(len(places)):
            place = places[i]
            if place < 0:
                continue
            if mirrored:
                place = new - 1 - place
            if length != new:
                place = (2 * place + 1) * length // (2 * new)
            place += start
            if place < 0 or place >= old:
                if borders[n] == FILL:
                    place = -1
                elif borders[n] == EDGE or old == 1:
                    place = 0 if place < 0 else old - 1
                else:
                    place %= 2 * old - 2
                    place = place if place < old else 2 * old - 2 - place
            places[i] = place


@_inner
def _count(places: Array, start: int) -> None:
    for i in range(len(places)):
        places[i] = start + i


@_inner
def _rebase(places: Array) -> tuple[int, int]:
    """Count `places` from the lowest. Return that, and how many pixels they span."""
    low, high = 1 << 62, 0
    for place in places:
        if place >= 0:
            low, high = min(low, place), max(high, place)
    low = min(low, high)
    for i in range(len(places)):
        places[i] -= low if places[i] >= 0 else 0
    return low, high + 1 - low


@_inner
def _taps(
    places: Array, frames: Array, borders: Array, blended: int, axis: int, size: int, pitch: int
) -> tuple[Array, int, int]:
    """Find the taps of the pixels that `places` span, as `resampling._level_taps` does.

    Return them, and the first and the number of the stored pixels that they read. Offsets count
    from that first one, at `pitch` bytes each. `places` then count from the first that is made.
    """
    first, made = _rebase(places)
    length, new = frames[blended, axis, LENGTH], frames[blended, axis, SIZE]
    scale = length / new
    reach = max(scale, 1.0)
    slope = 1 / reach
    low = max(int((first + 0.5) * scale - reach + 0.5), 0)
    stored = np.empty(min(int((first + made - 0.5) * scale + reach + 0.5), length) - low, np.int64)
    _count(stored, low + frames[blended, axis, START])
    _trace(stored, frames, borders, 0, blended, axis, size)
    begin, read = _rebase(stored)
    count = 1
    for n in range(first, first + made):
        centre = (n + 0.5) * scale
        start, stop = max(int(centre - reach + 0.5), 0), min(int(centre + reach + 0.5), length)
        count = max(count, stop - start)
    taps = np.empty((made, count, 2), np.int64)
    for n in range(made):
        centre = (first + n + 0.5) * scale
        start, stop = max(int(centre - reach + 0.5), 0), min(int(centre + reach + 0.5), length)
        total = 0.0
        for place in range(start, stop):
            total += max(1 - abs((place - centre + 0.5) * slope), 0.0)
        for tap in range(count):
            place = start + tap
            weight = max(1 - abs((place - centre + 0.5) * slope), 0.0) if place < stop else 0.0
            taps[n, tap, 0] = stored[min(place, stop - 1) - low] * pitch
            taps[n, tap, 1] = int(weight / total * (1 << BITS) + 0.5)
    return taps, begin, read


@_inner
def _transpose(
    source: Array, at: int, step: int, lines: int, length: int, target: Array, to: int, pitch: int
) -> None:
    if lines < TILE or length < TILE:
        for line in range(lines):
            for n in range(length):
                target[to + n * pitch + line] = source[at + line * step + n]
        return
    for across in range(0, length, TILE):
        n = min(across, length - TILE)  # The last tile overlaps the one before.
        for down in range(0, lines, TILE):
            line = min(down, lines - TILE)
            _transpose_tile(
                source, at + line * step + n, step, target, to + n * pitch + line, pitch
            )


@_inner
def _resample(source: Array, at: int, shape: Any, down: Any, across: Any, last: bool) -> Array:
    """Blend along lines and then across them, rounding each time, as `resampling` does.

    Each line of the result holds all channels, in turn or `last`. To blend along lines as quickly
    as across them, a band of 32 lines is turned on its side, and back again.
    """
    planes, height, width, depth = shape
    (y_taps, top, lines), (x_taps, left, columns) = down, across
    channels, wide, step = planes * depth, len(x_taps), width * depth
    length = channels * wide
    turned = np.empty(columns * depth * BAND, np.uint8)
    band = np.empty(length * BAND, np.uint8)
    narrow = np.empty(lines * length + BAND, np.uint8)
    result = np.empty(len(y_taps) * length + BAND, np.uint8)
    count, held = x_taps.shape[1], min(lines, BAND)
    for start in range(0, lines, BAND):
        rest = max(min(lines - start, BAND), min(held, TILE))
        line = min(start, lines - rest)
        for plane in range(planes):
            corner = at + (plane * height + top + line) * step + left * depth
            _transpose(source, corner, step, rest, columns * depth, turned, 0, BAND)
            for byte in range(depth):
                channel = plane + byte
                to, pitch = (channel, channels) if last else (channel * wide, 1)
                for x in range(wide):
                    _blend(
                        turned, byte * BAND, x_taps, x * count, count, band, (to + x * pitch) * BAND
                    )
        _transpose(band, 0, BAND, length, rest, narrow, line * length, length)
    count = y_taps.shape[1]
    for y in range(len(y_taps)):
        for n in range(0, length, BAND):
            _blend(narrow, n, y_taps, y * count, count, result, y * length + n)
    return result


@_inner
def _plan_picks(offsets: Array, span: int, runs: Array, picks: Array) -> int:
    """Cut a line's `offsets` into runs that each lie within 16 bytes. Return how many there are.

    Each run is where it reads and where it writes, and has 16 `picks`.
    """
    count = start = 0
    while start < len(offsets):
        low, high, stop, end = span - TILE, 0, start, min(start + TILE, len(offsets))
        while stop < end:
            offset = offsets[stop]
            if offset >= 0:
                if max(high, offset) - min(low, offset) >= TILE:
                    break
                low, high = min(low, offset), max(high, offset)
            stop += 1
        for n in range(stop - start):
            picks[count * TILE + n] = max(offsets[start + n] - low, -1)
        runs[count, 0], runs[count, 1] = low, start
        count, start = count + 1, stop
    return count


@_inner
def _convert(
    levels: Array, at: int, count: int, terms: Array, plane: int, target: Array, to: int
) -> None:
    divisor, block = terms[plane, 0, 0], terms.shape[2]
    for start in range(0, count, block):
        first, place = np.uint64(at + start), np.uint64(to + start)
        for n in range(np.uint64(min(block, count - start))):
            level = np.float32(levels[first + n]) / divisor
            target[place + n] = (level - terms[plane, 1, n]) * terms[plane, 2, n]


_IMAGES = "u1[::1], UniTuple(i8, 4)"
_SIGNATURE = f"void({_IMAGES}, i8[:, :, :, ::1], i8[::1], i8, i8, f4[:, :, ::1], {_IMAGES})"


@numba.njit(_SIGNATURE, nogil=True, cache=True, error_model="numpy")
def run(
    source: Array,
    shape: Any,
    frames: Array,
    borders: Array,
    blended: int,
    fill: int,
    terms: Array,
    target: Array,
    new_shape: Any,
) -> None:
    """Write each image of `source` to the bytes of `target`.

    Args:
        shape: The planes, height, width and depth of an image. `new_shape` is a result's.
        frames: For each image, those of each step. `borders` has each step's border.
        blended: The step that interpolates, or -1. No step before it fills.
        terms: For each new plane, the divisor, the means and the factors that make float32 of a
            stretch of its bytes. If empty, the result is uint8.
    """
    planes, height, width, depth = shape
    new_planes, new_height, new_width, new_depth = new_shape
    steps, length = len(borders), new_width * new_depth
    area = new_height * length
    ys, xs = np.empty(new_height, np.int64), np.empty(new_width, np.int64)
    offsets, runs = np.empty(length, np.int64), np.empty((length, 2), np.int64)
    picks = np.empty(length * TILE, np.int8)
    levels = np.empty(area + TILE, np.uint8)  # The last run of a line writes past its end.
    floats = target[: len(target) // 4 * 4].view(np.float32)
    for row in range(len(frames)):
        own, image, at = frames[row], source, row * planes * height * width * depth
        _count(ys, 0)
        _count(xs, 0)
        high, wide = height, width
        if blended >= 0:
            high, wide = own[blended, 0, SIZE], own[blended, 1, SIZE]
        _trace(ys, own, borders, blended + 1, steps, 0, high)
        _trace(xs, own, borders, blended + 1, steps, 1, wide)
        # The bytes from one channel, line and pixel to the next, and those that a line spans.
        by_channel, by_line, by_pixel = height * width if depth == 1 else 1, width * depth, depth
        span = by_line
        if blended >= 0:
            across = _taps(xs, own, borders, blended, 1, width, depth * BAND)
            wide = len(across[0])
            by_line = wide * planes * depth
            down = _taps(ys, own, borders, blended, 0, height, by_line)
            image, at = _resample(source, at, shape, down, across, new_depth > 1), 0
            by_channel, by_pixel = (1, new_depth) if new_depth > 1 else (wide, 1)
            span = wide * by_pixel
        for x in range(new_width):
            for byte in range(new_depth):
                offset = xs[x] * by_pixel + byte * by_channel
                offsets[x * new_depth + byte] = offset if xs[x] >= 0 else -1
        # A plane taken from interleaved channels starts within the line's first pixel.
        span -= (new_planes - 1) * (by_pixel > 1)
        count = 0
        if span >= TILE and (new_depth == 1 or by_pixel > 1):
            count = _plan_picks(offsets, span, runs, picks)
        for plane in range(new_planes):
            for y in range(new_height):
                line, to = at + plane * by_channel + ys[y] * by_line, y * length
                if ys[y] < 0:
                    for n in range(np.uint64(length)):
                        levels[np.uint64(to) + n] = fill
                elif count:
                    for n in range(count):
                        _pick(
                            image, line + runs[n, 0], picks, n * TILE, fill, levels, to + runs[n, 1]
                        )
                else:
                    for n in range(length):
                        levels[to + n] = image[line + offsets[n]] if offsets[n] >= 0 else fill
            to = (row * new_planes + plane) * area
            if len(terms):
                _convert(levels, 0, area, terms, plane, floats, to)
            else:
                for n in range(np.uint64(area)):
                    target[np.uint64(to) + n] = levels[n]
