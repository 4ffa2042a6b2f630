"""The order in which the front door's transforms run, for each side and for evaluation."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

from streams.compat import Recipe, changed
from streams.datasets import Dataset
from streams.errors import unknown_name
from streams.spec import Array, Spec
from streams.transforms.base import Transform, TransformLike
from streams.transforms.compose import Compose, applicable, deterministic
from streams.transforms.names import TRAINING_SIDES
from streams.transforms.specs import Specs
from streams.transforms.statistics import fitted
from streams.transforms.views import Views


class Pipeline(Recipe):
    """The transform options of `semi_supervised`.

    Training rows go through `transform`, `augment`, their side's views and `finish`. Evaluated rows
    go through `transform`, `eval_transform` and `finish`. Rows without the targets or the `hidden`
    sources skip the steps that work on those alone.
    """

    hidden: tuple[str, ...] = ()

    def __init__(
        self,
        *,
        transform: TransformLike = None,
        augment: TransformLike | Mapping[str, TransformLike] = None,
        views: Mapping[str, TransformLike] | None = None,
        labeled_views: Mapping[str, TransformLike] | None = None,
        eval_transform: TransformLike = None,
        finish: TransformLike = None,
        hidden: tuple[str, ...] = (),
    ) -> None:
        self.hidden = hidden
        self.transform = deterministic("transform", transform)
        self.eval_transform = deterministic("eval_transform", eval_transform)
        self.finish = deterministic("finish", finish)
        by_side = (
            augment if isinstance(augment, Mapping) else dict.fromkeys(TRAINING_SIDES, augment)
        )
        for side in by_side:
            if side not in TRAINING_SIDES:
                raise unknown_name("side", side, TRAINING_SIDES, "augment=")
        self.augment = {side: Compose(by_side.get(side)) for side in TRAINING_SIDES}
        self.views = {
            side: {} if named is None or named == {} else Views(named).views
            for side, named in zip(TRAINING_SIDES, (labeled_views, views), strict=True)
        }

    def fitted(
        self, training: Sequence[Dataset], classes: Callable[[], Array | None]
    ) -> "Pipeline":
        """Return the pipeline with every unfitted step fitted on the rows of `training`.

        A step sees them after the deterministic steps before it; one in `finish` sees them as
        evaluation would. Each such step reads the rows once, and nothing else reads any.
        """
        done: dict[tuple[int, ...], Transform] = {}

        def fit(steps: Compose, *before: Compose) -> Compose:
            earlier = list(Compose(before).steps)
            start = len(earlier)
            for step in steps.steps:
                # Both sides, and all views, share the fit of a step that sees the same rows.
                fixed = [one for one in earlier if not one.random]
                path = tuple(map(id, (*fixed, step)))
                if path not in done:
                    done[path] = fitted(step, training, Compose(fixed), classes, hidden=self.hidden)
                earlier.append(done[path])
            return Compose(earlier[start:])

        transform = fit(self.transform)
        augment = {side: fit(steps, transform) for side, steps in self.augment.items()}
        eval_transform = fit(self.eval_transform, transform)
        return changed(
            self,
            transform=transform,
            augment=augment,
            views={
                side: {name: fit(view, transform, augment[side]) for name, view in views.items()}
                for side, views in self.views.items()
            },
            eval_transform=eval_transform,
            finish=fit(self.finish, transform, eval_transform),
        )

    def training(self, side: str, spec: Mapping[str, Spec]) -> Compose:
        """Return the steps for one side's rows of `spec`, refusing those that don't suit it."""
        stages = [self.transform, self.augment[side], self.finish, *self.views[side].values()]
        transform, augment, finish, *views = applicable(stages, spec, self.hidden)
        if not views:
            return Compose(transform, augment, finish).bound(spec)
        named = dict(zip(self.views[side], views, strict=True))
        return Compose(transform, augment, Views(named, finish=finish)).bound(spec)

    def evaluation(self, spec: Mapping[str, Spec]) -> Compose:
        """Return the steps for evaluated rows of `spec`, refusing those that don't suit it."""
        stages = [self.transform, self.eval_transform, self.finish]
        return Compose(applicable(stages, spec, self.hidden)).bound(spec)

    def describe(self, side: str, spec: Mapping[str, Spec]) -> dict[str, str]:
        """Name the steps that write each source of a side, or of "evaluation". Reads nothing."""
        steps = self.evaluation(spec) if side == "evaluation" else self.training(side, spec)
        writers = steps.plan(Specs(spec)).noted_in({source: [] for source in spec})
        return {source: " -> ".join(names) or "as stored" for source, names in writers.items()}

    def _arguments(self) -> dict[str, Any]:
        views = {"labeled_views": self.views["labeled"], "views": self.views["unlabeled"]}
        return {**vars(self), **views}
