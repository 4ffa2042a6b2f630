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

START, LENGTH, SIZE, MIRRORED = range(4)  # As in `passes.framed`.
FILL, EDGE, REFLECT = range(3)  # As in `passes.BORDERS`.
BITS = 22  # Of a weight, as in `resampling`.
TILE, BAND = 16, 32  # The bytes that are transposed or picked at once, and that are blended.
CACHE_LINE, FLOATS_AHEAD = 64, 1024  # The target is fetched so far ahead of the writing.

_allocating = register_jitable(error_model="numpy")
_inner = register_jitable(error_model="numpy", _nrt=False)  # It counts no references to arrays.
_BYTE, _WORD, _FLOAT = ir.IntType(8), ir.IntType(32), ir.FloatType()


# numba vectorises none of these by itself. LLVM lowers them for any processor.


@intrinsic
def _transpose_tile(
    _: Any, source: Any, at: Any, step: Any, target: Any, to: Any, pitch: Any
) -> Any:
    """Write 16 lines of 16 bytes, which lie `step` apart, as columns of lines `pitch` apart."""

    def code(context: Any, build: Any, signature: Any, given: Any) -> None:
        source, at, step, target, to, pitch = _unwrapped(context, build, signature.args, given)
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
        source, at, taps, first, count, target, to = _unwrapped(
            context, build, signature.args, given
        )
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
def _pick(_: Any, source: Any, plan: Any, terms: Any, target: Any) -> Any:
    """Write lines of 16 values at a time. For a `target` of floats, apply the `terms` to them.

    The `plan` is how many lines, their offsets or -1 for fill, how many runs each has, what
    `_plan_picks` made of those, the level of fill, and the length of a line.
    """
    has_floats = target.dtype == types.float32

    def code(context: Any, build: Any, signature: Any, given: Any) -> None:
        source, parts, terms, target = _unwrapped(context, build, signature.args, given)
        parts = _unwrapped(context, build, plan, cgutils.unpack_tuple(build, parts))
        height, lines, count, runs, picks, fill, length = parts
        number, fills = length.type, _spread(build, build.trunc(fill, _BYTE), TILE)
        if has_floats:  # All channels have one divisor, and 1 is worth skipping.
            divisor = _load(build, terms, number(0), TILE, _FLOAT)
            divides = build.fcmp_ordered("!=", build.load(terms), _FLOAT(1))
        with cgutils.for_range(build, height) as y:
            offset = build.load(build.gep(lines, [y.index]))
            is_fill = build.icmp_signed("<", offset, number(0))
            blank = _spread(build, build.sext(is_fill, _BYTE), TILE)
            line = build.gep(source, [build.select(is_fill, number(0), offset)])
            written = build.gep(target, [build.mul(y.index, length)])
            with cgutils.for_range(build, count) as n:
                run = build.gep(runs, [build.mul(n.index, number(3))])
                at, to, first = (build.load(build.gep(run, [number(k)])) for k in range(3))
                own = _load(build, picks, build.mul(n.index, number(TILE)), TILE)
                values = _picked(build, _load(build, line, at, TILE), build.or_(own, blank), fills)
                if has_floats:
                    starts = (build.add(first, number(k * TILE)) for k in (1, 2))
                    mean, factor = (_load(build, terms, k, TILE, _FLOAT) for k in starts)
                    floats = cgutils.alloca_once_value(build, build.uitofp(values, mean.type))
                    with build.if_then(divides):
                        build.store(build.fdiv(build.load(floats), divisor), floats)
                    values = build.fmul(build.fsub(build.load(floats), mean), factor)
                    _fetch(build, build.gep(written, [build.add(to, number(FLOATS_AHEAD))]))
                _store(build, values, written, to)

    return types.void(source, plan, terms, target), code


