"""The order in which the front door's transforms run, for each side and for evaluation."""

from collections.abc import Callable, Iterator, Mapping

from streams.datasets import Dataset
from streams.errors import unknown_name
from streams.spec import Array, Batch, Spec
from streams.transforms.base import Compose, Training, Transform, TransformLike, changed, view_name
from streams.transforms.specs import Specs
from streams.transforms.values import Cast
from streams.transforms.views import Views, deterministic

_SIDES = ("labeled", "unlabeled")


class Pipeline:
    """The transform options of `semi_supervised`.

    Training rows go through `transform`, `augment`, their side's views and `finish`. Evaluated rows
    go through `transform`, `eval_transform` and `finish`.
    """

    def __init__(
        self,
        *,
        transform: TransformLike = None,
        augment: TransformLike | Mapping[str, TransformLike] = None,
        views: Mapping[str, TransformLike] | None = None,
        labeled_views: Mapping[str, TransformLike] | None = None,
        eval_transform: TransformLike = None,
        finish: TransformLike = None,
    ) -> None:
        self.transform = deterministic("transform", transform)
        self.eval_transform = deterministic("eval_transform", eval_transform)
        self.finish = deterministic("finish", finish)
        by_side = augment if isinstance(augment, Mapping) else dict.fromkeys(_SIDES, augment)
        for side in by_side:
            if side not in _SIDES:
                raise unknown_name("side", side, _SIDES, "augment=")
        self.augment = {side: Compose(by_side.get(side)) for side in _SIDES}
        self.views = {
            side: {} if named is None or named == {} else Views(named).views
            for side, named in zip(_SIDES, (labeled_views, views), strict=True)
        }

    def fitted(self, training: Dataset, classes: Callable[[], Array | None]) -> "Pipeline":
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
                    done[path] = step._fit(training_rows(training, Compose(fixed), classes))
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
        transform, augment, finish, *views = applicable(stages, spec)
        if not views:
            return Compose(transform, augment, finish).bound(spec)
        named = dict(zip(self.views[side], views, strict=True))
        return Compose(transform, augment, Views(named, finish=finish)).bound(spec)

    def evaluation(self, spec: Mapping[str, Spec]) -> Compose:
        """Return the steps for evaluated rows of `spec`, refusing those that don't suit it."""
        stages = [self.transform, self.eval_transform, self.finish]
        return Compose(applicable(stages, spec)).bound(spec)

    def describe(self, side: str, spec: Mapping[str, Spec]) -> dict[str, str]:
        """Name the steps that write each source of a side, or of "evaluation". Reads nothing."""
        steps = self.evaluation(spec) if side == "evaluation" else self.training(side, spec)
        return {
            source: " -> ".join(names) or "as stored"
            for source, names in _writers(steps, {source: [] for source in spec}).items()
        }


def training_rows(
    dataset: Dataset,
    before: Compose,
    classes: Callable[[], Array | None] = lambda: None,
    targets: bool = False,
) -> Training:
    """Offer the rows of `dataset` for a fit, after the steps `before`; `targets` on request."""

    def blocks() -> Iterator[Batch]:
        spec = {
            source: row for source, row in dataset.spec.items() if targets or source != "targets"
        }
        return map(applicable([before], spec)[0].bound(spec), dataset.blocks(spec))

    likely = before._bind(Specs(dataset.spec, exact=False))[1]
    written = Compose([step for step in before.steps if not isinstance(step, Cast)]).writes
    return Training(blocks, likely, written, classes, dataset.label_column)


def applicable(stages: list[Compose], spec: Mapping[str, Spec]) -> list[Compose]:
    """Leave out the steps that only work on targets, where the rows have none."""
    if "targets" in spec:
        return stages
    absent, present = {"targets"}, set(spec)
    kept: list[list[Transform]] = [[] for _ in stages]
    for steps, stage in zip(kept, stages, strict=True):
        for step in stage.steps:
            if absent.isdisjoint(step.writes) or not present.isdisjoint(step.writes):
                steps.append(step)
                present.update(set(step.writes) - absent)
            else:
                absent.update(step.writes)
    return [Compose(steps) for steps in kept]


def _writers(steps: Compose, before: dict[str, list[str]]) -> dict[str, list[str]]:
    writers = dict(before)
    for step in steps.steps:
        if isinstance(step, Views):
            writers = {source: [repr(step._start)] for source in step._start.writes} | writers
            writers = {
                source if source in step._shared else view_name(source, name): names
                for name, view in step.views.items()
                for source, names in _writers(Compose(view, step._finishes[name]), writers).items()
            }
            continue
        for source in step.writes:
            if source != "targets" or source in writers:
                writers[source] = [*writers.get(source, []), repr(step)]
    return writers
