"""RandAugment's operations as compiled loops, which round as Pillow does.

They release the GIL and start no threads of their own, so they suit worker threads and survive a
fork. An image is uint8 of shape (channels, height, width), and is changed in place.
"""

import math

import numba
import numpy as np

from streams.spec import Array

# The places in `randaugment.OPERATIONS`: those that map levels, that blend, and that move pixels.
IDENTITY, AUTOCONTRAST, EQUALIZE, POSTERIZE, SOLARIZE = range(5)
BRIGHTNESS, CONTRAST, COLOR, SHARPNESS = range(5, 9)
ROTATE, SHEAR_X, SHEAR_Y, TRANSLATE_X, TRANSLATE_Y = range(9, 14)

_compiled = numba.njit(nogil=True, cache=True, error_model="numpy")


@_compiled
def augment(images: Array, codes: Array, values: Array, fill: Array) -> None:
    """Apply to each image its row of operations, `codes`, with `values`. `fill` is by channel."""
    count, channels, height, width = images.shape
    flat = images.reshape(count, channels, height * width)
    spare = np.empty(height * width + 1, np.uint8)
    places = np.empty(height * width, np.uint32)
    for row in range(count):
        image = flat[row]
        for turn in range(codes.shape[1]):
            code, value = codes[row, turn], values[row, turn]
            if code >= ROTATE:
                _move(image, code, value, width, fill, places, spare)
            elif code == COLOR:
                if channels == 3:
                    _grey(image, spare)
                    for channel in range(channels):
                        _blend_plane(spare, image[channel], value)
            else:
                level = _mean_grey(image, spare) if code == CONTRAST else 0
                for channel in range(channels):
                    _adjust(image[channel], code, value, level, width, spare)


@_compiled
def origins(codes: Array, values: Array, height: int, width: int) -> Array:
    """Return where each pixel of one image came from, as a flat index, or -1 if from outside."""
    size = height * width
    result = np.arange(size, dtype=np.int32).reshape(1, size)
    spare, places = np.empty(size + 1, np.int32), np.empty(size, np.uint32)
    for turn in range(len(codes)):
        if codes[turn] >= ROTATE:
            _move(result, codes[turn], values[turn], width, np.full(1, -1), places, spare)
    return result.reshape(height, width)


@_compiled
def inverse_warps(codes: Array, values: Array, height: int, width: int) -> Array:
    """Return each row's matrix from (y, x, 1) in the result to the place that it comes from."""
    matrices = np.zeros((len(codes), 3, 3))
    for row in range(len(codes)):
        matrix = matrices[row]
        matrix[0, 0] = matrix[1, 1] = matrix[2, 2] = 1
        for turn in range(codes.shape[1]):
            xx, xy, x0, yx, yy, y0 = _inverse(codes[row, turn], values[row, turn], height, width)
            for axis in range(2):
                y, x = matrix[axis, 0], matrix[axis, 1]
                matrix[axis, 0], matrix[axis, 1] = y * yy + x * xy, y * yx + x * xx
                matrix[axis, 2] += y * y0 + x * x0
    return matrices


@_compiled
def _adjust(plane: Array, code: int, value: float, level: int, width: int, spare: Array) -> None:
    if code == AUTOCONTRAST:
        _autocontrast(plane)
    elif code == EQUALIZE:
        _equalize(plane)
    elif code == POSTERIZE:
        kept = np.uint8(0xFF00 >> min(int(value), 8) & 0xFF)
        for i in range(len(plane)):
            plane[i] &= kept
    elif code == SOLARIZE:
        least = np.uint8(int(value * 256))
        for i in range(len(plane) if value < 1 else 0):
            plane[i] = plane[i] if plane[i] < least else ~plane[i]
    elif code in (BRIGHTNESS, CONTRAST):
        for i in range(len(plane)):
            plane[i] = _blend(level, plane[i], value)
    elif code == SHARPNESS:
        _smooth(plane, width, spare)
        _blend_plane(spare, plane, value)


@_compiled
def _blend(start: int, end: int, share: float) -> np.uint8:
    base = np.float32(np.int32(start))
    level = np.int32(base + np.float32(share) * (np.float32(np.int32(end)) - base))
    return np.uint8(min(max(level, np.int32(0)), np.int32(255)))


@_compiled
def _blend_plane(start: Array, plane: Array, share: float) -> None:
    for i in range(len(plane)):
        plane[i] = _blend(start[i], plane[i], share)


@_compiled
def _grey(image: Array, grey: Array) -> None:
    red, green, blue = image[0], image[1], image[2]
    for i in range(len(red)):
        # The luma weights of ITU-R 601, in 16-bit fixed point.
        grey[i] = np.uint32(red[i] * 19595 + green[i] * 38470 + blue[i] * 7471 + 0x8000) >> 16


@_compiled
def _mean_grey(image: Array, spare: Array) -> int:
    grey = image[0]
    if len(image) == 3:
        _grey(image, spare)
        grey = spare
    total = 0
    for i in range(image.shape[1]):
        total += grey[i]
    return int(total / image.shape[1] + 0.5)


@_compiled
def _autocontrast(plane: Array) -> None:
    low = high = plane[0]
    for i in range(len(plane)):
        low, high = min(low, plane[i]), max(high, plane[i])
    if low < high:
        scale = 255.0 / (high - low)
        offset = low * scale
        for i in range(len(plane)):
            plane[i] = np.int32(plane[i] * scale - offset)


