"""What the report and a resume tell of promoted guesses, new rows and small budgets."""

import numpy as np
import pytest

from streams import LabelBook, semi_supervised
from streams.sampling import by_length
from streams.transforms import Pad
from tests.labels.books import ANIMALS, named, names

pytestmark = pytest.mark.filterwarnings("error")


def test_the_report_counts_no_guess_as_a_true_class(tmp_path):
    book = LabelBook(tmp_path / "b")
    book.add(names([0, 1]))
    book.guess(names(range(40)), [[1, 0]] * 40, classes=ANIMALS)
    dataset = named(40, np.arange(40) % 2, ANIMALS)
    report = semi_supervised(dataset, labeled=book.at(base=0, promote=0.9)).report()
    counts = [(c["train"], c["pool"], c["labeled"]) for c in report.to_dict()["classes"]]
    assert counts == [(20, 20, 39), (20, 20, 1)]
    assert not report.warnings


def test_a_category_called_nan_draws_one_warning():
    with pytest.warns(UserWarning, match="'nan'"):
        data = semi_supervised(named(6, [0, 1, 2] * 2, ["nan", *ANIMALS]))
    assert len(data.report().warnings) == 1


def test_a_resume_after_rows_arrived_says_that_the_pool_grew(tmp_path):
    book = LabelBook(tmp_path / "b")
    book.add(names([0, 1]), ANIMALS)
    state = semi_supervised(named(60), labeled=book).train.state_dict()
    with pytest.raises(ValueError, match="The pool grew from 60 to 61 rows") as refusal:
        semi_supervised(named(61), labeled=book).train.load_state_dict(state)
    assert "labeled=" not in str(refusal.value)


@pytest.mark.parametrize(
    ("budget", "ranks", "message"),
    [(30, 1, "longer than the budget"), (300, 4, "too few rows"), (300, 1, ""), (1200, 4, "")],
)
def test_the_report_warns_of_a_budget_that_is_too_small(budget, ranks, message):
    rows = {"features": [np.ones(n) for n in range(50, 250)], "targets": np.arange(200) % 2}
    options = {"unlabeled_sampling": by_length(budget=budget), "rank": 0, "world_size": ranks}
    report = semi_supervised(rows, labeled=4, finish=Pad(), **options).report()
    assert [message in warning for warning in report.warnings] == [True] * bool(message)
    assert "of 1 rows" not in repr(report)


def test_bare_weights_are_refused_without_being_printed():
    with pytest.raises(ValueError, match=r"labeled_sampling=<ndarray> is unknown.*weighted"):
        semi_supervised(named(4, [0, 1] * 2), labeled_sampling=np.ones(4))
