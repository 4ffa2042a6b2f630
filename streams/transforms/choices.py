"""Steps that only some rows get: `Maybe` and `OneOf`."""

from abc import abstractmethod
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from streams.compat import Recipe, changed
from streams.errors import listed, real_number
from streams.seeding import Keys, derive, uniform
from streams.spec import Array, Batch, Spec, fresh, is_ragged
from streams.transforms.axes import told_channels
from streams.transforms.base import (
    AdaptingStep,
    Step,
    Training,
    Transform,
    TransformLike,
    missing_keys,
)
from streams.transforms.builtin import white_of
from streams.transforms.compose import Compose, applicable
from streams.transforms.copies import check_declared
from streams.transforms.images.geometric import starts
from streams.transforms.specs import Specs, observed


class _Choice(Recipe, Transform):
    """Sends each row through one of its `branches`."""

    random = True
    branches: tuple[Compose, ...]
    _withheld: tuple[str, ...] = ()
    _learned = ("_withheld",)

    @property
    @abstractmethod
    def _weights(self) -> Sequence[float]:
        """How likely each branch is."""

    @property
    def row_by_row(self) -> bool:  # type: ignore[override]
        return all(branch.row_by_row for branch in self.branches)

    @property
    def writes(self) -> tuple[str, ...]:
        return Compose(self.branches).writes

    @property
    def _asking(self) -> tuple[Transform, ...]:
        return tuple(one for step in Compose(self.branches).steps for one in step._asking)

    def __call__(self, batch: Batch, keys: Keys | None = None) -> Batch:
        if keys is None:
            raise missing_keys(self)
        return _ChoiceStep(self, observed(batch, {}))(batch, keys)

    def plan(self, specs: Specs) -> Step:
        return _ChoiceStep(self, specs)

    def _followed_by(self, later: Sequence[Transform]) -> Transform:
        return self._with(lambda step: step._followed_by(later))

    def _lacking(self, hidden: tuple[str, ...]) -> Transform:
        return changed(self._with(lambda step: step._lacking(hidden)), _withheld=hidden)

    def _fit(self, training: Training) -> Transform:
        return changed(self, branches=tuple(_fitted(one, training) for one in self.branches))

    def _with(self, change: Callable[[Transform], Transform]) -> Transform:
        branches = tuple(Compose(*map(change, branch.steps)) for branch in self.branches)
        return changed(self, branches=branches)

    def __setattr__(self, name: str, value: object) -> None:
        raise AttributeError(f"{self!r} is immutable. Make another with the {name} that you want.")


class Maybe(_Choice):
    """Run `steps` on each row with probability `p`, and leave the other rows as they are.

    Masks, boxes, `inside` and `geometry` follow. Steps that change the size give ragged rows.
    """

    p: float

    def __init__(self, p: float, steps: TransformLike) -> None:
        vars(self).update(p=real_number("p", p, 0, 1), branches=(Compose(steps), Compose()))

    @property
    def _weights(self) -> Sequence[float]:
        return self.p, 1 - self.p

    def _arguments(self) -> dict[str, Any]:
        return {"p": self.p, "steps": self.branches[0].steps}

    def __repr__(self) -> str:
        return f"Maybe({self.p:g}, {_shown(self.branches[0])})"


class OneOf(_Choice):
    """Run one of `steps` on each row. Each is a transform, a list of them, or `None` for no change.

    Masks, boxes, `inside` and `geometry` follow. Steps that give other sizes give ragged rows.

    Args:
        p: A weight for each. By default all are equally likely.
    """

    p: tuple[float, ...] | None

    def __init__(self, *steps: TransformLike, p: Sequence[float] | None = None) -> None:
        if len(steps) < 2:
            raise TypeError(
                "OneOf needs two or more choices, each an argument of its own: OneOf(a, b), or "
                "OneOf(*choices). A list is one choice, whose steps all run."
            )
        if p is not None:
            given, p = p, tuple(real_number("p", weight) for weight in np.ravel(p).tolist())
            if len(p) != len(steps) or not sum(p):
                raise ValueError(
                    f"p={given!r} doesn't weigh OneOf's {len(steps)} choices. Give a weight for "
                    "each, not all 0. To leave some rows as they are, use Maybe(p, OneOf(...))."
                )
        vars(self).update(p=p, branches=tuple(map(Compose, steps)))

    @property
    def _weights(self) -> Sequence[float]:
        return self.p or [1] * len(self.branches)

    def _arguments(self) -> dict[str, Any]:
        return {"steps": [branch.steps for branch in self.branches], "p": self.p}

    def _remake(self, **arguments: Any) -> None:
        OneOf.__init__(self, *arguments["steps"], p=arguments["p"])

    def __repr__(self) -> str:
        weights = [f"p={self.p}"] if self.p else []
        return f"OneOf({', '.join([*map(_shown, self.branches), *weights])})"


