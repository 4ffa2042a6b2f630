"""What every adapter refuses before training starts."""

from collections.abc import Iterable

import numpy as np

from streams.errors import unknown_name
from streams.loader import Loader
from streams.spec import INFINITE, Batch, is_ragged

# No framework has a tensor of extended precision. The codes tell it from float64 on any platform.
_EXTENDED = np.dtype(np.longdouble).char + np.dtype(np.clongdouble).char


def checked_loader(loader: object, adapter: str) -> Loader:
    """Return `loader`, or say what `adapter` takes in its place."""
    if not isinstance(loader, Loader):
        raise TypeError(
            f"{adapter} needs a Loader, not this {type(loader).__name__}. Pass data.train, "
            "data.valid or data.test (each is None where that split is absent), or Loader(stream)."
        )
    return loader


def check_ends(loader: Loader, alternative: str = "") -> None:
    """Refuse a loader whose epoch has no end."""
    if loader.length is INFINITE:
        raise ValueError(
            "This loader is endless, so its first epoch would never finish. "
            f"Pass steps_per_epoch= to the loader{alternative}."
        )


def checked_keys(loader: Loader, keys: str | Iterable[str] | None) -> list[str]:
    """Return `keys` as a list (`None` means all), refusing one that the batches lack."""
    if keys is None:
        return list(loader.spec)
    keys = [keys] if isinstance(keys, str) else list(keys)
    for key in keys or [""]:
        if key not in loader.spec:
            raise unknown_name("key", key, loader.spec, "the loader's batches")
    return keys


def first_batch(loader: Loader) -> Batch:
    """Return the whole batch of step 0, which no generator has to be replayed for."""
    return Loader(loader.stream, seed=loader.seed, split=loader.split).batch_at(0)


def check_tensors(
    loader: Loader, keys: Iterable[str], framework: str, *, text: bool = False, lists: bool = False
) -> None:
    """Refuse keys that `framework` cannot hold in a tensor. May load a batch; moves nothing."""
    specs = {key: loader.spec[key] for key in keys}
    leave_out = "or leave it out with sources= or Stream.drop()."
    for key, spec in specs.items():
        if spec.dtype.kind in "USOT":
            if not text:
                way_out = (
                    "Turn it into numbers with finish= (for class names, transforms.ClassIndex()), "
                    + leave_out
                    if key.startswith(("features", "targets"))
                    else "If it only serves groups=, name the other sources beside the selection, "
                    'as in semi_supervised(..., selection=chosen, sources=["features", "targets"]).'
                    " Otherwise number it, with "
                    "finish=transforms.ClassIndex(its_values, source=...)."
                )
                raise TypeError(
                    f"{key!r} holds text or objects ({spec.dtype.name}), and {framework} has no "
                    f"tensor for those. {way_out}"
                )
        elif spec.dtype.kind not in "biufc" or spec.dtype.char in _EXTENDED:
            raise TypeError(
                f"{key!r} has dtype {spec.dtype}, and {framework} has no tensor for that. "
                f"Convert it with finish=, as transforms.Cast('float32') does, {leave_out}"
            )
    # A spec cannot tell ragged rows from rows padded to the longest in their batch.
    if varying := [key for key, spec in specs.items() if None in spec.shape[1:] and not lists]:
        batch, is_torch = first_batch(loader), framework == "PyTorch"
        as_lists = 'pass ragged="list", use a batch size of 1, ' * is_torch
        for key in varying:
            if is_ragged(batch[key]) and not (is_torch and specs[key].shape[0] in (0, 1)):
                raise TypeError(
                    f"The rows of {key!r} may differ in shape in the split {loader.split!r}, so "
                    f"{framework} cannot hold a batch in one tensor. Pad them with "
                    f"finish=transforms.Pad(), resize them, {as_lists}{leave_out}"
                )
