"""What an experiment trains on, and what would spoil it."""

import copy
from typing import Any

from streams.errors import hearing
from streams.report.facts import Experiment, doubts, gather
from streams.report.findings import findings
from streams.report.render import as_html, as_text

__all__ = ["Report"]


class Report:
    """The data, the selection and the batches of an experiment, with warnings.

    Print it in a terminal, display it in a notebook, or log `to_dict()`. Making one reads the
    labels and a sample of the other sources, and moves no loader. With `duplicates=True` it reads
    every row once, to find evaluated rows that equal a training row.
    """

    def __init__(self, data: Experiment, *, duplicates: bool = False) -> None:
        with hearing(quiet=True) as heard:  # Some steps find their doubts in a first batch.
            self._facts = gather(data, duplicates)
        self._facts["warnings"] = list(
            dict.fromkeys([*doubts(data), *heard, *findings(self._facts)])
        )

    @property
    def warnings(self) -> tuple[str, ...]:
        """What may spoil the experiment, a sentence or two each."""
        return tuple(self._facts["warnings"])

    def to_dict(self) -> dict[str, Any]:
        """Every fact, with no table cut short, as plain JSON values."""
        return copy.deepcopy(self._facts)

    def __repr__(self) -> str:
        return as_text(self._facts)

    def _repr_html_(self) -> str:
        return as_html(self._facts)
