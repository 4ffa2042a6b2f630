"""Several versions of each row, from one read."""

from collections.abc import Iterable, Mapping

from streams.compat import Recipe, changed
from streams.errors import listed
from streams.seeding import Keys, derive
from streams.spec import Batch, fresh
from streams.transforms.base import AdaptingStep, Step, Transform, TransformLike, Writers
from streams.transforms.compose import Compose, deterministic
from streams.transforms.copies import same
from streams.transforms.images.geometric import starts
from streams.transforms.names import Viewed
from streams.transforms.specs import Specs, observed


class Views(Recipe, Transform):
    """Run each of `views` on the same rows, with a draw of its own, and then `finish`.

    The features, and every source that any view writes, come once for each view, under the name
    that `combine` turns into `<source>_<side>_<view>`. Other sources come once. A view's draws
    depend on its name, and not on the other views.
    """

    _learned = ("_finishes",)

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
        self._finishes = dict.fromkeys(self.views, self.finish)  # Planning settles one for each.

    @property
    def writes(self) -> tuple[str, ...]:
        return tuple(Viewed(s, name) for s in _viewed(self.views.values()) for name in self.views)

    @property
    def _asking(self) -> tuple[Transform, ...]:
        steps = Compose(*self.views.values(), self.finish).steps
        return tuple(asking for step in steps for asking in step._asking)

    def __call__(self, batch: Batch, keys: Keys | None = None) -> Batch:
        return _ViewsStep(self, observed(batch, {}))(batch, keys)

    def plan(self, specs: Specs) -> Step:
        return _ViewsStep(self, specs)

    def _lacking(self, hidden: tuple[str, ...]) -> Transform:
        def lacking(steps: Compose) -> Compose:
            return Compose([step._lacking(hidden) for step in steps.steps])

        views = {name: lacking(steps) for name, steps in self.views.items()}
        finishes = {name: lacking(steps) for name, steps in self._finishes.items()}
        return changed(self, views=views, _finishes=finishes)

    def __repr__(self) -> str:
        views = "; ".join(f"{name}: {view!r}" for name, view in self.views.items())
        return f"Views({views})" + (f" -> {self.finish!r}" if self.finish.steps else "")


class _ViewsStep(AdaptingStep):
    transform: Views

    def __init__(self, given: Views, specs: Specs) -> None:
        # Where one view asks for `inside` or `geometry`, all need it, with their own moves.
        self.start = Compose(starts(given._asking)).plan(specs)
        views = self.views = {n: view.plan(self.start.after) for n, view in given.views.items()}
        finishes = self.finishes = {n: given._finishes[n].plan(views[n].after) for n in views}
        # One chain can fuse the end of a view with its finish.
        self.joined = {
            name: view.then(finishes[name])
            for name, view in views.items()
            if view.trusted and view.after.exact and finishes[name].trusted
        }
        self.viewed = _viewed(views.values())
        self.shared = set(self.start.after) - set(self.viewed)
        for step in list(finishes.values())[-1].steps:
            if set(self.viewed).isdisjoint(step.writes) and not self.shared.isdisjoint(step.writes):
                self.shared.update(step.writes)
        after = Specs(exact=all(finish.after.exact for finish in finishes.values()))
        for name, finish in finishes.items():
            if self.start.after.exact:
                self._check_complete(name)
            after.update({self._named(source, name): row for source, row in finish.after.items()})
        settled = [{name: chain.transform for name, chain in c.items()} for c in (views, finishes)]
        super().__init__(changed(given, views=settled[0], _finishes=settled[1]), specs, after)
        written = _viewed([*views.values(), *finishes.values()])
        self.writes = tuple(dict.fromkeys(self._named(s, name) for s in written for name in views))

    def run(self, batch: Batch, keys: Keys | None) -> Batch:
        batch = self.start(batch)
        result: Batch = {}
        for name in self.views:
            branch = None if keys is None else derive(keys, "view", name)
            for source, array in self._finished(name, batch, branch).items():
                if source in self.shared:
                    result.setdefault(source, array)
                else:
                    untouched = array is batch.get(source)
                    result[Viewed(source, name)] = fresh(array) if untouched else array
        return result

    def _finished(self, name: str, batch: Batch, keys: Keys | None) -> Batch:
        view, finish, own = self.views[name], self.finishes[name], batch
        if name in self.joined:
            kept = {source: array for source, array in batch.items() if source not in self.viewed}
            return self.joined[name](kept | batch, keys)
        if not (view.trusted and finish.trusted):
            own = {source: fresh(array) for source, array in batch.items()}
        is_guess = finish.steps and not view.after.exact
        made, hints = view.traced(own, keys) if is_guess else (view(own, keys), None)
        _check_declared(name, self.viewed, batch, made)
        kept = {source: array for source, array in own.items() if source not in self.viewed}
        return finish(kept | made, None, hints and {**self.start.after, **hints})

    def noted_in(self, writers: Writers) -> Writers:
        writers = self.start.noted_in({}) | writers
        return {
            self._named(source, name): steps
            for name, view in self.views.items()
            for source, steps in self.finishes[name].noted_in(view.noted_in(writers)).items()
        }

    def _named(self, source: str, view: str) -> str:
        return source if source in self.shared else Viewed(source, view)

    def _check_complete(self, name: str) -> None:
        present = {"features", "targets", *self.start.after, *self.views[name].writes}
        if absent := set(self.viewed) - present:
            raise ValueError(
                f"Another view adds {listed(sorted(absent))}, but the view {name!r} doesn't. "
                "Every view of a side gives the same sources: add it in each, or in augment=."
            )


def _viewed(views: Iterable[Transform | Step]) -> tuple[str, ...]:
    return tuple(dict.fromkeys(["features", *(source for view in views for source in view.writes)]))


def _check_declared(view: str, viewed: tuple[str, ...], before: Batch, after: Batch) -> None:
    for source in viewed:
        if source in before and source not in after:
            raise ValueError(
                f"The view {view!r} returned no {source!r}, which every view of its side gives. "
                "Return the other sources too: {**sources, 'features': new_features}."
            )
    for source, array in after.items():
        if source not in viewed and not (source in before and same(array, before[source])):
            raise ValueError(
                f"The view {view!r} writes {source!r} without declaring it, so the result has no "
                f"key. Wrap its function in BatchFunction or RowFunction, with "
                f"writes=('features', {source!r})."
            )
