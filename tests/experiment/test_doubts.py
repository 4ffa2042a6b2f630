"""What the front door and the report say of an experiment that may go wrong."""

import numpy as np
import pytest

import streams
from streams import semi_supervised
from tests.formats.hdf5.helpers import write
from tests.helpers import numbered_arrays

pytestmark = pytest.mark.filterwarnings("error::UserWarning")


def signed(count):
    return numbered_arrays(count) | {"targets": np.arange(count) % 3 - 1}


def test_minus_one_in_the_test_split_too_warns_until_it_is_settled():
    with pytest.warns(UserWarning, match=r"test data has it in 3 rows too.*no_label=None"):
        data = semi_supervised(signed(30), labeled=4, test=signed(9))
    assert "in 3 rows too" in data.report().warnings[0]
    chosen = streams.select(signed(30), labeled=6, no_label=None)
    assert not semi_supervised(signed(30), selection=chosen, test=signed(9)).report().warnings


def test_the_report_finds_evaluated_rows_without_a_label():
    report = semi_supervised(numbered_arrays(30), labeled=4, test=signed(9)).report()
    assert [warning[:27] for warning in report.warnings] == ["3 test rows without a label"]


def test_a_skew_that_was_asked_for_is_no_warning():
    budgets = {"labeled": streams.long_tailed(10, 10), "unlabeled": streams.long_tailed(100, 10)}
    assert not semi_supervised(numbered_arrays(400), batch_size=10, **budgets).report().warnings


@pytest.mark.parametrize(
    ("rows", "options", "warns"),
    [
        (21, {}, True),
        (22, {"world_size": 2}, True),
        (22, {}, False),
        (21, {"drop_last": True}, False),
        (21, {"steps_per_epoch": 5}, False),
        (21, {"unlabeled_batch_size": 1}, False),
    ],
)
def test_the_report_finds_a_last_batch_of_one_row(rows, options, warns):
    report = semi_supervised(numbered_arrays(rows), labeled=4, batch_size=10, **options).report()
    assert ["drop_last=True" in warning for warning in report.warnings] == [True] * warns


@pytest.mark.parametrize(
    ("option", "call"),
    [
        ("groups", r"selection=select\(dataset, labeled=\.\.\., groups="),
        ("no_label", r"selection=select\(dataset, labeled=\.\.\., no_label="),
        ("one_row_per_file", r"semi_supervised\(open_dataset\(\.\.\., one_row_per_file="),
        ("labelled", "unexpected keyword argument 'labelled'. Did you mean labeled="),
        ("num_workers", r"dataloader\(data\.train, num_workers=.*pass workers= here"),
        ("shuffle", r"data\.in_order\(\)"),
        ("xyz", r"unexpected keyword argument 'xyz'\.$"),
    ],
)
def test_an_option_of_another_function_is_answered_with_its_call(option, call):
    with pytest.raises(TypeError, match=call):
        semi_supervised(numbered_arrays(10), **{option: 1})


def test_a_second_pools_rows_given_to_with_labels_warn():
    pool = {"features": np.zeros((12, 1), "float32")}
    data = semi_supervised(numbered_arrays(30), labeled=4, unlabeled=pool, with_rows=True)
    rows = data.in_order().batch_at(0)["rows_unlabeled"]
    with pytest.warns(UserWarning, match="counts rows in the first dataset"):
        grown = data.selection.with_labels(rows, rows // 6)
    later = semi_supervised(numbered_arrays(30), selection=grown, unlabeled=pool)
    assert ["first dataset" in warning for warning in later.report().warnings] == [True]


def test_minus_one_among_other_negative_numbers_warns():
    scores = numbered_arrays(30) | {"targets": np.arange(30.0) % 5 - 2}
    with pytest.warns(UserWarning, match="but -2 is a class.*no_label=None"):
        assert len(semi_supervised(scores).report().warnings) == 1


def test_a_marker_is_reported_once():
    ages = numbered_arrays(60) | {"targets": np.tile([-999, 30, 31], 20)}
    with pytest.warns(UserWarning, match="-999"):
        assert len(semi_supervised(ages).report().warnings) == 1


def test_the_report_has_what_only_a_loaded_batch_shows():
    pixels = {"features": np.full((8, 1, 4, 4), 200, "u1"), "targets": np.arange(8) % 2}
    steps = [lambda batch: batch, streams.transforms.Normalize(0.45, 0.22)]
    assert "Scale" in semi_supervised(pixels, transform=steps).report().warnings[0]


def test_too_many_sides_are_refused_at_once():
    with pytest.raises(ValueError, match="at most 1,000"):
        semi_supervised(numbered_arrays(10), unlabeled_sides=10**10)


def test_escape_characters_in_a_name_stay_text(tmp_path):
    arrays = {"X_train": np.zeros((2, 2)), "y_train": [0, 1], "X_unlabeled": np.zeros((2, 2))}
    path = write(tmp_path / "red\x1b[31m.h5", arrays)
    with pytest.warns(UserWarning, match=r"red\\x1b\[31m"):
        semi_supervised(path)
    for refused in (
        lambda: streams.open_dataset(path, "test"),
        lambda: streams.open_dataset(tmp_path / "gone\x1b[31m.h5"),
        lambda: semi_supervised(path, sources=["nothing"]),
    ):
        with pytest.raises((KeyError, OSError), match=r"\\x1b\[31m") as caught:
            refused()
        assert "\x1b" not in str(caught.value)
