"""The peers of the section `photographs`, each on one thread and at the best settings we found.

Pillow runs torchvision's transforms in a DataLoader, and its own blur, which is the faster. It and
torchvision on tensors collate bytes and normalise a batch at once. Albumentations decodes with
OpenCV, and resizes without antialiasing. DALI decodes only the crop.
"""

import os
import random
from collections.abc import Callable
from pathlib import Path
from typing import Any

from PIL import Image, ImageFilter

from benchmarks.harness import drain

ONE, RANDAUGMENT, JITTER = "One crop", "Two crops, RandAugment", "Two crops, jitter and blur"
BATCH, SIZE = 64, 224
MEAN, STD = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)

Epoch = Callable[[], None]


class Rows:
    """A PyTorch dataset that decodes a file once for all its views."""

    def __init__(self, paths: list[Path], decode: Any, views: list[Any]) -> None:
        self.paths, self.decode, self.views = list(map(str, paths)), decode, views

    def __len__(self) -> int:
        return len(self.paths)

    def __getitem__(self, row: int) -> tuple[Any, ...]:
        image = self.decode(self.paths[row])
        return row % 4, *(view(image) for view in self.views)


def _epoch(rows: Rows, normalised: bool = False) -> Epoch:
    import torch

    torch.set_num_threads(1)
    mean, std = (255 * torch.tensor(values).view(3, 1, 1) for values in (MEAN, STD))
    loader = torch.utils.data.DataLoader(rows, BATCH, shuffle=True)
    if normalised:
        return lambda: drain(loader)
    return lambda: drain([v.float().sub_(mean).div_(std) for v in views] for _, *views in loader)


def _torchvision_views(v2: Any, case: str, last: list[Any]) -> list[Any]:
    def blurred(image: Image.Image) -> Image.Image:
        return image.filter(ImageFilter.GaussianBlur(random.uniform(0.1, 2)))

    weak = [v2.RandomResizedCrop(SIZE), v2.RandomHorizontalFlip()]
    jitter = v2.RandomApply([v2.ColorJitter(0.4, 0.4, 0.4, 0.1)], 0.8)
    strong = {
        RANDAUGMENT: [v2.RandAugment(fill=128)],
        JITTER: [jitter, v2.RandomGrayscale(0.2), v2.RandomApply([blurred], 0.5)],
    }
    views = [weak] if case == ONE else [weak, weak + strong[case]]
    return [v2.Compose(steps + last) for steps in views]


def pillow(paths: list[Path], case: str) -> Epoch:
    from torchvision import transforms

    views = _torchvision_views(transforms, case, [transforms.PILToTensor()])
    return _epoch(Rows(paths, Image.open, views))  # The files are RGB, so nothing is converted.


def tensors(paths: list[Path], case: str) -> Epoch:
    from torchvision.io import decode_image
    from torchvision.transforms import v2

    return _epoch(Rows(paths, decode_image, _torchvision_views(v2, case, [])))


def albumented(paths: list[Path], case: str) -> Epoch:
    os.environ["NO_ALBUMENTATIONS_UPDATE"] = "1"
    import albumentations as A
    import cv2
    from albumentations.pytorch import ToTensorV2

    cv2.setNumThreads(1)
    moved = {"fill": 128, "interpolation": cv2.INTER_NEAREST, "p": 1}
    still = {"brightness": 0, "contrast": 0, "saturation": 0, "hue": 0, "p": 1}
    operations = [
        A.NoOp(),
        A.AutoContrast(p=1),
        A.Equalize(p=1),
        A.Posterize((4, 7), p=1),
        A.Solarize((0, 1), p=1),
        A.RandomBrightnessContrast((-0.95, -0.05), 0, p=1),
        A.RandomBrightnessContrast(0, (-0.95, -0.05), p=1),
        A.ColorJitter(**still | {"saturation": (0.05, 0.95)}),
        A.Sharpen(p=1),
        A.Rotate(30, **moved),
        *(A.Affine(shear={axis: (-17, 17), other: 0}, **moved) for axis, other in ("xy", "yx")),
        *(A.Affine(translate_percent={a: (-0.3, 0.3), b: 0}, **moved) for a, b in ("xy", "yx")),
    ]
    weak = [A.RandomResizedCrop((SIZE, SIZE)), A.HorizontalFlip()]
    blur = A.GaussianBlur(sigma_limit=(0.1, 2), p=0.5)
    strong = {
        RANDAUGMENT: [A.SomeOf(operations, 2, replace=True)],
        JITTER: [A.ColorJitter(0.4, 0.4, 0.4, 0.1, p=0.8), A.ToGray(p=0.2), blur],
    }

    def view(steps: list[Any]) -> Any:
        composed = A.Compose([*steps, A.Normalize(MEAN, STD), ToTensorV2()])
        return lambda image: composed(image=image)["image"]

    views = [view(weak)] if case == ONE else [view(weak), view(weak + strong[case])]
    return _epoch(Rows(paths, lambda path: cv2.imread(path, cv2.IMREAD_COLOR_RGB), views), True)


def dali(paths: list[Path], case: str) -> Epoch:
    from nvidia.dali import Pipeline, fn

    # Without a queue, none of its work falls into another contender's time.
    serial = {"exec_async": False, "exec_pipelined": False, "prefetch_queue_depth": 1}
    with Pipeline(BATCH, num_threads=1, device_id=None, seed=0, **serial) as pipeline:
        files, labels = fn.readers.file(files=list(map(str, paths)), shuffle_after_epoch=True)
        images = fn.resize(fn.decoders.image_random_crop(files), size=(SIZE, SIZE))
        mean, std = ([255 * value for value in values] for values in (MEAN, STD))
        images = fn.crop_mirror_normalize(images, mean=mean, std=std, mirror=fn.random.coin_flip())
        pipeline.set_outputs(images, labels)
    pipeline.build()
    return lambda: drain(pipeline.run() for _ in range(len(paths) // BATCH))
