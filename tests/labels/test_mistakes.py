"""What people and spreadsheets get wrong with a label book, and what it says to them."""

from pathlib import Path

import numpy as np
import openpyxl
import pandas
import pytest
from PIL import Image

from streams import LabelBook, open_dataset, select, semi_supervised
from streams.cli import main
from tests.labels.books import ANIMALS, named, names, numbers

pytestmark = pytest.mark.filterwarnings("error")


@pytest.fixture
def book(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return LabelBook("labels.sqlite")


def table(rows=range(9), ids=True):
    """Row n holds its number, and has the id 8 - n."""
    rows = np.array(rows)
    arrays = {"features": np.float32(rows[:, None]), "id": 8 - rows}
    return open_dataset(arrays, sources=["features"], **({"names": "id"} if ids else {}))


def sheet(*lines, path="ask.csv"):
    Path(path).write_text("\n".join(["name,label", *lines]))
    return path


def labeled(dataset, book, **options):
    return numbers(semi_supervised(dataset, labeled=book, **options).train)


MEETINGS = {
    "experiment": lambda book, dataset: select(dataset, labeled=book),
    "ask": lambda book, dataset: book.ask([1, 2], "ask.csv", show=dataset),
}


@pytest.mark.parametrize("meeting", MEETINGS)
@pytest.mark.parametrize("ids", [True, False])
def test_ids_and_row_numbers_are_never_taken_for_each_other(book, meeting, ids):
    MEETINGS[meeting](book, table(ids=ids))
    book.add(sheet("1,cat", "2,dog"))
    for meet in MEETINGS.values():
        with pytest.raises(ValueError, match=f"goes by {'name' if ids else 'row number'}.*names="):
            meet(book, table(ids=not ids))
    assert labeled(table(ids=ids), book) == ([6, 7] if ids else [1, 2])


def test_names_from_a_dataset_are_known_for_ids_before_any_experiment(book):
    book.add(table().names[:2], ANIMALS)
    with pytest.raises(ValueError, match="goes by name"):
        labeled(table(ids=False), book)
    book.export("all.csv")
    (other := LabelBook("other.sqlite")).add("all.csv")
    assert labeled(table(ids=False), other) == [7, 8]
    assert labeled(table(), book) == [0, 1]


def test_an_empty_book_may_change_between_ids_and_numbers(book):
    for ids in (True, False, True):
        select(table(ids=ids), labeled=book)
    book.add([1], ["cat"])
    assert labeled(table(), book) == [7]


def test_asking_fixes_the_order_of_numbered_rows(book):
    book.ask([1, 2], "ask.csv", show=table(ids=False))
    for _ in ("before the answers", "and after"):
        with pytest.raises(ValueError, match="has numbered other rows"):
            select(table(range(8, -1, -1), ids=False), labeled=book)
        book.add(sheet("1,cat", "2,dog"))
    assert labeled(table(ids=False), book) == [1, 2]


def test_the_same_values_in_another_shape_are_the_same_rows(book):
    pictures = np.arange(36.0).reshape(9, 2, 2)
    book.ask([1], "ask.csv", show={"features": pictures})
    book.add([1], ["cat"])
    assert labeled({"features": pictures.reshape(9, 4)}, book) == [4]
    with pytest.raises(ValueError, match="has numbered other rows"):
        select({"features": pictures[::-1, None]}, labeled=book)


def test_people_may_see_pictures_of_numbered_rows_that_train_as_embeddings(book):
    pictures = {"features": np.zeros((9, 4, 4))}
    book.ask([1], "ask.csv", show=pictures)
    book.add([1], ["cat"])
    with pytest.raises(ValueError, match="has numbered other rows"):
        labeled(table(range(10), ids=False), book)
    with pytest.warns(UserWarning, match="from now on count as the same rows"):
        labeled(table(ids=False), book)
    book.ask([2], "ask.csv", show=pictures)
    assert labeled(table(ids=False), book) == [1]


@pytest.mark.parametrize("ids", [{}, {"names": "id"}])
def test_an_experiments_own_datasets_can_be_shown(book, ids):
    first = {"features": np.float32([[0], [1]]), "targets": [0, 1]}
    pool = {"features": np.float32([[10], [11], [12]]), "id": [50, 51, 52]}
    pool = open_dataset(pool, sources=["features"], **ids)
    for row in range(2):
        data = semi_supervised(first, unlabeled=pool, labeled=book)
        book.ask(data.pool_dataset.names[[row]], "ask.csv", show=data.pool_dataset)
        book.ask(data.dataset.names, "ask.csv", show=data.dataset)
        book.add(data.pool_dataset.names[[row]], [1])
    assert labeled(first, book, unlabeled=pool) == [0, 1, 10, 11]


@pytest.mark.parametrize("name", ["02-Jan", "2024-03-04", "1/2/2024", "#NAME?", "7", "TRUE"])
def test_a_name_that_a_spreadsheet_has_altered_is_refused(book, name):
    book.ask(["1-2", "3-4", "007", "true", "a"], "ask.csv")
    with pytest.raises(ValueError, match=r"line 3, .*Nothing was added"):
        book.add(sheet("a,cat", f"{name},cat"))
    assert book.version == 0


def test_rows_that_nobody_asked_about_may_be_answered(book):
    book.ask(["1-2", "007"], "ask.csv")
    book.add(sheet("5-6,cat", "008,cat", "12,cat", "b.jpg,cat", "007,cat", "7,cat"))
    assert len(book.labels()) == 6


def test_a_sheet_that_brings_a_class_says_so(book):
    book.add(sheet("a,cat", "b,dog"))
    with pytest.warns(UserWarning, match=r"classes 'dgo' \(did you mean 'dog'\?\), 'unsure'\."):
        book.add(sheet("c,dgo", "d,unsure"))
    book.add(sheet("c,dog", "d,cat"))
    book.remove(classes=["dgo", "unsure"])
    LabelBook(book.path, classes=["emu"]).add(sheet("e,emu"))
    assert book.classes == ("cat", "dog", "emu")


@pytest.mark.parametrize("path", ["ask.csv", "returned.csv"])
def test_a_sheet_that_overrides_a_newer_label_says_so(book, path):
    LabelBook(book.path, classes=ANIMALS).ask(["a", "b"], "ask.csv")
    book.add(["a"], ["dog"])
    for _ in ("when it is first added", "and when it is added again"):
        with pytest.warns(UserWarning, match="overrides 1 change .* 'a' had 'dog', and now has"):
            book.add(sheet("a,cat", "b,cat", path=path))
        book.add(["a"], ["dog"])
    book.export("all.csv")
    book.add(sheet("a,cat", "b,dog", path="all.csv"))
    assert book.labels() == {"a": "cat", "b": "dog"}


def test_the_command_counts_changed_labels_apart(book, capsys):
    book.add(["a", "b"], ANIMALS)
    assert main(["labels", "add", "labels.sqlite", sheet("a,dog", "c,cat")]) == 0
    assert "labeled 1 row, 1 label changed" in capsys.readouterr().out


def test_a_page_replaces_only_a_page_and_never_outlives_its_sheet(book):
    Path("mine.html").write_text("mine")
    with pytest.raises(FileExistsError, match="no page of rows"):
        book.ask(["r0"], "mine.csv", show=named(2))
    assert not Path("mine.csv").exists()
    book.ask(["r0"], "mine.csv")
    assert Path("mine.html").read_text() == "mine"
    for _ in range(2):
        book.ask(["r0"], "ask.csv", show=named(2))
    book.ask(["r1"], "ask.csv")
    assert not Path("ask.html").exists()


def test_a_page_that_cannot_be_drawn_leaves_the_sheet(book):
    book.ask(["a"], "ask.csv")
    with pytest.raises(ValueError, match="Give it 'features' to show"):
        book.ask([0], "ask.csv", show={"targets": [1]})
    assert "a," in Path("ask.csv").read_text("utf-8-sig").split()


def test_answers_beside_exported_guesses_are_not_written_over(book):
    Path("guesses.csv").write_text("name,guess,p(cat),label\na,cat,1.0,dog\n", "utf-8-sig")
    with pytest.raises(FileExistsError, match="1 answer that the book doesn't"):
        book.export("guesses.csv", guesses=True)


def test_an_answer_in_the_next_column_is_refused_among_others(book):
    rows = [["name", "label", ""], ["a", "cat", ""], ["b", "", "dog"]]
    Path("a.csv").write_text("\n".join(map(",".join, rows)))
    workbook = openpyxl.Workbook()
    for row in rows:
        workbook.active.append(row)
    workbook.save("a.xlsx")
    for path in ("a.csv", "a.xlsx"):
        with pytest.raises(ValueError, match="line 3, has no label, but 'dog' beside it"):
            book.add(path)


def test_the_advice_for_a_label_of_minus_one_works(book):
    with pytest.raises(ValueError, match=r"classes=\['-1'\]"):
        book.add(sheet("r0,-1", "r1,1"))
    LabelBook(book.path, classes=[-1, 1]).add("ask.csv")
    assert labeled(named(3), book) == [0, 1]


def test_guesses_that_were_taken_back_do_not_stop_a_book_of_numbers(book):
    book.add(["r0"], [0.5])
    book.guess(["r1"], [[0, 1]], classes=ANIMALS)
    with pytest.raises(ValueError, match="not read as classes"):
        labeled(named(2), book)
    book.guess(["r1"], [[0, 0]], classes=ANIMALS)
    assert labeled(named(2), book) == [0]


def photographs(*paths):
    for path in map(Path, paths):
        path.parent.mkdir(parents=True, exist_ok=True)
        Image.new("L", (2, 2)).save(path)


@pytest.mark.parametrize("base", [None, 0])
def test_folders_that_are_no_classes_of_the_book_are_pointed_out(book, base):
    photographs("all/2024-06/a.png", "all/2024-07/b.png", "all/2024-07/c.png")
    book.add(["2024-06/a.png", "2024-07/b.png"], ANIMALS)
    with pytest.warns(UserWarning, match=r"folders '2024-06', '2024-07' .* sources=\["):
        semi_supervised("all", labeled=book.at(base=base))
    data = semi_supervised("all", sources=["features"], labeled=book.at(base=base))
    assert data.classes.tolist() == ANIMALS


def test_a_book_may_add_classes_to_those_of_folders(book):
    photographs("all/cat/a.png", "all/dog/b.png", "pool/c.png", "pool/d.png", "pool/e.png")
    for labels in ({"c.png": "ant"}, {"d.png": "bee", "e.png": "Dog"}):
        book.add(labels)
        semi_supervised("all", unlabeled="pool", labeled=book)


def test_the_command_names_the_options_that_it_needs(book, capsys):
    def ask(data, *more):
        status = main(["labels", "ask", f"{data}.sqlite", "ask.csv", "--data", data, *more])
        return status, "".join(capsys.readouterr())

    photographs("all/2024-06/a.png", "all/2024-07/b.png")
    assert "names of the folders). If those are no labels" in ask("all")[1]
    assert ask("all", "--source", "features")[0] == 0
    pandas.DataFrame({"id": names(range(300)), "age": 0.5}).to_csv("t.csv", index=False)
    status, said = ask("t.csv")
    assert (status, "--names" in said) == (1, True)
    status, said = ask("t.csv", "--names", "id")
    assert (status, "--names" in said) == (0, False)


def test_a_listed_number_may_be_a_rows(book):
    Path("rows.txt").write_text("1\n")
    assert main(["labels", "ask", "labels.sqlite", "ask.csv", "--list", "rows.txt"]) == 0
    book.add(sheet("1,cat"))
    assert labeled(table(ids=False), book) == [1]


def test_refusals_name_their_cause(book):
    with pytest.raises(ValueError, match="not a table of numbers"):
        book.guess(["a"], ["cat"], classes=ANIMALS)
    with pytest.raises(FileNotFoundError, match=r"no label book at .*lables\.sqlite"):
        semi_supervised(named(2), labeled="lables.sqlite")
    with pytest.raises(ValueError, match="differs only in a full stop"):
        book.add(["a", "b"], ["dog", "dog."])
    photographs("one/a.png", "other/a.png")
    with pytest.raises(ValueError, match="Rename one of the two files"):
        semi_supervised("one", unlabeled="other", labeled=book)


@pytest.mark.parametrize("name", ["nan", "-1"])
def test_a_category_that_reads_as_no_label_is_a_class_with_a_warning(name):
    dataset = named(6, [0, 1, 2] * 2, [name, *ANIMALS])
    with pytest.warns(UserWarning, match=f"class called '{name}', with 2 rows"):
        assert len(select(dataset, labeled=None).labeled) == 6
    assert len(select(dataset, labeled=None, no_label=name).labeled) == 4
    assert len(select(dataset, labeled=None, no_label=None).labeled) == 6