def _picked(build: Any, window: Any, picks: Any, fills: Any) -> Any:
    """LLVM makes one shuffle of this."""
    places, result = build.and_(picks, picks.type([TILE - 1] * TILE)), window
    for n in map(_WORD, range(TILE)):
        picked = build.extract_element(window, build.extract_element(places, n))
        result = build.insert_element(result, picked, n)
    return build.select(build.icmp_signed("<", picks, picks.type(None)), fills, result)


@intrinsic
def _prefetch(_: Any, source: Any, at: Any) -> Any:
    """Start loading a byte into the cache. It need not exist."""

    def code(context: Any, build: Any, signature: Any, given: Any) -> None:
        source, at = _unwrapped(context, build, signature.args, given)
        _fetch(build, build.gep(source, [at]))

    return types.void(source, at), code


def _fetch(build: Any, pointer: Any) -> None:
    kind = ir.FunctionType(ir.VoidType(), [_BYTE.as_pointer(), _WORD, _WORD, _WORD])
    function = cgutils.get_or_insert_function(build.module, kind, "llvm.prefetch.p0")
    build.call(function, [build.bitcast(pointer, kind.args[0]), _WORD(0), _WORD(2), _WORD(1)])


def _unwrapped(context: Any, build: Any, kinds: Any, given: Any) -> list[Any]:
    """The arguments, with a pointer in place of each array."""
    return [
        context.make_array(kind)(context, build, value).data
        if isinstance(kind, types.Array)
        else value
        for kind, value in zip(kinds, given, strict=True)
    ]


def _load(build: Any, pointer: Any, at: Any, count: int, element: Any = _BYTE) -> Any:
    kind = ir.VectorType(element, count)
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
        border = borders[n]
        if length == new and border == FILL:  # The usual case, in a loop that vectorises.
            origin, way = (start + new - 1, -1) if mirrored else (start, 1)
            for i in range(len(places)):
                place = origin + (places[i] if way > 0 else -places[i])
                places[i] = place if (places[i] >= 0) & (place >= 0) & (place < old) else -1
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
                if border == FILL:
                    place = -1
                elif border == EDGE or old == 1:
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


@_allocating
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


@_allocating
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
            ahead, byte_ahead = corner + BAND * step, 0
            for x in range(wide):
                for byte in range(depth):
                    to = x * channels + plane + byte if last else (plane + byte) * wide + x
                    _blend(turned, byte * BAND, x_taps, x * count, count, band, to * BAND)
                    # The processor doesn't foresee the 32 short runs of the next band.
                    _prefetch(source, ahead + byte_ahead)
                    byte_ahead += CACHE_LINE
                    if byte_ahead >= columns * depth + CACHE_LINE:
                        ahead, byte_ahead = ahead + step, 0
        _transpose(band, 0, BAND, length, rest, narrow, line * length, length)
    count = y_taps.shape[1]
    for y in range(len(y_taps)):
        for n in range(0, length, BAND):
            _blend(narrow, n, y_taps, y * count, count, result, y * length + n)
    return result


@_inner
def _plan_picks(offsets: Array, span: int, depth: int, runs: Array, picks: Array) -> int:
    """Cut a line's `offsets` into runs that each lie within 16 bytes. Return how many there are.

    Each run is where it reads, where it writes and where its terms are. It has 16 `picks`, which
    count from where it reads, and are negative for fill.
    """
    count = start = 0
    while start < len(offsets):
        low, high, stop, end = span - TILE, 0, start, min(start + TILE, len(offsets))
        while stop < end:
            offset = offsets[np.uint64(stop)]
            if offset >= 0:
                if max(high, offset) - min(low, offset) >= TILE:
                    break
                low, high = min(low, offset), max(high, offset)
            stop += 1
        for n in range(stop - start):
            picks[np.uint64(count * TILE + n)] = max(offsets[np.uint64(start + n)] - low, -1)
        runs[count, 0], runs[count, 1] = low, start
        runs[count, 2] = start % depth * 3 * TILE if depth > 1 else 0
        count, start = count + 1, stop
    return count


