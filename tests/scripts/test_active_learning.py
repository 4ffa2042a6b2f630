"""The comparison of ways to choose rows, on the packaged digits."""

import os
import signal

import pytest

import active_learning
from streams import LabelBook
from tests.scripts.helpers import result_in

FLAGS = ["--dataset", "digits", "--seeds", "1", "--rounds", "3", "--steps", "40", "--hidden", "32"]
FLAGS += ["--labeled", "30", "--ask", "20", "--promote", "0.3"]


def run(folder, *more):
    return active_learning.main([*FLAGS, "--output", str(folder), *more])


@pytest.fixture(scope="module")
def unbroken(tmp_path_factory):
    folder = tmp_path_factory.mktemp("active")
    assert run(folder) == 0
    return folder


def test_the_ways_begin_alike_and_then_label_other_rows(unbroken):
    rounds = result_in(unbroken)["rounds"]
    assert [one["labeled"] for one in rounds] == [30, 50, 70] * 3
    assert len({one["error"] for one in rounds[::3]}) == 1
    assert [one["promoted"] > 0 for one in rounds] == [False] * 7 + [True] * 2
    assert rounds[2]["error"] < 0.5
    books = [LabelBook(unbroken / f"{way}-seed1.sqlite") for way in active_learning.WAYS]
    assert len({frozenset(book.labels(1)) for book in books}) == 1
    assert len({frozenset(book.labels()) for book in books}) == 3
    assert (unbroken / "errors.png").stat().st_size


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork and SIGKILL")
@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_killed_after_every_change_to_a_book_it_ends_with_the_same_result(unbroken, tmp_path):
    def deadly(change):
        def changed(book, *arguments, **options):
            marker = tmp_path / f"{change.__name__} {book.path.name} {len(book.labels())}"
            version = change(book, *arguments, **options)
            if "promoted" in marker.name and not marker.exists():
                marker.touch()
                os.kill(os.getpid(), signal.SIGKILL)
            return version

        return changed

    kills = 0
    while kills < 10:
        if not (child := os.fork()):
            try:
                LabelBook.add, LabelBook.guess = deadly(LabelBook.add), deadly(LabelBook.guess)
                os._exit(run(tmp_path / "run"))
            finally:
                os._exit(1)
        if (status := os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])) != -signal.SIGKILL:
            break
        kills += 1
    assert (status, kills >= 7) == (0, True)
    assert result_in(tmp_path / "run") == result_in(unbroken)


def test_a_folder_with_other_settings_is_refused(unbroken, capsys):
    assert run(unbroken, "--ask", "5") == 1
    assert "ask is 20 there and 5 here" in capsys.readouterr().err