@_compiled
def _equalize(plane: Array) -> None:
    # Neighbours are often alike, and would wait for each other at one counter.
    counts, fours = np.zeros((4, 256), np.uint32), len(plane) // 4
    for i in range(fours):
        for lane in range(4):
            counts[lane, plane[4 * i + lane]] += 1
    for i in range(4 * fours, len(plane)):
        counts[0, plane[i]] += 1
    total, top = counts[0], np.int64(0)
    for level in range(256):
        total[level] += counts[1, level] + counts[2, level] + counts[3, level]
        top = np.int64(total[level]) if total[level] else top
    step = np.uint32((len(plane) - top) // 255)
    if step:
        table, below = np.empty(256, np.uint8), np.int64(step) // 2
        for level in range(256):
            table[level] = min(int(np.uint32(below) // step), 255)
            below += total[level]
        for i in range(len(plane)):
            plane[i] = table[plane[i]]


@_compiled
def _smooth(plane: Array, width: int, smooth: Array) -> None:
    """Blur with weights of 5 for a pixel and 1 for each neighbour, leaving the border as it is."""
    size = len(plane)
    for i in range(size):
        smooth[i] = plane[i]
    if width < 3 or size < 3 * width:
        return
    # One run over all inner lines vectorises. It spoils their end pixels, which are put back.
    above, line, below, inner = plane, plane[width:], plane[2 * width :], smooth[width + 1 :]
    for i in range(size - 2 * width - 2):
        total = above[i] + above[i + 1] + above[i + 2] + below[i] + below[i + 1] + below[i + 2]
        total += line[i] + line[i + 2] + np.uint8(5) * line[i + 1]
        inner[i] = np.uint32(np.uint16(total + 6) * np.uint32(5042)) >> 16  # Divides by 13.
    for start in range(0, size, width):
        smooth[start], smooth[start + width - 1] = plane[start], plane[start + width - 1]


@_compiled
def _inverse(code: int, value: float, height: int, width: int) -> tuple[float, ...]:
    """Return the map from a place in the result to the place that it comes from."""
    xx, xy, x0, yx, yy, y0 = 1.0, 0.0, 0.0, 0.0, 1.0, 0.0
    if code == ROTATE:
        xx = yy = math.cos(math.radians(value))
        yx = math.sin(math.radians(value))
        xy = -yx
        x0 = width / 2 - xx * width / 2 - xy * height / 2
        y0 = height / 2 - yx * width / 2 - yy * height / 2
    elif code == SHEAR_X:
        xy = value
    elif code == SHEAR_Y:
        yx = value
    elif code == TRANSLATE_X:
        x0 = math.floor(value * width + 0.5)
    elif code == TRANSLATE_Y:
        y0 = math.floor(value * height + 0.5)
    return xx, xy, x0, yx, yy, y0


@_compiled
def _move(
    image: Array, code: int, value: float, width: int, fill: Array, places: Array, spare: Array
) -> None:
    height = image.shape[1] // width
    slides = code in (SHEAR_X, TRANSLATE_X, TRANSLATE_Y)
    if not slides:
        _find_places(code, value, height, width, places)
    for channel in range(len(image)):
        plane = image[channel]
        for i in range(len(plane)):
            spare[i] = plane[i]
        spare[len(plane)] = fill[channel]
        if slides:
            _slide(spare, plane, code, value, height, width)
        else:
            for i in range(len(plane)):
                plane[i] = spare[places[i]]


@_compiled
def _slide(old: Array, plane: Array, code: int, value: float, height: int, width: int) -> None:
    """Make a move in which lines stay whole, and so can be copied. `old` ends with the fill."""
    _, xy, x0, _, _, y0 = _inverse(code, value, height, width)
    x_start, x_down, fill = _fixed(x0 + 0.5 + xy / 2), _fixed(xy), old[len(plane)]
    for i in range(len(plane)):
        plane[i] = fill
    for line in range(max(-int(y0), 0), min(height - int(y0), height)):
        shift = (x_start + line * x_down) >> 16
        to = np.uint64(line * width + max(-shift, 0))
        origin = np.uint64((line + int(y0)) * width + max(shift, 0))
        for i in range(np.uint64(max(width - abs(shift), 0))):
            plane[to + i] = old[origin + i]


@_compiled
def _find_places(code: int, value: float, height: int, width: int, places: Array) -> None:
    """Find the pixel that each pixel takes its value from: one past the last if outside."""
    xx, xy, x0, yx, yy, y0 = _inverse(code, value, height, width)
    x_start, y_start = _fixed(x0 + xx / 2 + xy / 2), _fixed(y0 + yx / 2 + yy / 2)
    x_across, x_down, y_across, y_down = _fixed(xx), _fixed(xy), _fixed(yx), _fixed(yy)
    wide, high, outside = np.uint32(width), np.uint32(height), np.uint32(height * width)
    for line in range(height):
        found = places[line * width : (line + 1) * width]
        x, y = x_start + line * x_down, y_start + line * y_down
        for i in range(width):
            column = np.uint32(np.int32(x + i * x_across) >> np.int32(16))
            row = np.uint32(np.int32(y + i * y_across) >> np.int32(16))
            found[i] = np.uint32(row * wide + column) if (column < wide) & (row < high) else outside


@_compiled
def _fixed(number: float) -> int:
    return math.floor(number * 65536 + 0.5)
