"""Transforms in turn, and the chain of steps that they become."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from copy import copy
from functools import cached_property, partial
from itertools import chain, groupby, takewhile
from typing import Any

import numpy as np

from streams.compat import Recipe, changed
from streams.seeding import Keys, derive
from streams.spec import Batch, Spec, emptied, fresh
from streams.transforms.axes import carried, row_shapes
from streams.transforms.base import (
    AdaptingStep,
    Step,
    Transform,
    TransformLike,
    Writers,
    missing_keys,
)
from streams.transforms.builtin import BuiltinStep
from streams.transforms.copies import Copies, OnCopies, copied
from streams.transforms.functions import BatchFunction, as_rows, checked_mapping
from streams.transforms.fusing import Fused
from streams.transforms.names import check_added_are_free, written_name
from streams.transforms.specs import Specs, is_empty, observed, on_stand_in

Hints = Mapping[str, Spec] | None


class Compose(Recipe, Transform):
    """Transforms run in turn. Nested lists are flattened, and `None` is skipped.

    The n-th random step gets the n-th branch of the keys, so adding or caching deterministic steps
    changes no draw.

    Attributes:
        steps: The transforms.
    """

    _learned = ("_spec",)
    _spec: Mapping[str, Spec] | None = None

    def __init__(self, *steps: TransformLike) -> None:
        self.steps: tuple[Transform, ...] = tuple(_flattened(steps))
        self.random = any(step.random for step in self.steps)
        self.row_by_row = all(step.row_by_row for step in self.steps)

    @property
    def writes(self) -> tuple[str, ...]:
        return _written(self.steps) if self._spec is None else self._chain.writes

    def __call__(self, batch: Batch, keys: Keys | None = None) -> Batch:
        return self._chain(batch, keys)

    def plan(self, specs: Specs) -> "Chain":
        return Chain(self.steps, specs)

    def bound(self, spec: Mapping[str, Spec]) -> "Compose":
        """Return these steps made ready for rows of `spec`, refusing those that don't suit it.

        They learn the layout of images from `Spec.axes`. No function of the user's is called, so
        a step after one is checked on the first batch instead.
        """
        planned = Chain(self.steps, Specs(spec))
        return changed(planned.transform, _spec=dict(spec), _chain=planned)

    @cached_property
    def _chain(self) -> "Chain":
        return self.plan(Specs(self._spec or {}, exact=self._spec is not None))

    def _remake(self, **arguments: Any) -> None:
        Compose.__init__(self, arguments["steps"])

    def __repr__(self) -> str:
        return " -> ".join(map(repr, self.steps))


class Chain(Step):
    """The `steps` of several transforms, each planned for what the one before it gives.

    Runs of steps on images are fused as they come, which changes no pixel. Unless the batch is of
    `one_side`, a user's function may join or count its rows.
    """

    transform: Compose

    def __init__(
        self, transforms: Sequence[Transform], specs: Specs, one_side: bool = True
    ) -> None:
        if not specs.guessed:
            check_added_are_free((one for step in transforms for one in step._asking), specs)
        later = [one._followed_by(transforms[n:]) for n, one in enumerate(transforms, 1)]
        self._hold(list(_in_turn(later, specs)), specs, one_side)

    def then(self, other: "Chain") -> "Chain":
        """Return these steps and those of `other`, which was planned for what they give."""
        if copied(self.after):  # The copies then stay apart until the end.
            return Compose(self.transform, other.transform).plan(self.before)
        joined = copy(self)
        joined._hold([*self.steps, *other.steps], self.before, self.one_side)
        return joined

    def _hold(self, steps: list[Step], specs: Specs, one_side: bool) -> None:
        self.steps = steps
        after = steps[-1].after if steps else specs
        super().__init__(Compose([step.transform for step in steps]), specs, after)
        self._fusions: dict[int, tuple[Step, Fused]] = {}
        self.writes = _written(self.steps)
        self.trusted = all(step.trusted for step in self.steps)
        self.one_side = one_side
        adapting = [n for n, step in enumerate(self.steps) if isinstance(step, AdaptingStep)]
        self._last_adapting = max(adapting, default=0)

    def __call__(self, batch: Batch, keys: Keys | None = None, hints: Hints = None) -> Batch:
        return self._run(batch, keys, hints, self._last_adapting)[0]

    def traced(self, batch: Batch, keys: Keys | None = None) -> tuple[Batch, Specs]:
        """Run the steps, and tell the specs of what they really gave."""
        batch, hints = self._run(batch, keys, None, len(self.steps))
        return batch, observed(batch, hints or self.after)

    def _run(
        self, batch: Batch, keys: Keys | None, hints: Hints, until: int
    ) -> tuple[Batch, Hints]:
        """The plan is a guess after a function, so `hints` follow the rows `until` that step."""
        if not self.trusted and is_empty(batch):
            return self._on_no_rows(batch), None
        branches, done = self._branches(keys), 0
        for number, (step, own) in enumerate(zip(self.steps, branches, strict=True)):
            if number < done:
                continue
            if isinstance(step, AdaptingStep):
                step = step.suited(batch, hints or step.before)
                fused = self._fused(number, step)
                stop = number + len(fused.steps)
                if fused.steps and (made := fused.run(batch, branches[number:stop])):
                    batch, hints, done = made, fused.steps[-1].after, stop
                else:
                    batch, hints = step.run(batch, own), step.after
            elif step.trusted:
                batch = step(batch, own)
                departed = number < until and hints and hints is not step.before
                hints = _planned(step.transform, Specs(hints, False)).after if departed else None
            elif number >= until or step.after.exact:
                batch, hints = self._checked(step, batch, own), None
            else:
                shapes = row_shapes(batch)
                batch = self._checked(step, batch, own)
                hints = carried(hints or step.after, shapes, batch)
        return batch, hints

    def _branches(self, keys: Keys | None) -> list[Keys | None]:
        """The keys of each step."""
        branches: list[Keys | None] = []
        drawn = 0
        for step in self.steps:
            if step.random and keys is None:
                raise missing_keys(step.transform)
            branches.append(derive(keys, drawn) if step.random and keys is not None else None)
            drawn += step.random
        return branches

    def _fused(self, number: int, first: Step) -> Fused:
        """The pass that starts at a step, which is `first` now that it suits the batch."""
        known = self._fusions.get(number)
        if known is None or known[0] is not first:
            rest: Iterable[Step] = self.steps[number + 1 :]
            if first is not self.steps[number]:
                builtins = takewhile(lambda step: isinstance(step, BuiltinStep), rest)
                rest = _in_turn((step.transform for step in builtins), first.after)
            known = self._fusions[number] = first, Fused(chain([first], rest))
        return known[1]

    def noted_in(self, writers: Writers) -> Writers:
        for step in self.steps:
            writers = step.noted_in(writers)
        return writers

    def _on_no_rows(self, batch: Batch) -> Batch:
        """Few users' functions work on no rows, so each shows its result on a stand-in row."""
        specs = observed(batch, self.before)
        for step in self.steps:
            if step.trusted:
                step = _planned(step.transform, specs)
                batch = step(batch, np.zeros(0, np.uint64))
                specs = observed(batch, step.after)
            else:
                one = on_stand_in(partial(self._checked, step), specs)
                batch, specs = emptied(one), observed(one, specs)
        return batch

    def _checked(self, step: Step, before: Batch, keys: Keys | None) -> Batch:
        """Run a user's step, refuse a change in the number of rows, and copy what others hold."""
        after = checked_mapping(step.transform, step(before, keys))
        counts = {len(array) for array in before.values()} if self.one_side else None
        unclaimed, names = set(map(id, before.values())), {name: name for name in before}
        result = {}
        for name, rows in after.items():
            array = as_rows(rows)
            if counts and (array.ndim == 0 or len(array) not in counts):
                found = f"{len(array)} rows" if array.ndim else "a single value"
                raise ValueError(
                    f"The transform {step.transform!r} gave {found} of {name!r} for a batch of "
                    f"{max(counts)}. A transform must keep every row: choose rows with the "
                    "selection, and ask for several versions of a row with views=."
                )
            passed_on = id(array) in unclaimed and array.dtype != object and array.flags.writeable
            unclaimed.discard(id(array))
            result[names.get(name) or written_name(name)] = array if passed_on else fresh(array)
        return result


