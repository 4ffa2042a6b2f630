"""Orders beyond a plain shuffle, for `labeled_sampling=` and `unlabeled_sampling=`.

Each keeps an instant seek, the same number of steps in every epoch, and the same batches under any
workers and ranks. A loader's state names it, with its settings.
"""

from streams.sampling.base import SAMPLINGS as SAMPLINGS
from streams.sampling.base import Sampling
from streams.sampling.choices import by_block, by_length, classes_per_batch, weighted

__all__ = ["Sampling", "by_block", "by_length", "classes_per_batch", "weighted"]
