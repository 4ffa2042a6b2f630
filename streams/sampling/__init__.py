"""The front door's choices of order. Each makes the scheme of a side."""

from collections.abc import Callable

from streams.schemes import Scheme
from streams.schemes.limits import check_fillable
from streams.schemes.orders import Balanced, Shuffled
from streams.spec import Array, Rows

Sampling = Callable[[Rows, int, Array | None], Scheme]
"""From a side's rows, its batch size, and the class of every row of its dataset if it has any."""


def _cycle(rows: Rows, batch_size: int, classes: Array | None) -> Scheme:
    check_fillable(batch_size)  # It cycles only later, after rows may have been read.
    return Shuffled(rows, batch_size)


def _balanced(rows: Rows, batch_size: int, classes: Array | None) -> Scheme:
    if classes is None:
        raise ValueError(
            "labeled_sampling='balanced' needs one class for each row, and these targets are "
            "not classes. Use 'cycle', or select with stratify= naming the classes."
        )
    return Balanced(rows, batch_size, classes=classes[rows])


SAMPLINGS: dict[str, Sampling] = {"cycle": _cycle, "balanced": _balanced}


def sampling_named(name: str) -> Sampling:
    """Return the sampling that the option `labeled_sampling` asks for."""
    if not isinstance(name, str) or name not in SAMPLINGS:
        choices = " or ".join(map(repr, SAMPLINGS))
        raise ValueError(f"labeled_sampling={name!r} is unknown. Pass {choices}.")
    return SAMPLINGS[name]
