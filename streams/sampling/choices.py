"""The samplings that users name. They are classes, written as the calls that they look like."""

from dataclasses import KW_ONLY, dataclass
from numbers import Integral

from numpy.typing import ArrayLike

from streams.errors import real_number, whole_number
from streams.sampling.base import Sampling, Wanted
from streams.sampling.measures import amounts, extents_of, lengths_of
from streams.schemes import Scheme
from streams.schemes.classes import FewClasses
from streams.schemes.layout import DEFAULT_WINDOW, SMALLEST_BLOCK
from streams.schemes.lengths import Budgeted, ByLength
from streams.schemes.limits import limited
from streams.schemes.weighted import Weighted


class weighted(Sampling):
    """Draw rows with replacement, in proportion to `weights`. An epoch keeps its number of steps.

    Args:
        weights: A number, 0 or more, for each row of the side's dataset. They are copied. Only
            those of the side's own rows count.
    """

    suits_any_rows = False

    def __init__(self, weights: ArrayLike) -> None:
        self.weights = amounts(weights, "weights", "weight")
        if not self.weights.any():
            raise ValueError("No weight is above 0, so no row could be drawn. Give some rows more.")

    def _scheme(self, wanted: Wanted) -> Scheme:
        given, count, rows = len(self.weights), len(wanted.dataset), wanted.rows
        if given != count:
            raise ValueError(
                f"weighted() has {given:,} weights, but that side's dataset has {count:,} rows. "
                "Give one for every row of the dataset"
                + f", and not only for the {given:,} that the side draws from"
                * (given == len(rows))
                + "."
            )
        if len(rows) and not self.weights[rows].any():
            raise ValueError(
                f"All {len(rows):,} rows of that side have the weight 0, so none could be drawn. "
                "Weights go by row number within the dataset: give some of these rows more."
            )
        return wanted.made(Weighted, weights=self.weights[rows])

    def __repr__(self) -> str:
        return f"weighted({len(self.weights):,} weights)"


@dataclass(frozen=True)
class classes_per_batch(Sampling):
    """Put `n` classes in each labeled batch, in equal shares, class by class, as PAWS needs.

    All classes are as likely, whatever their sizes. A row repeats within a batch only where its
    class is smaller than a share. `n` must divide the batch size.
    """

    n: int
    needs_labels = True

    def __post_init__(self) -> None:
        object.__setattr__(self, "n", whole_number("n", self.n, 1))

    def _scheme(self, wanted: Wanted) -> Scheme:
        if wanted.classes is None:
            raise ValueError(
                f"{self!r} needs one class for each row. If the targets are not classes, select "
                "with stratify= naming the classes. By hand, pass classes= to scheme()."
            )
        if wanted.classes.shape != (len(wanted.dataset),):
            raise ValueError(
                f"classes has shape {wanted.classes.shape}, but the dataset has "
                f"{len(wanted.dataset):,} rows. Give one class for every row of the dataset."
            )
        rows = wanted.rows
        return FewClasses(rows, wanted.batch_size, classes=wanted.classes[rows], count=self.n)


@dataclass(frozen=True)
class by_length(Sampling):
    """Batch rows of like length together, each once in a pass, so that little is padding.

    Args:
        source: What gives the lengths, as it is stored: ragged rows, along the axis that varies
            most; text, in characters; or one number for each row, which is the length itself.
        budget: The most that a global batch's rows times its longest length may be. The batch size
            is then only a bound, and a longer row goes alone. Ranks split a batch as
            `numpy.array_split` does, and one that would get nothing repeats one of its rows.
    """

    source: str = "features"
    _: KW_ONLY
    budget: float | None = None

    def __post_init__(self) -> None:
        if not isinstance(self.source, str):
            raise TypeError(
                f"by_length takes the name of a source, not this {type(self.source).__name__}. "
                "Pass a budget as budget=, and put lengths of your own in a source of the dataset."
            )
        if self.budget is not None and not real_number("budget", self.budget):
            raise ValueError("budget=0 holds no row. Pass more, or None for batches of one size.")

    def _scheme(self, wanted: Wanted) -> Scheme:
        rows, source = wanted.rows, self.source
        lengths = lengths_of(wanted.dataset, source, rows)
        if self.budget is None:
            return wanted.made(ByLength, lengths=lengths, source=source)
        budget = float(self.budget)
        return Budgeted(rows, wanted.batch_size, lengths=lengths, source=source, budget=budget)


@dataclass(frozen=True)
class by_block(Sampling):
    """Shuffle blocks of storage and mix their rows, so that each block is read once an epoch.

    Each row comes once in a pass. Rows that fit the window are shuffled as usual. A rank fetches
    its own blocks ahead, from a server or a local file. It is the default for a remote pool.

    Args:
        window: The bytes of the blocks that are in use at once, over all ranks; by default 2 GiB.
            A larger one mixes better.
    """

    window: int | None = None

    def __post_init__(self) -> None:
        if self.window is None:
            return
        if isinstance(self.window, Integral) and self.window < SMALLEST_BLOCK:
            raise ValueError(
                f"window={self.window} counts bytes, and holds no block. Pass at least "
                f"{SMALLEST_BLOCK:,}, such as 512 * 2**20 for 512 MiB."
            )
        limited("window", self.window, SMALLEST_BLOCK)

    def _scheme(self, wanted: Wanted) -> Scheme:
        if (extents := extents_of(wanted.dataset)) is None:
            raise ValueError(
                "by_block needs to know the bytes of the rows without reading them, and this "
                "dataset doesn't tell. Use the usual shuffle, or store it in a format that does."
            )
        return wanted.in_blocks(extents, int(self.window or DEFAULT_WINDOW))
