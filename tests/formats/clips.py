"""Sounds that hold their own number."""

import numpy as np
import soundfile


def write(root, *names, length=100, rate=8000, channels=1):
    """Write clips whose samples are all their number, over 256. `length=None` varies it."""
    for number, name in enumerate(names, 1):
        (path := root / name).parent.mkdir(parents=True, exist_ok=True)
        samples = np.full((length or 50 + 10 * number, channels), number / 256)
        soundfile.write(path, samples, rate, format=path.suffix[1:].upper())
    return root


def numbers(rows):
    return [round(float(row.flat[0]) * 256) for row in rows]