@_inner
def _locate(
    ys: Array, xs: Array, frames: Array, row: int, borders: Array, blended: int, shape: Any
) -> None:
    """Find each line and column of a result in the resampled image, or else in the stored one."""
    for axis in range(2):
        places = xs if axis else ys
        size = frames[row, blended, axis, SIZE] if blended >= 0 else shape[1 + axis]
        _count(places, 0)
        _trace(places, frames[row], borders, blended + 1, len(borders), axis, size)


@_inner
def _emit(
    image: Array,
    at: int,
    strides: Any,
    room: Any,
    fill: int,
    terms: Array,
    target: Array,
    floats: Array,
    to: int,
    new_shape: Any,
) -> None:
    """Write the located pixels of one image, a plane at a time.

    `strides` are its bytes from one channel, line and pixel to the next, and then its width.
    """
    by_channel, by_line, by_pixel, width = strides
    ys, xs, offsets, runs, picks = room
    planes, _, _, depth = new_shape
    length, area = len(offsets), len(ys) * len(offsets)
    for byte in range(depth):
        for x in range(len(xs)):
            offset = xs[x] * by_pixel + byte * by_channel
            offsets[np.uint64(x * depth + byte)] = offset if xs[x] >= 0 else -1
    # A plane taken from interleaved channels starts within the line's first pixel.
    span = width * by_pixel - (planes - 1) * (by_pixel > 1)
    is_near = span >= TILE and (depth == 1 or by_pixel > 1)
    count = _plan_picks(offsets, span, depth, runs, picks) if is_near else 0
    for y in range(len(ys)):
        ys[y] = max(ys[y] * by_line, -1)
    for plane in range(planes):
        pixels, start = image[at + plane * by_channel :], to + plane * area
        # A run writes past its end, over what comes later. The target's end has no room for that.
        spare = (len(floats) if len(terms) else len(target)) - start - TILE
        quick = 0 if not is_near else len(ys) if spare >= area else max(spare // length, 0)
        plan = quick, ys, count, runs, picks, fill, length
        if len(terms):
            _pick(pixels, plan, terms[plane:], floats[start:])
        else:
            _pick(pixels, plan, terms, target[start:])
        for y in range(quick, len(ys)):
            for n in range(length):
                level = pixels[ys[y] + offsets[n]] if min(offsets[n], ys[y]) >= 0 else fill
                if len(terms):
                    own = terms[plane + (n % depth if depth > 1 else 0)]
                    value = (np.float32(level) / own[0, 0] - own[1, 0]) * own[2, 0]
                    floats[start + y * length + n] = value
                else:
                    target[start + y * length + n] = level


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
        terms: For each channel, the divisors, means and factors that make float32 of 16 bytes
            which start with that channel. If empty, the result is uint8.
    """
    planes, height, width, depth = shape
    new_planes, new_height, new_width, new_depth = new_shape
    length = new_width * new_depth
    ys, xs = np.empty(new_height, np.int64), np.empty(new_width, np.int64)
    runs, picks = np.empty((length, 3), np.int64), np.empty(length * TILE, np.int8)
    room = ys, xs, np.empty(length, np.int64), runs, picks
    floats = target[: len(target) // 4 * 4].view(np.float32)
    for row in range(len(frames)):
        at, to = row * planes * height * width * depth, row * new_planes * new_height * length
        _locate(ys, xs, frames, row, borders, blended, shape)
        if blended < 0:
            strides = height * width if depth == 1 else 1, width * depth, depth, width
            _emit(source, at, strides, room, fill, terms, target, floats, to, new_shape)
            continue
        across = _taps(xs, frames[row], borders, blended, 1, width, depth * BAND)
        wide = len(across[0])
        by_line = wide * planes * depth
        down = _taps(ys, frames[row], borders, blended, 0, height, by_line)
        image = _resample(source, at, shape, down, across, new_depth > 1)
        strides = 1 if new_depth > 1 else wide, by_line, new_depth, wide
        _emit(image, 0, strides, room, fill, terms, target, floats, to, new_shape)