class _ChoiceStep(AdaptingStep):
    transform: _Choice

    def __init__(self, given: _Choice, specs: Specs) -> None:
        # Where one branch asks for `inside` or `geometry`, the rows of all need it.
        self.start = Compose(starts(given._asking)).plan(specs)
        branches = list(given.branches)
        if not specs.guessed:
            branches = applicable(branches, specs, given._withheld)
        chains = self.chains = [branch.plan(self.start.after) for branch in branches]
        afters = [chain.after for chain in chains]
        after = Specs(
            self.start.after, all(one.exact for one in afters), any(one.guessed for one in afters)
        )
        settled = changed(given, branches=tuple(chain.transform for chain in chains))
        super().__init__(settled, specs, after)
        self.settled = not specs.guessed
        self.writes = tuple(dict.fromkeys(n for one in (self.start, *chains) for n in one.writes))
        after.whites = whites = dict(specs.whites)
        for name in self.writes:
            try:
                after[name], whites[name] = self._common(name, afters)
            except ValueError:
                if not after.guessed:  # After a user's function, only a batch can tell.
                    raise

    def _common(self, name: str, afters: Sequence[Specs]) -> tuple[Spec, int | None]:
        """The spec that the rows of `name` from all branches bear out, and their white."""
        if not all(name in after for after in afters):
            raise self._only_some(name)
        rows, whites = [after[name] for after in afters], {white_of(one, name) for one in afters}
        if len(whites) > 1 and len({row.dtype for row in rows}) > 1:
            raise self._unlike(name, "range", rows)
        told = max(rows, key=lambda row: bool(told_channels(row)))
        channels = told_channels(told)
        if any(len(row.shape) != len(told.shape) for row in rows):
            raise self._unlike(name, "number of axes", rows)
        sizes = [set(axis) for axis in zip(*(row.shape for row in rows), strict=True)]
        if any(told_channels(row) not in ([], channels) for row in rows) or any(
            is_channel and len(axis) > 1 for axis, is_channel in zip(sizes, channels, strict=False)
        ):
            raise self._unlike(name, "layout", rows)
        shape = tuple(axis.pop() if len(axis) == 1 else None for axis in sizes)
        dtype = np.result_type(*(row.dtype for row in rows))
        return replace(told, shape=shape, dtype=dtype), whites.pop() if len(whites) == 1 else None

    def run(self, batch: Batch, keys: Any) -> Batch:
        batch = self.start(batch)
        ends = np.cumsum(self.transform._weights)
        chosen = np.searchsorted(ends[:-1] / ends[-1], uniform(keys, 1)[:, 0], "right")
        parts = []
        for number, chain in enumerate(self.chains):
            rows = np.flatnonzero(chosen == number)
            given = {name: array[rows] for name, array in batch.items()}
            own = given if chain.trusted else {name: fresh(array) for name, array in given.items()}
            made = chain(own, derive(keys[rows], "branch", number))
            check_declared(self.transform, self.writes, given, made)
            parts.append((rows, made, given))
        return batch | {name: self._joined(name, parts, len(keys)) for name in self.writes}

    def _joined(self, name: str, parts: list[tuple[Array, Batch, Batch]], count: int) -> Array:
        """Put the rows of `name` back in order. Branches with no rows count too, so that the
        result's form is the same in every batch."""
        if not all(name in made for _, made, _ in parts):
            raise self._only_some(name)
        arrays = [made[name] for _, made, _ in parts]
        dtypes = [one[0].dtype if is_ragged(one) else one.dtype for one in arrays if _is_typed(one)]
        dtype = self.after[name].dtype if self.after.exact else np.result_type(*dtypes or [object])
        shapes = {array.shape[1:] for array in arrays}
        if len(shapes) == 1 and all(array.dtype != object for array in arrays):
            result = np.empty((count, *shapes.pop()), dtype)
            for (rows, _, _), array in zip(parts, arrays, strict=True):
                result[rows] = array
            return result
        result = np.empty(count, object)
        for (rows, _, given), array in zip(parts, arrays, strict=True):
            is_borrowed = array is given.get(name)
            for row, value in zip(rows.tolist(), array, strict=True):
                is_array = isinstance(value, np.ndarray)
                result[row] = value.astype(dtype, "C", copy=is_borrowed) if is_array else value
        return result

    def _only_some(self, name: str) -> ValueError:
        return ValueError(
            f"{self.transform!r} would give {name!r} to some rows only. Add that source in a step "
            "before it, or after it."
        )

    def _unlike(self, name: str, what: str, rows: Sequence[Spec]) -> ValueError:
        return ValueError(
            f"{self.transform!r} would give the rows of {name!r} more than one {what}: "
            f"{listed(dict.fromkeys(map(str, rows)))}. Run the step that changes it on all rows."
        )


def _is_typed(array: Array) -> bool:
    return array.dtype != object or len(array) > 0


def _fitted(branch: Compose, training: Training) -> Compose:
    """Fit each step on the rows as the branch's deterministic steps before it leave them."""
    steps: list[Transform] = []
    for step in branch.steps:
        before = Compose([one for one in steps if not one.random])
        blocks, written = partial(_blocks, training, before), training.written + before.writes
        steps.append(step._fit(replace(training, blocks=blocks, written=written)))
    return Compose(steps)


def _blocks(training: Training, before: Compose) -> Iterator[tuple[Batch, Specs]]:
    for block, specs in training.blocks():
        yield applicable([before], specs, training.withheld)[0].plan(specs).traced(block)


def _shown(branch: Compose) -> str:
    steps = ", ".join(map(repr, branch.steps))
    return f"[{steps}]" if len(branch.steps) > 1 else steps or "None"
