"""Tensorpack: a loader as a DataFlow, and a DataFlow as a stream."""

import os
from collections.abc import Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any

from streams.adapters import ranks
from streams.adapters.checks import check_ends, check_tensors, checked_keys, checked_loader
from streams.datasets.elements import SpecLike
from streams.errors import listed, require, warn
from streams.loader import Loader
from streams.spec import UNKNOWN, Length
from streams.stream import Stream
from streams.stream.generators import from_generator

if TYPE_CHECKING:
    from tensorpack import dataflow as flows
else:
    flows = require("tensorpack.dataflow", "streams.adapters.tensorpack")

__all__ = ["dataflow", "from_dataflow"]


def dataflow(
    loader: Loader, *, keys: Sequence[str] | None = None, lists: bool = False
) -> "flows.DataFlow":
    """Return a DataFlow of `loader`'s batches, with a new epoch on each pass.

    Args:
        loader: Keeps the position, which counts the batches that Tensorpack has taken.
        keys: Those that the model has inputs for, since Tensorpack refuses others; by default all.
        lists: Give lists in the order of `keys`, in place of dicts.
    """
    loader = checked_loader(loader, "dataflow()")
    check_ends(loader)
    ranks.follow(loader)
    keys = checked_keys(loader, keys)
    check_tensors(loader, keys, "TensorFlow", text=True)
    return _Flow(loader, keys, lists)


def from_dataflow(
    flow: "flows.DataFlow",
    *,
    sources: Sequence[str] | None = None,
    spec: SpecLike | None = None,
    batch_size: int | None = None,
    length: Length = UNKNOWN,
) -> Stream:
    """Make a stream of a DataFlow's datapoints. It is as reproducible as the DataFlow is.

    The stream calls `reset_state()`, once in each process, so don't call it yourself.

    Args:
        flow: Yields dicts or lists.
        sources: Names the parts of a list; by default the spec's names, or features and targets.
        spec: As for `from_generator`. Without it, one extra pass is begun to take it from.
        batch_size: Batch single examples to this size. Without it, datapoints are whole batches.
        length: The datapoints in a pass. Pass `len(flow)` if that is exact, which it need not be.
    """
    if not isinstance(flow, flows.DataFlow):
        raise TypeError(
            f"from_dataflow needs a DataFlow, not this {type(flow).__name__}. "
            "For other iterables, use streams.from_generator."
        )
    sources = [sources] if isinstance(sources, str) else sources
    return from_generator(_Passes(flow, sources), spec=spec, batch_size=batch_size, length=length)


class _NoLengthError(TypeError, NotImplementedError):
    """Tensorpack knows an unsized DataFlow by the second base, and `list()` by the first."""


class _Flow(flows.DataFlow):
    def __init__(self, loader: Loader, keys: Sequence[str], lists: bool) -> None:
        self.loader, self._keys, self._lists = loader, keys, lists
        self._process = os.getpid()

    def __len__(self) -> int:
        try:
            return len(self.loader)
        except TypeError as error:
            raise _NoLengthError(*error.args) from None

    def __iter__(self) -> Iterator[Any]:
        ranks.follow(self.loader)
        for batch in self.loader:
            point = {key: batch[key] for key in self._keys}
            yield list(point.values()) if self._lists else point

    def reset_state(self) -> None:
        # An exception here would kill the child and leave its parent waiting for ever.
        if os.getpid() != self._process:
            warn(
                "This DataFlow was copied into another process, and every copy gives the same "
                "batches. In place of MultiProcessRunner, pass workers= to the loader."
            )


class _Passes:
    """A generator function over a DataFlow."""

    def __init__(self, flow: "flows.DataFlow", sources: Sequence[str] | None) -> None:
        self.flow, self.sources = flow, sources
        self.__name__ = type(flow).__name__
        self.reset_in: int | None = None

    def __call__(self) -> Iterator[Any]:
        if self.reset_in != os.getpid():
            self.flow.reset_state()
            self.reset_in = os.getpid()
        for point in self.flow:
            if isinstance(point, Mapping):
                yield point
            elif self.sources is None:
                yield tuple(point) if isinstance(point, list) else point
            elif len(point) == len(self.sources):
                yield dict(zip(self.sources, point, strict=True))
            else:
                raise ValueError(
                    f"The DataFlow gave {len(point)} parts for the sources {listed(self.sources)}. "
                    "Name each part."
                )
