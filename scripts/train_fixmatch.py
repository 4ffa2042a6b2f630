"""Train FixMatch (Sohn et al. 2020) with a small network: an example of `views=`.

    python scripts/train_fixmatch.py --dataset mnist --labeled 100 --output runs/fixmatch
    python scripts/train_fixmatch.py --dataset photos/ --labeled 400 --flip --output runs/photos

Each unlabeled image comes twice. Where the network is sure of the weak view's class, that class
is the target for the strong view. `--model baseline` takes the same steps on the labels alone.
"""

import argparse
import math
import sys
from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn.functional import cross_entropy

from experiments.data import class_count, error_rate, open_data, open_rows, run_of
from experiments.options import amount, training_parser, whole
from experiments.ranks import Ranks
from experiments.runs import Run
from experiments.training import Task, Tensors, run_script
from streams import transforms


def make_parser() -> argparse.ArgumentParser:
    """Return the parser of this script's options."""
    parser = training_parser(__doc__, epochs=12, batch_size=32, learning_rate=0.03)
    add = parser.add_argument
    add("--model", choices=["fixmatch", "baseline"], default="fixmatch")
    add("--ratio", type=whole(1), default=4, help="unlabeled rows for each labeled (default: 4)")
    add("--threshold", type=amount, default=0.95, help="how sure is sure (default: 0.95)")
    add("--flip", action="store_true", help="mirror images too: good for clothes, not for digits")
    add(
        "--size",
        type=whole(8),
        default=argparse.SUPPRESS,
        help="train on random crops of this size (default, for a folder of images: 224, or the "
        "shorter side of the first image if that is less)",
    )
    return parser


def prepare(options: argparse.Namespace, ranks: Ranks) -> tuple[Task, Run]:
    """Check `options`, and return what to train and where. Writes nothing."""
    side, crops = image_side(options)
    weak: list[transforms.Transform] = [transforms.Flip()] * options.flip
    if crops:
        weak.append(transforms.ResizedCrop(side, scale=(0.35, 1)))
        whole_image = [transforms.Resize(side, keep_aspect=True), transforms.CenterCrop(side)]
        # Fitting the statistics would decode every photograph before the first step.
        scaled = [transforms.Scale(), transforms.Normalize(0.45, 0.25)]
    else:
        weak.append(transforms.Shift(side // 8, border="reflect"))
        whole_image, scaled = [], [transforms.Normalize()]
    strong = [*weak, transforms.RandAugment(), transforms.Cutout(side // 3)]
    data = open_data(
        options,
        batch_size=options.batch_size,
        unlabeled_batch_size=options.batch_size * options.ratio,
        drop_last=True,
        transform=transforms.ClassIndex(),
        augment={"labeled": weak},
        views={"weak": weak, "strong": strong},
        eval_transform=whole_image,
        finish=[transforms.ChannelsFirst(), *scaled],
        valid_batch_size=100 if crops else 1000,
    )
    loader = data.train if options.model == "fixmatch" else data.labels_only

    ranks.seed(options.seed, epoch=None)
    channels = loader.batch_at(0)["features_labeled"].shape[1]
    model = small_network(channels, class_count(data)).to(ranks.device)

    def cost(batch: Tensors) -> Tensor:
        labeled, targets = batch["features_labeled"], batch["targets_labeled"]
        if options.model == "baseline":
            return cross_entropy(model(labeled), targets)
        with torch.no_grad():
            confidence, guesses = model(batch["features_unlabeled_weak"]).softmax(1).max(1)
        logits = model(torch.cat([labeled, batch["features_unlabeled_strong"]]))
        of_labeled, of_strong = logits.split([len(targets), len(guesses)])
        sure = confidence >= options.threshold
        consistency = (cross_entropy(of_strong, guesses, reduction="none") * sure).mean()
        return cross_entropy(of_labeled, targets) + consistency

    optimizer = torch.optim.SGD(
        model.parameters(), options.learning_rate, momentum=0.9, nesterov=True, weight_decay=5e-4
    )
    task = Task(model, optimizer, loader, cost, cosine, lambda: error_rate(data, model, ranks))
    return task, run_of("fixmatch", options, data, ranks)


def image_side(options: argparse.Namespace) -> tuple[int, bool]:
    """Return the shorter side of the network's images, and whether they are resized crops."""
    dataset = open_rows(options)
    spec, sizes = dataset.spec["features"], sorted(dataset.read([0])["features"][0].shape)
    if len(sizes) not in (2, 3) or sizes[-2] < 8 or spec.dtype != "uint8":
        raise ValueError(
            f"FixMatch needs uint8 images, 8 pixels a side or more, but a row of "
            f"{options.dataset} is {spec}. For other data, use train_ladder.py."
        )
    if "size" in options:
        return options.size, True
    return min(sizes[-2], 224) if spec.ragged else sizes[-2], spec.ragged


def small_network(channels: int, classes: int) -> nn.Module:
    """Return three convolutions and a linear layer, which train in minutes on one core."""
    layers: list[nn.Module] = []
    for width, size, stride in [(16, 5, 2), (32, 3, 2), (64, 3, 1)]:
        convolution = nn.Conv2d(channels, width, size, stride, size // 2, bias=False)
        layers += [convolution, nn.BatchNorm2d(width), nn.ReLU()]
        channels = width
    return nn.Sequential(*layers, nn.AdaptiveMaxPool2d(2), nn.Flatten(), nn.Linear(256, classes))


def cosine(done: float) -> float:
    """Decay the learning rate to 0, which stands in for the paper's average of the weights."""
    return math.cos(done * math.pi / 2)


def main(argv: Sequence[str] | None = None) -> int:
    """Run the script, and return its exit status."""
    return run_script("train_fixmatch", prepare, make_parser().parse_args(argv))


if __name__ == "__main__":
    sys.exit(main())
