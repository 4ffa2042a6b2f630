"""Draw the README's picture from real batches: a short strip that cycles above a long one."""

import argparse
from itertools import groupby, islice
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw, ImageFont

import streams

LABELED, ACROSS, POOL_LINES, STEPS = 10, 4, 2, 7
TILE, PITCH, STEP, LEFT = 48, 52, 236, 24  # In pixels.
PASSES, POOL, INK = ("#c2410c", "#1d4ed8", "#15803d"), "#475569", "#0f172a"
FONT = ImageFont.load_default(26)


def left_of(place: int) -> int:
    step, column = divmod(place, ACROSS)
    return LEFT + step * STEP + column * PITCH


def paste(sheet: Image.Image, pixels: np.ndarray, place: int, top: int, colour: str) -> None:
    digit = Image.fromarray(pixels[0]).resize((TILE, TILE), Image.Resampling.NEAREST)
    sheet.paste(colour, (left_of(place), top), digit)


def draw() -> Image.Image:
    data = streams.semi_supervised(
        "digits", labeled=LABELED, batch_size=ACROSS, unlabeled_batch_size=ACROSS * POOL_LINES
    )
    sheet = Image.new("RGB", (LEFT + STEPS * STEP + 50, 400), "white")
    pen = ImageDraw.Draw(sheet)
    for step, batch in enumerate(islice(data.train, STEPS)):
        left = left_of(step * ACROSS)
        pen.rounded_rectangle((left - 8, 62, left + ACROSS * PITCH + 4, 334), 10, "#f1f5f9")
        pen.text((left + ACROSS * PITCH // 2, 184), f"step {step}", INK, FONT, "mm")
        for column, pixels in enumerate(batch["features_labeled"]):
            place = step * ACROSS + column
            colour, target = PASSES[place // LABELED], batch["targets_labeled"][column, 0]
            paste(sheet, pixels, place, 74, colour)
            pen.text((left_of(place) + TILE // 2, 142), str(target), colour, FONT, "mm")
        for number, pixels in enumerate(batch["features_unlabeled"]):
            line, column = divmod(number, ACROSS)
            paste(sheet, pixels, step * ACROSS + column, 214 + line * (PITCH + 8), POOL)

    titles = [f"The {LABELED} labeled rows,", "again in a new order,", "and again, for ever"]
    for number, group in groupby(range(STEPS * ACROSS), lambda place: place // LABELED):
        places = list(group)
        left, right = left_of(places[0]), left_of(places[-1]) + TILE
        pen.line((left, 50, right, 50), PASSES[number], 5)
        pen.text((left, 40), titles[number], PASSES[number], FONT, "ls")

    right = sheet.width - 16
    pen.line((LEFT, 348, right - 16, 348), POOL, 5)
    pen.regular_polygon((right - 12, 348, 13), 3, -90, POOL)
    epoch = f"each once in an epoch of {len(data.train)} steps"
    pen.text((LEFT, 384), f"The pool of {len(data.pool_rows):,} rows, {epoch}", POOL, FONT, "ls")
    return sheet


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("output", type=Path, help="the README's is docs/images/idea.png")
    output = parser.parse_args().output
    output.parent.mkdir(parents=True, exist_ok=True)
    draw().save(output, optimize=True)
    print(f"Drew the first {STEPS} steps in {output}")


if __name__ == "__main__":
    main()