def deterministic(option: str, steps: TransformLike) -> Compose:
    """Compose the `steps` of an option that also runs in evaluation, where nothing may draw."""
    composed = Compose(steps)
    for step in composed.steps:
        if step.random:
            raise ValueError(
                f"{option}= holds {step!r}, which is random, but it runs on held-out rows too and "
                "must give the same result each time. Move that step to augment= or views=."
            )
    return composed


def applicable(
    stages: list[Compose], spec: Mapping[str, Spec], hidden: Iterable[str] = ()
) -> list[Compose]:
    """Leave out the steps that only work on targets or `hidden` sources that the rows lack."""
    absent, present = {"targets", *hidden} - set(spec), set(spec)
    if not absent:
        return stages
    lacking = tuple(sorted(absent - {"targets"}))
    kept: list[list[Transform]] = [[] for _ in stages]
    for steps, stage in zip(kept, stages, strict=True):
        for step in stage.steps:
            if absent.isdisjoint(step.writes) or not present.isdisjoint(step.writes):
                steps.append(step._lacking(lacking) if lacking else step)
                present.update(set(step.writes) - absent)
            else:
                absent.update(step.writes)
    return [Compose(steps) for steps in kept]


def _planned(transform: Transform, specs: Specs) -> Step:
    return type(transform).plan(transform, specs)  # A user's own may have an attribute `plan`.


def _in_turn(transforms: Iterable[Transform], specs: Specs) -> Iterator[Step]:
    """Plan each for what the last gives. Rows with copies are taken apart for a whole run."""
    for writes, run in groupby(transforms, lambda transform: bool(transform.writes)):
        for transform in run:
            if writes and (isinstance(transform, Copies) or copied(specs)):
                step: Step = OnCopies(Compose(transform, *run), specs)  # noqa: B031
            else:
                step = _planned(transform, specs)
            yield step
            specs = step.after


def _written(steps: Iterable[Transform | Step]) -> tuple[str, ...]:
    return tuple(dict.fromkeys(source for step in steps for source in step.writes))


def _flattened(steps: Iterable[TransformLike]) -> Iterator[Transform]:
    for step in steps:
        if isinstance(step, Compose):
            yield from step.steps
        elif isinstance(step, Transform):
            yield step
        elif isinstance(step, type):
            raise TypeError(f"{step.__name__} is a class. Pass {step.__name__}(), with brackets.")
        elif hasattr(step, "set_random_state") or hasattr(step, "set_random_seed"):
            raise TypeError(
                f"This {type(step).__name__} works on one row, and draws from a generator of its "
                "own, which no seed or state here would fix. Call it in a RowFunction(function, "
                "random=True), and seed it there from the row's generator."
            )
        elif callable(step):
            yield BatchFunction(step)
        elif isinstance(step, list | tuple):
            yield from _flattened(step)
        elif step is not None:
            raise TypeError(f"{step!r} is not a transform. Pass a transform, a function or a list.")
