"""FixMatch's step: 64 labeled and 448 unlabeled images of 3x32x32, giving 960 augmented images.

The images are smooth random pictures in memory. The labeled rows get a weak view (flip, shift by up
to 4 pixels, normalise). The unlabeled rows get two weak views, or a weak one and a strong one,
which adds two of RandAugment's operations and a cutout. Both sides give float32, channels first.

The peer does the same with Pillow, image by image, in two PyTorch DataLoaders, as FixMatch's
PyTorch code does through torchvision, but collates bytes and normalises a batch at once, which is
faster. Each contender runs on one core, without workers. The bare gather takes the 960 images from
the array and casts them to float32.
"""

import random
from collections.abc import Callable, Iterator
from importlib.util import find_spec
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image, ImageEnhance, ImageOps

import streams
from benchmarks.harness import Result, drain, medians
from streams import transforms
from streams.spec import Array

LABELED, UNLABELED, STEPS = 64, 448, 8
MEAN, STD = (125.3, 123.0, 113.9), (63.0, 62.1, 66.7)
GREY = (128, 128, 128)


def pictures(count: int) -> Array:
    """Return `count` uint8 images of 3x32x32, with patches of colour and some grain."""
    rng = np.random.default_rng(0)
    patches = rng.integers(0, 224, (count, 3, 8, 8), np.uint8).repeat(4, 2).repeat(4, 3)
    return patches + rng.integers(0, 32, patches.shape, np.uint8)


def ours(images: Array, labels: Array, strong: bool) -> Callable[[], None]:
    weak = [transforms.Flip(), transforms.Shift(4)]
    more = [transforms.RandAugment(fill=128), transforms.Cutout(16, fill=128)] if strong else []
    data = streams.semi_supervised(
        {"features": images, "targets": labels},
        labeled=LABELED * STEPS,
        batch_size=LABELED,
        unlabeled_batch_size=UNLABELED,
        augment={"labeled": weak},
        views={"first": weak, "second": [*weak, *more]},
        finish=transforms.Normalize(MEAN, STD),
    )
    return lambda: drain(data.train)


def bare(images: Array) -> Callable[[], None]:
    rng = np.random.default_rng(0)

    def steps() -> Iterator[list[Array]]:
        for rows in rng.permutation(len(images)).reshape(STEPS, UNLABELED):
            yield [images.take(part, 0).astype(np.float32) for part in (rows[:LABELED], rows, rows)]

    return lambda: drain(steps())


def _affine(image: Image.Image, *matrix: float) -> Image.Image:
    return image.transform(image.size, Image.Transform.AFFINE, matrix, fillcolor=GREY)


# Each takes an image and a strength in 0..1.
OPERATIONS: list[Callable[[Image.Image, float], Image.Image]] = [
    lambda image, _: image,
    lambda image, _: ImageOps.autocontrast(image),
    lambda image, _: ImageOps.equalize(image),
    lambda image, x: ImageOps.posterize(image, 4 + int(5 * x)),
    lambda image, x: ImageOps.solarize(image, int(256 * x)),
    lambda image, x: ImageEnhance.Brightness(image).enhance(0.05 + 0.9 * x),
    lambda image, x: ImageEnhance.Contrast(image).enhance(0.05 + 0.9 * x),
    lambda image, x: ImageEnhance.Color(image).enhance(0.05 + 0.9 * x),
    lambda image, x: ImageEnhance.Sharpness(image).enhance(0.05 + 0.9 * x),
    lambda image, x: image.rotate(60 * x - 30, fillcolor=GREY),
    lambda image, x: _affine(image, 1, 0.6 * x - 0.3, 0, 0, 1, 0),
    lambda image, x: _affine(image, 1, 0, 0, 0.6 * x - 0.3, 1, 0),
    lambda image, x: _affine(image, 1, 0, round(32 * (0.6 * x - 0.3)), 0, 1, 0),
    lambda image, x: _affine(image, 1, 0, 0, 0, 1, round(32 * (0.6 * x - 0.3))),
]


class PillowViews:
    """A PyTorch dataset that gives a row's label and one view for each entry of `strong`."""

    def __init__(self, images: Array, labels: Array, strong: list[bool]) -> None:
        import torch

        self.images, self.labels = images.transpose(0, 2, 3, 1).copy(), labels.tolist()
        self.strong = strong
        self.mean, self.std = (torch.tensor(values).view(3, 1, 1) for values in (MEAN, STD))
        self.tensor = torch.from_numpy
        self.random = random.Random(0)

    def __len__(self) -> int:
        return len(self.images)

    def __getitem__(self, row: int) -> tuple[Any, ...]:
        image = Image.fromarray(self.images[row])
        return self.labels[row], *(self._view(image, strong) for strong in self.strong)

    def _view(self, image: Image.Image, strong: bool) -> Any:
        draw = self.random
        if draw.random() < 0.5:
            image = image.transpose(Image.Transpose.FLIP_LEFT_RIGHT)
        left, top = draw.randint(-4, 4), draw.randint(-4, 4)
        image = image.crop((left, top, left + 32, top + 32))
        if strong:
            for operation in draw.choices(OPERATIONS, k=2):
                image = operation(image, draw.random())
            left, top = draw.randrange(-8, 24), draw.randrange(-8, 24)
            image.paste(GREY, (left, top, left + 16, top + 16))
        return np.asarray(image)

    def collate(self, rows: list[tuple[Any, ...]]) -> list[Any]:
        labels, *views = (self.tensor(np.array(column)) for column in zip(*rows, strict=True))
        planes = (view.permute(0, 3, 1, 2).contiguous().float() for view in views)
        return [labels, *(view.sub_(self.mean).div_(self.std) for view in planes)]


def pillow(images: Array, labels: Array, strong: bool) -> Callable[[], None]:
    from torch.utils.data import DataLoader

    few = slice(LABELED * STEPS)
    sides = (
        PillowViews(images[few], labels[few], [False]),
        PillowViews(images, labels, [False, strong]),
    )
    labeled, pool = (
        DataLoader(side, size, shuffle=True, collate_fn=side.collate)
        for side, size in zip(sides, (LABELED, UNLABELED), strict=True)
    )
    return lambda: drain(islice(zip(labeled, pool, strict=True), STEPS))


def run(folder: Path) -> Iterator[Result]:
    images = pictures(UNLABELED * STEPS)
    labels = np.arange(len(images)) % 8
    for case, strong, goal in (("two weak views", False, 10), ("weak and RandAugment", True, 3)):
        if strong and not find_spec("numba"):
            print(f"Skipped {case}: numba is not installed.")
            continue
        contenders = {"streams": ours(images, labels, strong), "bare gather": bare(images)}
        if find_spec("torch"):
            import torch

            torch.set_num_threads(1)
            contenders["Pillow in DataLoaders"] = pillow(images, labels, strong)
        else:
            print(f"Skipped Pillow in DataLoaders, for {case}: torch is not installed.")
        step = {name: 1e3 * seconds / STEPS for name, seconds in medians(contenders).items()}
        ms, case = step.pop("streams"), f"FixMatch step, {case}"
        for name, taken in step.items():
            yield Result(case, name, taken, "ms")
        yield Result(
            case, "streams", ms, "ms", ms / step["bare gather"], "x the bare gather's time"
        )
        if peer := step.get("Pillow in DataLoaders"):
            yield Result(case, "streams", ms, "ms", peer / ms, "x as fast as Pillow", at_least=goal)
