"""Several versions of each row, from one read."""

from collections.abc import Mapping

import numpy as np

from streams.errors import listed
from streams.seeding import Keys, derive
from streams.spec import Array, Batch, fresh, is_ragged
from streams.transforms.base import Compose, Transform, TransformLike, view_name
from streams.transforms.images.geometric import AllInside
from streams.transforms.specs import Specs, observed


class Views(Transform):
    """Run each of `views` on the same rows, with a draw of its own, and then `finish`.

    The features, and every source that any view writes, come once for each view, under the name
    that `combine` turns into `<source>_<side>_<view>`. Other sources come once. A view's draws
    depend on its name, and not on the other views.
    """

    _trusted = True

    def __init__(self, views: Mapping[str, TransformLike], *, finish: TransformLike = None) -> None:
        if not isinstance(views, Mapping) or not views:
            raise TypeError(
                f"Views need a name each, but got {views!r}. "
                "Pass a dict like {'weak': Flip(), 'strong': [Flip(), RandAugment()]}."
            )
        for name in views:
            if not isinstance(name, str) or not name or "/" in name:
                raise ValueError(
                    f"{name!r} cannot name a view, since it ends the view's keys. "
                    "Use text without a slash, such as 'weak'."
                )
        self.views = {name: Compose(steps) for name, steps in views.items()}
        self.finish = deterministic("finish", finish)
        self.random = any(view.random for view in self.views.values())
        self.row_by_row = all(steps.row_by_row for steps in (*self.views.values(), self.finish))
        self._hints = Specs()
        self._start = Compose()
        self._finishes: dict[str, Compose] = {}
        self._shared: set[str] = set()

    @property
    def writes(self) -> tuple[str, ...]:
        finished = [source for steps in self._finishes.values() for source in steps.writes]
        names = (
            source if source in self._shared else view_name(source, name)
            for source in (*self._viewed, *finished)
            for name in self.views
        )
        return tuple(dict.fromkeys(names))

    @property
    def _viewed(self) -> tuple[str, ...]:
        written = (source for view in self.views.values() for source in view.writes)
        return tuple(dict.fromkeys(("features", *written)))

    @property
    def _asks_inside(self) -> tuple[Transform, ...]:
        steps = Compose(*self.views.values(), self.finish).steps
        return tuple(asking for step in steps for asking in step._asks_inside)

    def __call__(self, batch: Batch, keys: Keys | None = None) -> Batch:
        spec = observed(batch, self._hints)
        ready = self if spec == self._hints else self._bind(spec)[0]
        return ready._run(ready._start(batch), keys)

    def _run(self, batch: Batch, keys: Keys | None) -> Batch:
        viewed = self._viewed
        result: Batch = {}
        for name, view in self.views.items():
            finish = self._finishes[name]
            own = batch
            if not (view._trusted and finish._trusted):
                own = {source: fresh(array) for source, array in batch.items()}
            made = view(own, None if keys is None else derive(keys, "view", name))
            _check_declared(name, viewed, batch, made)
            kept = {source: array for source, array in own.items() if source not in viewed}
            for source, array in finish(kept | made).items():
                if source in self._shared:
                    result.setdefault(source, array)
                else:
                    untouched = array is batch.get(source)
                    result[view_name(source, name)] = fresh(array) if untouched else array
        return result

    def _bind(self, spec: Specs) -> tuple["Views", Specs]:
        ready = Views(self.views, finish=self.finish)
        ready._hints = spec
        # Where one view asks for `inside`, all need it, and their own moves must count in it.
        ready._start, spec = Compose(*map(AllInside, self._asks_inside[:1]))._bind(spec)
        ends = {}
        for name, view in self.views.items():
            ready.views[name], middle = view._bind(spec)
            finish = self._finishes.get(name, self.finish)
            ready._finishes[name], ends[name] = finish._bind(middle)
        viewed = set(ready._viewed)
        ready._shared = set(spec) - viewed
        for step in ready._finishes[name].steps:
            if viewed.isdisjoint(step.writes) and not ready._shared.isdisjoint(step.writes):
                ready._shared.update(step.writes)
        after = Specs(exact=all(end.exact for end in ends.values()))
        for name, end in ends.items():
            if spec.exact:
                ready._check_complete(name, spec)
            for source, row in end.items():
                after[source if source in ready._shared else view_name(source, name)] = row
        return ready, after

    def _check_complete(self, name: str, spec: Specs) -> None:
        absent = set(self._viewed) - {"features", "targets", *spec, *self.views[name].writes}
        if absent:
            raise ValueError(
                f"Another view adds {listed(sorted(absent))}, but the view {name!r} doesn't. "
                "Every view of a side gives the same sources: add it in each, or in augment=."
            )

    def __repr__(self) -> str:
        views = "; ".join(f"{name}: {view!r}" for name, view in self.views.items())
        return f"Views({views})" + (f" -> {self.finish!r}" if self.finish.steps else "")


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


def _check_declared(view: str, viewed: tuple[str, ...], before: Batch, after: Batch) -> None:
    for source in viewed:
        if source in before and source not in after:
            raise ValueError(
                f"The view {view!r} returned no {source!r}, which every view of its side gives. "
                "Return the other sources too: {**sources, 'features': new_features}."
            )
    for source, array in after.items():
        if source not in viewed and not (source in before and _same(array, before[source])):
            raise ValueError(
                f"The view {view!r} writes {source!r} without declaring it, so the result has no "
                f"key. Wrap its function in BatchFunction or RowFunction, with "
                f"writes=('features', {source!r})."
            )


def _same(one: Array, other: Array) -> bool:
    if one is other:
        return True
    if is_ragged(one) or is_ragged(other):
        return all(map(_same, map(np.asarray, one), map(np.asarray, other)))
    floats = one.dtype.kind == other.dtype.kind == "f"
    return np.array_equal(one, other, equal_nan=floats)
