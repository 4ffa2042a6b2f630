"""Renaming and dropping sources, and giving them the name of their side."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field

from streams.compat import Recipe
from streams.errors import listed, unknown_name
from streams.seeding import Keys
from streams.spec import Batch, fresh
from streams.transforms.base import Step, Transform
from streams.transforms.names import key_of, unlabeled_sides, written_name
from streams.transforms.specs import Specs


@dataclass(frozen=True)
class Naming(Recipe, Transform):
    """New names for a batch's sources.

    Attributes:
        renames: The new name of some sources, or `None` to drop one.
        only: Whether to drop all others.
        required: Whether each of those sources must be there.
        side: The side whose keys to give, if any. The mixed pass has the side "".
    """

    renames: Mapping[str, str | None] = field(default_factory=dict)
    only: bool = False
    required: bool = True
    side: str | None = None

    writes = ()

    def new_name(self, old: str) -> str | None:
        """What the source `old` becomes, or `None` if it is dropped."""
        if self.side is not None:
            return key_of(old, self.side) if self.side else old.replace("/", "_")
        new = self.renames.get(old, None if self.only else old)
        return old if new == old else new and written_name(new)

    def olds(self, sources: Iterable[str], complete: bool = True) -> dict[str, str]:
        """Return `{new name: old}`. If `sources` are `complete`, it checks the result."""
        sources = list(sources)
        for source in self.renames if complete and self.required else ():
            if source not in sources:
                raise unknown_name("source", source, sources, "the stream")
        olds: dict[str, str] = {}
        for old in sources:
            new = self.new_name(old)
            if new is not None and olds.setdefault(new, old) != old and complete:
                raise ValueError(
                    f"The sources {olds[new]!r} and {old!r} would both be called {new!r}. "
                    "Rename or drop one of them first."
                )
        if complete and not olds:
            raise ValueError(f"None of {listed(sources) or 'the sources'} would be left. Keep one.")
        return olds

    def __call__(self, batch: Batch, keys: Keys | None = None) -> Batch:
        return {new: batch[old] for new, old in self.olds(batch).items()}

    def plan(self, specs: Specs) -> Step:
        olds = self.olds(specs, specs.exact)
        return _Named(
            self, specs, Specs({new: specs[old] for new, old in olds.items()}, specs.exact)
        )


@dataclass(frozen=True)
class BothSides(Recipe, Transform):
    """Shows one batch under the keys of every side, so that evaluation runs the training code."""

    unlabeled_sides: int
    hidden: tuple[str, ...] = ()

    def _copies(self, sources: Iterable[str]) -> list[tuple[str, str]]:
        """Return (side, source) for each source that each side shows."""
        truth = [name + suffix for name in ("targets", *self.hidden) for suffix in ("", "_lengths")]
        return [
            (side, source)
            for side in ["labeled", *unlabeled_sides(self.unlabeled_sides)]
            for source in sources
            if source not in (["positions"] if side == "labeled" else truth)
        ]

    def __call__(self, batch: Batch, keys: Keys | None = None) -> Batch:
        return {
            key_of(source, side): batch[source] if side == "labeled" else fresh(batch[source])
            for side, source in self._copies(batch)
        }

    def plan(self, specs: Specs) -> Step:
        after = {key_of(source, side): specs[source] for side, source in self._copies(specs)}
        return _Named(self, specs, Specs(after, specs.exact))


class _Named(Step):
    trusted = True
