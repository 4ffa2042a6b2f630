"""Streams: an origin, and what happens to each of its batches.

A stream has no seed and no position, so it can be shared, pickled and extended
freely; a `Loader` iterates it.
"""

from collections.abc import Mapping
from contextlib import closing
from dataclasses import replace
from functools import cached_property, reduce
from typing import Any

from streams.compat import Recipe, changed
from streams.datasets import Dataset
from streams.schemes import Scheme
from streams.spec import Batch, Length, Spec, emptied
from streams.stream.indexed import Indexed
from streams.stream.naming import Naming
from streams.stream.origins import Load, Origin, Position, Request, Run
from streams.transforms.base import TransformLike
from streams.transforms.compose import Chain, Compose, applicable
from streams.transforms.specs import Specs


class Stream(Recipe):
    """The batches that `scheme` draws from `dataset`. Every method returns a new stream.

    Attributes:
        origin: Where the rows come from.
        steps: The transforms that follow.
    """

    def __init__(self, dataset: Dataset, scheme: Scheme) -> None:
        if not isinstance(dataset, Dataset) or not isinstance(scheme, Scheme):
            raise TypeError(
                f"Stream needs a Dataset and a scheme, not {type(dataset).__name__} and "
                f"{type(scheme).__name__}. Write Stream(open_dataset(...), Shuffled(rows, size))."
            )
        if scheme.reach > len(dataset):
            raise ValueError(
                f"The scheme reaches row {scheme.reach - 1}, but the dataset has {len(dataset):,} "
                "rows. Use row numbers counted within the split."
            )
        self._start(Indexed(dataset, scheme))

    @classmethod
    def of(cls, origin: Origin) -> "Stream":
        """Return the stream of an origin other than a dataset."""
        stream = cls.__new__(cls)
        stream._start(origin)
        return stream

    def _start(self, origin: Origin, steps: TransformLike = None, wanted: Any = None) -> None:
        self.steps = Compose(steps)
        # Names given before any transform decide what is read, and cost nothing in a step.
        self._wanted = {source: source for source in origin.spec} if wanted is None else wanted
        self.origin = origin.giving(self._wanted.values())

    def _remake(self, **arguments: Any) -> None:
        self._start(**arguments)

    def _arguments(self) -> dict[str, Any]:
        return {"origin": self.origin, "steps": self.steps.steps, "wanted": self._wanted}

    @property
    def length(self) -> Length:
        """The number of steps in an epoch, or `INFINITE` or `UNKNOWN`."""
        return self.origin.length

    @property
    def sources(self) -> tuple[str, ...]:
        """The keys of a batch. After a function of your own, finding them loads one batch."""
        return self.known_sources or tuple(self.spec(Run()))

    @property
    def known_sources(self) -> tuple[str, ...]:
        """The keys that are known without loading: none after a function of the user's."""
        if self.origin.is_combined:
            return () if self.steps.steps else self.origin.known_sources()
        return tuple(self._chain.after) if self._chain.after.exact else ()

    def map(self, transform: TransformLike) -> "Stream":
        """Apply a transform, a deterministic function of a batch, or a list of them."""
        steps = Compose(self.steps, transform)
        if steps.random and self.origin.is_combined:
            raise ValueError(
                "A random transform draws for each row of one side, and a combined stream has "
                "several. Map it over each side before combine()."
            )
        return self._with(steps, self._wanted)

    def rename(self, names: Mapping[str, str] | None = None, /, **more: str) -> "Stream":
        """Give sources new names, as `rename(features="x")` or `rename({"features": "x"})`."""
        return self.named(Naming({**(names or {}), **more}))

    def keep(self, *sources: str) -> "Stream":
        """Keep only `sources`. Before any `map`, the others are never read."""
        return self.named(Naming({source: source for source in sources}, only=True))

    def drop(self, *sources: str) -> "Stream":
        """Leave out `sources`. Before any `map`, they are never read."""
        return self.named(Naming(dict.fromkeys(sources)))

    def named(self, naming: Naming) -> "Stream":
        """Rename or drop sources as `naming` says."""
        if self.steps.steps or self.origin.is_combined:
            if known := self.known_sources:
                naming.olds(known)
            return self.map(naming)
        olds = naming.olds(self._wanted)
        return self._with(self.steps, {new: self._wanted[old] for new, old in olds.items()})

    def without(self, source: str) -> "Stream":
        """Never read what would come out as `source`, even for a transform. It may be absent."""
        wanted = {name: old for name, old in self._wanted.items() if self._final(name) != source}
        lenient = [
            replace(s, required=False) if isinstance(s, Naming) else s for s in self.steps.steps
        ]
        (steps,) = applicable([Compose(lenient)], self._specs(wanted), self._wanted.keys() - wanted)
        return self._with(steps, wanted).named(Naming({source: None}, required=False))

    def without_truth(self) -> "Stream":
        """Never read the targets, nor the hidden sources."""
        hidden = [name for name, spec in self._specs(self._wanted).items() if spec.hidden]
        return reduce(Stream.without, filter(None, map(self._final, hidden)), self).without(
            "targets"
        )

    def _final(self, name: str | None) -> str | None:
        for step in self.steps.steps:
            if isinstance(step, Naming) and name is not None:
                name = step.new_name(name)
        return name

    def with_origin(self, origin: Origin) -> "Stream":
        """Return this stream on another form of its origin, with the same sources."""
        return changed(self, origin=origin.giving(self._wanted.values()))

    def open(self) -> Load:
        """Return a thread-safe function that loads this stream's requests in this process."""
        chain, load = self._chain, self._opened()
        if chain.trusted:
            return load

        def load_even_if_empty(request: Request) -> Batch:
            # A rank's last slice may have no rows. A real one suits users' functions best.
            one_row = self.origin.stand_in(request)
            return load(request) if one_row is None else emptied(load(one_row))

        return load_even_if_empty

    def _opened(self) -> Load:
        chain = self._chain
        if chain.random:
            read_keyed = self.origin.open_keyed(self._wanted)
            return lambda request: chain(*read_keyed(request))
        read = self.origin.open(self._wanted)
        return (lambda request: chain(read(request))) if chain.steps else read

    def spec(self, run: Run) -> dict[str, Spec]:
        """Describe each key of a batch, batch axis first. May load one batch to find out."""
        incoming = self.origin.batch_spec(run, self._wanted)
        if not self.steps.steps:
            return incoming
        if (rows := self._chain.after).exact:
            count = self.origin.rows_per_step(run)
            return {key: Spec((count, *row.shape), row.dtype) for key, row in rows.items()}
        with closing(run.apart()) as probe:
            requests = self.origin.requests(probe, Position(0, 0, 0), 1)
            batch = self.open()(next(requests))
        specs = {key: _transformed_spec(key, batch, incoming) for key in batch}
        if rows.guessed and not self.steps.row_by_row:
            # `Pad()` follows a function, whose rows may differ in size even if no stored ones do.
            for key in specs.keys() & {k.replace("_lengths", "") for k in specs if "_lengths" in k}:
                count, *row = specs[key].shape
                if None not in row:
                    specs[key] = Spec((count, *[None] * len(row)), specs[key].dtype)
        return specs

    @cached_property
    def _chain(self) -> Chain:
        return self._planned(self.steps, self._wanted)

    def _planned(self, steps: Compose, wanted: Mapping[str, str]) -> Chain:
        if self.origin.is_combined:
            return Chain(steps.steps, Specs(exact=False), one_side=False)
        return steps.plan(self._specs(wanted))

    def _specs(self, wanted: Mapping[str, str]) -> Specs:
        return Specs({name: self.origin.spec[source] for name, source in wanted.items()})

    def _with(self, steps: Compose, wanted: Mapping[str, str]) -> "Stream":
        """Planning now refuses a transform that doesn't suit the rows."""
        origin, chain = self.origin.giving(wanted.values()), self._planned(steps, wanted)
        return changed(self, origin=origin, steps=steps, _wanted=wanted, _chain=chain)

    def __iter__(self) -> None:
        raise TypeError("A stream has no seed or position of its own. Iterate Loader(stream).")

    def __repr__(self) -> str:
        return f"<Stream of {self.origin!r}, then {len(self.steps.steps)} transforms>"


def _transformed_spec(key: str, batch: Batch, incoming: Mapping[str, Spec]) -> Spec:
    """Tell from one batch what all are like: an axis that varied before may still vary."""
    array = batch[key]
    row = Spec.of(array)
    if not array.ndim:
        return Spec((), array.dtype)
    if key in incoming:
        related = [incoming[key]]
    else:
        related = [spec for name, spec in incoming.items() if key.startswith(name)]
        related = related or list(incoming.values())
    steady = all(spec.shape[:1] == (len(array),) for spec in related)
    shape = row.shape
    for spec in related:
        if None in spec.shape[1:] and len(spec.shape) == 1 + len(shape):
            shape = tuple(n if m else None for n, m in zip(shape, spec.shape[1:], strict=True))
        elif None in spec.shape[1:]:
            shape = (None,) * len(shape)
    return Spec((len(array) if steady else None, *shape), row.dtype)
