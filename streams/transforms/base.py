"""What every transform offers, and the step that it becomes for rows of known specs.

A transform says what to do. `plan` makes it a step, once for a stream: that
refuses rows that don't suit it, decides all that the specs can decide, and tells what it gives.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from streams.seeding import Keys
from streams.spec import Array, Batch, Spec
from streams.transforms.specs import Specs, observed

Writers = dict[str, list[str]]
"""For each source, the steps that have written it, as text."""


@dataclass(frozen=True)
class Training:
    """What a transform may learn from.

    Attributes:
        blocks: Gives the training rows as the steps before it leave them, with their specs.
        written: The sources whose values those steps change.
        classes: Gives the stored value of each class.
        label_column: The column of the targets that holds the class, where they have several.
        withheld: The sources that are truth, and that those rows lack.
    """

    blocks: Callable[[], Iterable[tuple[Batch, Specs]]]
    written: tuple[str, ...]
    classes: Callable[[], Array | None]
    label_column: int | None
    withheld: tuple[str, ...]


class Transform(ABC):
    """An immutable function from one side's sources, without suffixes, to others.

    A transform of your own needs `__call__`, and `writes` unless that is just `features`.

    Attributes:
        random: Whether it draws. If so, it takes all its randomness from a key for each row.
        row_by_row: Whether a row's result is the same in any batch, so that a cache may keep it.
    """

    random: bool = False
    row_by_row: bool = True

    @property
    def writes(self) -> tuple[str, ...]:
        """The sources that it changes or adds."""
        return ("features",)

    @abstractmethod
    def __call__(self, batch: Batch, keys: Keys | None = None) -> Batch:
        """Return a new dict of the same rows. `keys` is given if the transform is `random`."""

    def plan(self, specs: Specs) -> "Step":
        """Return this transform made ready for rows of `specs`, or refuse them. Reads no rows."""
        return Step(self, specs, Specs(specs, exact=False))

    @property
    def _asking(self) -> tuple["Transform", ...]:
        """The transforms, itself or within it, that were given `inside` or `geometry=True`."""
        return ()

    def _followed_by(self, later: Sequence["Transform"]) -> "Transform":
        """Return this transform as the `later` ones need it."""
        return self

    def _lacking(self, hidden: tuple[str, ...]) -> "Transform":
        """Return this transform for a side whose rows come without the `hidden` sources."""
        return self

    def _join(self, fused: Any, spec: Specs) -> bool:
        """Offer its work on rows of `spec` to a `fusing.Fused`. Return whether that took it."""
        return False

    def _fit(self, training: Training) -> "Transform":
        """Return this transform with all that it has yet to learn from `training`."""
        return self

    def __repr__(self) -> str:
        return type(self).__name__


TransformLike = Transform | Callable[[Batch], Mapping[str, Any]] | Iterable[Any] | None


class Step:
    """A transform made ready for rows of known specs. A pickle holds the transform, not its step.

    Attributes:
        transform: The transform, with whatever planning has settled.
        before: The specs of the rows that it gets.
        after: The specs of those that it gives.
        writes: The sources that it changes or adds.
        trusted: Whether it leaves its input unchanged, and gives fresh arrays of the same rows, of
            none too. Any other step has its result checked, and never meets an empty batch.
    """

    trusted = False

    def __init__(self, transform: Transform, before: Specs, after: Specs) -> None:
        self.transform, self.before, self.after = transform, before, after
        self.random, self.writes = transform.random, transform.writes

    def __call__(self, batch: Batch, keys: Keys | None = None) -> Batch:
        return self.transform(batch, keys) if self.random else self.transform(batch)

    def warp(self, keys: Keys, sizes: tuple[int, ...]) -> Array | None:
        """Tell where it would move the pixels of images of spatial `sizes`, without touching any.

        For each key, an affine matrix takes (*place, 1) in the image to the same in the result.
        Places follow the spatial axes, from the first pixel's corner. `None` if it isn't geometric.
        """
        return None

    def noted_in(self, writers: Writers) -> Writers:
        """Return `writers` as this step leaves them."""
        written = [source for source in self.writes if source != "targets" or source in writers]
        return writers | {name: [*writers.get(name, []), self._note(name)] for name in written}

    def _note(self, source: str) -> str:
        """What the report says of this step, among the writers of `source`."""
        return repr(self.transform)


class AdaptingStep(Step, ABC):
    """A step of the library's own, which is planned again for a batch that departs from its specs.

    Attributes:
        settled: Whether it may run as it is on a batch that bears its specs out.
    """

    trusted = settled = True
    _latest: "AdaptingStep | None" = None

    def __call__(self, batch: Batch, keys: Keys | None = None) -> Batch:
        return self.suited(batch, self.before).run(batch, keys)

    def suited(self, batch: Batch, hints: Mapping[str, Spec]) -> "AdaptingStep":
        """Return the step that suits `batch`, of whose rows the `hints` tell what they can."""
        specs = observed(batch, hints)
        if self.settled and specs == self.before:
            return self
        step = self._latest
        if step is None or specs != step.before:
            step = self._latest = type(self)(self.transform, specs)  # type: ignore[call-arg]
        return step

    @abstractmethod
    def run(self, batch: Batch, keys: Keys | None) -> Batch:
        """Transform a batch that bears its specs out."""


def missing_keys(transform: Transform) -> TypeError:
    """Return the error for a random transform that was called without keys."""
    return TypeError(
        f"{transform!r} is random, and needs a key for each row. Let a Loader run it, or call it "
        "as transform(batch, keys) with keys = np.arange(rows, dtype=np.uint64)."
    )
