"""The global generators, which users' own code in a worker process may draw from."""

import random
import sys

import numpy as np


def seed_global_generators(key: int) -> None:
    """Seed them for one batch. Forked workers would all draw the same numbers, in every epoch."""
    random.seed(key)
    # Two of these given the same 32 bits would draw the same numbers.
    np.random.seed(key >> 32)  # noqa: NPY002
    if torch := sys.modules.get("torch"):
        torch.default_generator.manual_seed(key % 2**32)
