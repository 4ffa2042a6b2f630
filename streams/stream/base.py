"""Streams: an origin, and what happens to each of its batches.

A stream is a recipe. It has no seed and no position, so it can be shared, pickled and extended
freely; a `Loader` iterates it.
"""

import copy
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass

from streams.datasets import Dataset
from streams.errors import listed, unknown_name
from streams.experiment.pipeline import applicable
from streams.schemes import Scheme
from streams.seeding import Keys
from streams.spec import Batch, Length, Spec
from streams.stream.indexed import Indexed
from streams.stream.origins import Load, Origin, Position, Request, Run
from streams.transforms.base import Compose, Transform, TransformLike
from streams.transforms.specs import Specs

# From a source's name to its new name, or to None if it is dropped.
Naming = Callable[[str], str | None]


class Stream:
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

    def _start(self, origin: Origin) -> None:
        self.origin = origin
        self.steps = Compose()
        # Names given before any transform decide what is read, and cost nothing in a step.
        self._keys = {source: source for source in origin.spec}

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
            return () if self.steps.steps else self.origin.known_keys()
        rows = self._bound()[1]
        return tuple(rows) if rows.exact else ()

    def map(self, transform: TransformLike) -> "Stream":
        """Apply a transform, a deterministic function of a batch, or a list of them."""
        steps = Compose(self.steps, transform)
        if steps.random and self.origin.is_combined:
            raise ValueError(
                "A random transform draws for each row of one side, and a combined stream has "
                "several. Map it over each side before combine()."
            )
        mapped = self._with(steps=steps)
        mapped._bound()  # Refuses a transform that doesn't suit the rows.
        return mapped

    def rename(self, names: Mapping[str, str] | None = None, /, **more: str) -> "Stream":
        """Give sources new names, as `rename(features="x")` or `rename({"features": "x"})`."""
        names = {**(names or {}), **more}
        return self.named(_Renaming(names), required=names)

    def keep(self, *sources: str) -> "Stream":
        """Keep only `sources`. Before any `map`, the others are never read."""
        return self.named(_Filter(sources, keep=True), required=sources)

    def drop(self, *sources: str) -> "Stream":
        """Leave out `sources`. Before any `map`, they are never read."""
        return self.named(_Filter(sources, keep=False), required=sources)

    def named(self, naming: Naming, required: Iterable[str] = ()) -> "Stream":
        """Rename or drop each source as a picklable function of its name says."""
        step = _Names(naming, tuple(required))
        if self.steps.steps or self.origin.is_combined:
            if known := self.known_sources:
                step.pairs(known)
            return self.map(step)
        keys = self._keys
        return self._with(_keys={new: keys[old] for old, new in step.pairs(keys)})

    def without(self, source: str) -> "Stream":
        """Never read what would come out as `source`, even for a transform. It may be absent."""
        keys = {key: old for key, old in self._keys.items() if self._final_name(key) != source}
        steps = Compose(*map(_lenient, self.steps.steps))
        (steps,) = applicable([steps], {key: self.origin.spec[old] for key, old in keys.items()})
        unread = self._with(_keys=keys, steps=steps)
        return unread.named(_Filter((source,), keep=False))

    def _final_name(self, key: str) -> str | None:
        name: str | None = key
        for step in self.steps.steps:
            if isinstance(step, _Names) and name is not None:
                name = step.naming(name)
        return name

    def with_origin(self, origin: Origin) -> "Stream":
        """Return this stream on another form of its origin, with the same sources."""
        return self._with(origin=origin)

    def open(self) -> Load:
        """Return a thread-safe function that loads this stream's requests in this process."""
        steps = self._bound()[0]
        load = self._opened(steps)
        if steps._trusted:
            return load

        def load_even_if_empty(request: Request) -> Batch:
            # A rank's last slice may have no rows, which few of users' functions can take.
            if (one_row := self.origin.stand_in(request)) is None:
                return load(request)
            return {key: array[:0].copy() for key, array in load(one_row).items()}

        return load_even_if_empty

    def _opened(self, steps: Compose) -> Load:
        if steps.random:
            read_keyed = self.origin.open_keyed(self._keys)
            return lambda request: steps(*read_keyed(request))
        read = self.origin.open(self._keys)
        return (lambda request: steps(read(request))) if steps.steps else read

    def spec(self, run: Run) -> dict[str, Spec]:
        """Describe each key of a batch, batch axis first. May load one batch to find out."""
        incoming = self.origin.batch_spec(run, self._keys)
        if not self.steps.steps:
            return incoming
        if (rows := self._bound()[1]).exact:
            count = self.origin.rows_per_step(run)
            return {key: Spec((count, *row.shape), row.dtype) for key, row in rows.items()}
        probe = run.apart()
        try:
            requests = self.origin.requests(probe, Position(0, 0, 0), 1)
            batch = self.open()(next(requests))
        finally:
            probe.close()
        return {key: _transformed_spec(key, batch, incoming) for key in batch}

    def _bound(self) -> tuple[Compose, Specs]:
        """Return the steps made ready for the origin's rows, and what is known of their result."""
        if self.origin.is_combined:
            return self.steps.across_sides(), Specs(exact=False)
        rows = Specs({key: self.origin.spec[old] for key, old in self._keys.items()})
        return self.steps._bind(rows)

    def _with(self, **changes: object) -> "Stream":
        changed = copy.copy(self)
        vars(changed).update(changes)
        return changed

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


@dataclass(frozen=True)
class _Renaming:
    names: Mapping[str, str]

    def __call__(self, source: str) -> str:
        return self.names.get(source, source)


@dataclass(frozen=True)
class _Filter:
    sources: tuple[str, ...]
    keep: bool

    def __call__(self, source: str) -> str | None:
        return source if (source in self.sources) == self.keep else None


@dataclass(frozen=True)
class _Names(Transform):
    naming: Naming
    required: tuple[str, ...]
    _trusted = True

    @property
    def writes(self) -> tuple[str, ...]:
        return ()

    def pairs(self, sources: Iterable[str]) -> list[tuple[str, str]]:
        """Return (old, new) for each source that stays."""
        sources = list(sources)
        for source in self.required:
            if source not in sources:
                raise unknown_name("source", source, sources, "the stream")
        olds: dict[str, str] = {}
        for old in sources:
            if (new := self.naming(old)) is not None and olds.setdefault(new, old) != old:
                raise ValueError(
                    f"The sources {olds[new]!r} and {old!r} would both be called {new!r}. "
                    "Rename or drop one of them first."
                )
        if not olds:
            raise ValueError(f"None of {listed(sources) or 'the sources'} would be left. Keep one.")
        return [(old, new) for new, old in olds.items()]

    def _bind(self, spec: Specs) -> tuple[Transform, Specs]:
        pairs = self.pairs(spec) if spec.exact else [(old, self.naming(old)) for old in spec]
        return self, Specs({new: spec[old] for old, new in pairs if new}, exact=spec.exact)

    def __call__(self, batch: Batch, keys: Keys | None = None) -> Batch:
        return {new: batch[old] for old, new in self.pairs(batch)}


def _lenient(step: Transform) -> Transform:
    return _Names(step.naming, ()) if isinstance(step, _Names) else step
