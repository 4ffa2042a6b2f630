"""Turning a batch into the `(inputs, targets, weights)` that Keras trains on."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from streams.adapters.checks import checked_keys, first_batch
from streams.errors import listed
from streams.loader import Loader
from streams.spec import Array, Batch
from streams.transforms.names import key_of

Inputs = str | Sequence[str] | None

_FEATURES = (key_of("features", "labeled"), key_of("features", "unlabeled"))


class Named:
    """`(inputs, targets)`, where inputs are a dict by key, or the array of a single key.

    Attributes:
        keys: Those that are used.
    """

    def __init__(self, loader: Loader, inputs: Inputs, targets: str | None) -> None:
        self.targets = _targets(loader, targets)
        self.flags = "is_labeled" if self.targets and "is_labeled" in loader.spec else None
        others = [key for key in (self.targets, self.flags) if key]
        rest = [key for key in loader.spec if key not in others]
        self.inputs = checked_keys(loader, rest if inputs is None else inputs)
        self.single = isinstance(inputs, str) or (inputs is None and len(rest) == 1)
        self.keys = [*self.inputs, *others]

    def __call__(self, batch: Batch) -> tuple[Any, ...]:
        inputs = batch[self.inputs[0]] if self.single else {key: batch[key] for key in self.inputs}
        if self.targets is None:
            return (inputs,)
        if self.flags is None:
            return inputs, batch[self.targets]
        targets, labeled = batch[self.targets], batch[self.flags].astype(bool)
        targets[~labeled] = 0  # A weight of 0 doesn't cancel the loss of a NaN, or of class -1.
        return inputs, targets, labeled.astype(np.float32)


class Joined:
    """`(rows of every side, targets, weights)`: unlabeled rows have target 0 and weight 0.

    Attributes:
        keys: Those that are used.
    """

    def __init__(self, loader: Loader, inputs: Inputs, targets: str | None) -> None:
        self.targets = _targets(loader, targets)
        if inputs is None:
            inputs = [key for key in loader.spec if key.startswith(_FEATURES)]
            if loader.split != "train":
                # Evaluation shows the same rows on every side, and each must count once.
                inputs = inputs[:1]
        if not inputs:
            raise ValueError(
                "joined=True joins features_labeled and features_unlabeled, but the batches have "
                f"{listed(loader.spec)}. Name the keys to join with inputs=, or leave joined= out."
            )
        self.inputs = checked_keys(loader, inputs)
        self.labeled = {key for key in self.inputs if "labeled" in key.split("_")[1:]}
        self.keys = [*self.inputs, *filter(None, [self.targets])]
        self(first_batch(loader))

    def __call__(self, batch: Batch) -> tuple[Any, ...]:
        rows = {key: (batch[key].shape[1:], batch[key].dtype) for key in self.inputs}
        if len(set(rows.values())) > 1:
            found = ", ".join(
                f"{key!r} has {shape} {dtype}" for key, (shape, dtype) in rows.items()
            )
            raise ValueError(
                f"joined=True needs rows of one fixed shape and dtype, but {found}. "
                "Make them alike, as finish=transforms.Pad(length) does, or leave joined= out."
            )
        inputs = _joined([batch[key] for key in self.inputs])
        if self.targets is None:
            return (inputs,)
        known, targets, weights = batch[self.targets], [], []
        for key in self.inputs:
            count, labeled = len(batch[key]), key in self.labeled
            targets.append(known if labeled else np.zeros((count, *known.shape[1:]), known.dtype))
            weights.append(np.full(count, labeled, np.float32))
        return inputs, _joined(targets), _joined(weights)


def lone_input(loader: Loader, inputs: Sequence[str]) -> str | None:
    """The one of an evaluation's several `inputs` that a model of one input means, if any."""
    if loader.split == "train" or len(inputs) < 2:
        return None
    numbers = [key_of(source, "labeled") for source in ("rows", "positions")]
    keys = [key for key in inputs if key.endswith("_labeled") and key not in numbers]
    return _FEATURES[0] if _FEATURES[0] in keys else keys[0] if len(keys) == 1 else None


def _targets(loader: Loader, key: str | None) -> str | None:
    if key is not None:
        return checked_keys(loader, [key])[0]
    return next((key for key in ("targets_labeled", "targets") if key in loader.spec), None)


def _joined(arrays: Sequence[Array]) -> Array:
    return arrays[0] if len(arrays) == 1 else np.concatenate(arrays)
