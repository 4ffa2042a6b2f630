"""Fitting a transform on the training rows, as the transforms before it leave them."""

from collections.abc import Callable, Iterator

from streams.datasets import Dataset, inputs_of
from streams.spec import Array, Batch
from streams.transforms.base import Training, Transform
from streams.transforms.compose import Compose, applicable
from streams.transforms.specs import Specs
from streams.transforms.values import Cast


def fitted(
    transform: Transform,
    dataset: Dataset,
    before: Compose,
    classes: Callable[[], Array | None] = lambda: None,
    targets: bool = False,
) -> Transform:
    """Return `transform` with all that it has yet to learn. It sees `targets` only on request."""

    def blocks() -> Iterator[Batch]:
        spec = {
            name: dataset.spec[name] for name in (dataset.spec if targets else inputs_of(dataset))
        }
        return map(applicable([before], spec)[0].bound(spec), dataset.blocks(spec))

    likely = before.plan(Specs(dataset.spec, exact=False)).after
    written = Compose([step for step in before.steps if not isinstance(step, Cast)]).writes
    return transform._fit(Training(blocks, likely, written, classes, dataset.label_column))
