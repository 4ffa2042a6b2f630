"""Tensors on their way to a device, one step ahead of the training loop.

On CUDA a batch is copied on a stream of its own while the step before it runs. Three things make
that safe:

- `pin_memory()` takes its buffer from PyTorch's cache of pinned memory, which hands a buffer out
  again only after the copy from it has ended.
- The loop's stream waits for the event that follows the batch's copies.
- `record_stream` keeps the copying stream from reusing a dropped tensor that the step still reads.
"""

import copy
from collections.abc import Callable, Generator, Iterator, MutableMapping
from functools import cache, partial
from typing import TYPE_CHECKING, Any

from streams.errors import require

if TYPE_CHECKING:
    import torch
else:
    torch = require("torch", "streams.adapters.torch")

# Gives a batch whose copy has begun, ready for use on the caller's stream.
Arrival = Callable[[], Any]


def checked_device(name: Any) -> "torch.device":
    """Return the device that `name` means, if it is here. This does not start CUDA."""
    try:
        device = torch.device(name)
        if device.type != "cuda":
            torch.empty(0, device=device)
        elif (device.index or 0) >= (found := torch.cuda.device_count()):
            raise RuntimeError(f"PyTorch finds {found} CUDA devices")
    except Exception as error:  # Each backend has its own way of being absent.
        cause = str(error).splitlines()[0].split(". ")[0].rstrip(".")
        raise ValueError(
            f"device={name!r} cannot be used: {cause}. Pass one that this machine has, such as "
            '"cpu", or leave device= out.'
        ) from error
    return device


def delivered(
    batches: Iterator[Any], device: "torch.device", collate: Callable[[Any], Any] | None = None
) -> Iterator[Any]:
    """Yield each of `batches` on `device`, once the copy of the next has begun."""
    send = _send_to_cuda if device.type == "cuda" else _send
    waiting: list[Arrival] = []
    try:
        for batch in map(collate, batches) if collate else batches:
            waiting.append(send(batch, device))
            if len(waiting) == 2:
                yield waiting.pop(0)()
    except Exception:
        if waiting:  # The fault belongs to the next step.
            yield waiting.pop()()
        raise
    finally:
        if isinstance(batches, Generator):
            batches.close()
    if waiting:
        yield waiting.pop()()


def _send(batch: Any, device: "torch.device") -> Arrival:
    return partial(_each_tensor, batch, lambda tensor: tensor.to(device))


def _send_to_cuda(batch: Any, device: "torch.device") -> Arrival:
    side = _side_stream(torch.cuda.current_stream(device).device)
    copies = []

    def begin(tensor: "torch.Tensor") -> "torch.Tensor":
        if not tensor.is_cpu or tensor.layout != torch.strided:
            return tensor.to(side.device)  # Only a collate_fn makes these. They cannot be pinned.
        with torch.cuda.stream(side):
            copies.append(tensor.pin_memory().to(side.device, non_blocking=True))
        return copies[-1]

    sent = _each_tensor(batch, begin)
    copied = side.record_event()

    def arrive() -> Any:
        stream = torch.cuda.current_stream(side.device)
        stream.wait_event(copied)
        for tensor in copies:
            tensor.record_stream(stream)
        return sent

    return arrive


@cache
def _side_stream(device: "torch.device") -> Any:
    """One for each device, since memory that a stream has freed serves that stream alone."""
    return torch.cuda.Stream(device)


def _each_tensor(value: Any, change: Callable[["torch.Tensor"], "torch.Tensor"]) -> Any:
    """Return `value` with `change` made to the tensors in its dicts, lists and tuples."""
    if isinstance(value, torch.Tensor):
        return change(value)
    if isinstance(value, MutableMapping):
        changed = copy.copy(value)
        changed.update({key: _each_tensor(item, change) for key, item in value.items()})
        return changed
    if isinstance(value, list | tuple):
        return getattr(value, "_make", type(value))([_each_tensor(item, change) for item in value])
    return value
