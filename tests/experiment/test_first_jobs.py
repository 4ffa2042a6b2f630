"""What a new user meets in a first job with masks, a table or recordings."""

import pickle
import re
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import streams
from streams import transforms as T
from streams.cli import main


@pytest.fixture
def cracks(tmp_path):
    """Six images of their own sizes. The first four have masks in black and white."""
    for folder in ("images", "masks"):
        (tmp_path / folder).mkdir()
    for n in range(6):
        mask = np.zeros((4 + n, 6), np.uint8)
        Image.fromarray(mask).save(tmp_path / f"images/{n}.png")
        mask[1] = 255
        if n < 4:
            Image.fromarray(mask).save(tmp_path / f"masks/{n}.png")
    return streams.open_dataset(tmp_path)


@pytest.fixture
def dataloader():
    return pytest.importorskip("streams.adapters.torch").dataloader


def farms():
    farm = np.repeat(list("abcd"), 3)
    return streams.open_dataset({"features": np.eye(12), "targets": [0, 1] * 6, "farm": farm})


def test_batches_of_one_row_are_stacked_and_larger_ones_name_their_split(cracks, dataloader):
    def valid(size):
        return streams.semi_supervised(cracks, valid=2, valid_batch_size=size).valid

    for batch, arrays in zip(dataloader(valid(1)), valid(1), strict=True):
        assert batch["targets_labeled"].tolist() == [arrays["targets_labeled"][0].tolist()]
    assert isinstance(next(iter(dataloader(valid(1), ragged="list")))["targets_labeled"], list)
    with pytest.raises(TypeError, match=r"""split 'valid'.*ragged="list\""""):
        dataloader(valid(2))
    with pytest.raises(TypeError, match="Pass num_workers="):
        dataloader(valid(1), workers=2)


def test_the_manuals_binary_masks_keep_padding_and_missing_masks(cracks):
    page = (Path(__file__).parents[2] / "docs/photographs.md").read_text("utf-8")
    exec(re.search(r"(?s)def white_to_one.*?binary = .*?\n", page)[0], made := dict(globals()))
    data = streams.semi_supervised(
        cracks, transform=made["binary"], augment=T.Crop(12, inside=True), batch_size=4
    )
    batch = data.train.batch_at(0)
    masks, inside = batch["targets_labeled"], batch["inside_labeled"]
    assert (set(masks[inside]), set(masks[~inside])) == ({0, 1}, {255})
    [rest] = data.in_order("unlabeled", targets=True)
    assert [set(mask.flat) for mask in rest["targets_labeled"]] == [{255}, {255}]


def test_a_batch_function_that_trips_on_ragged_rows_is_told_so(cracks):
    binary = T.BatchFunction(lambda batch: {"targets": batch["targets"] > 127}, writes="targets")
    with pytest.raises(ValueError, match=r"'targets' ragged.*RowFunction"):
        binary(cracks.read([0, 1]))


@pytest.mark.parametrize(("writes", "text"), [(None, "perhaps copy"), ("features", "as stored")])
def test_the_report_doubts_what_a_function_does_not_declare(writes, text):
    rows = {"features": np.zeros((4, 1, 6, 6), np.uint8), "targets": [0, 1, 0, 1]}
    function = pickle.loads(pickle.dumps(T.RowFunction(dict.copy, writes=writes)))
    data = streams.semi_supervised(rows, transform=function, augment=[T.Shift(1), T.Flip()])
    keys = data.report().to_dict()["keys"]["train"]
    assert keys["targets_labeled"] == text
    assert keys["features_labeled"].count("as a function left it") == 1


def test_the_way_out_of_text_groups_works(dataloader):
    table = farms()
    chosen = streams.select(table, labeled=2, groups="farm", stratify=None)
    with pytest.raises(TypeError, match=r'selection=chosen, sources=\["features", "targets"\]'):
        dataloader(streams.semi_supervised(table, selection=chosen).train)
    numbers = T.ClassIndex(list("abcd"), source="farm")
    dataloader(streams.semi_supervised(table, selection=chosen, finish=numbers).train)
    data = streams.semi_supervised(table, selection=chosen, sources=["features", "targets"])
    assert len(next(iter(dataloader(data.train)))) == 3


def test_a_budget_past_the_groups_suggests_counting_rows():
    with pytest.raises(ValueError, match=r"at most 4\. To count rows, pass label_by=.row."):
        streams.select(farms(), labeled=6, groups="farm", stratify=None)
    assert len(streams.select(farms(), labeled=6, groups="farm", label_by="row").labeled) == 6


def test_a_book_of_recordings_is_applied_before_they_are_cut(tmp_path):
    recordings = streams.open_dataset(
        {"features": np.zeros((3, 8, 2)), "id": list("abc")}, names="id"
    )
    book = streams.LabelBook(tmp_path / "book.sqlite")
    book.add(["a", "b"], ["owl", "wren"])
    with pytest.raises(ValueError, match="Label first, then cut"):
        streams.semi_supervised(streams.windows(recordings, 4), labeled=book)
    cut = streams.windows(streams.select(recordings, labeled=book).apply(recordings), 4)
    assert streams.semi_supervised(cut).selection.labeled.tolist() == [0, 1, 2, 3]


def test_one_step_is_singular():
    data = streams.semi_supervised(farms())
    assert "1 step an epoch" in repr(data)
    assert "1 step an epoch" in repr(data.train)


def test_a_refused_sheet_declares_no_classes(tmp_path):
    book, sheet = streams.LabelBook(tmp_path / "book.sqlite"), tmp_path / "sheet.csv"
    command = ["labels", "add", str(book.path), str(sheet), "--classes", "owl,wren"]
    sheet.write_text("name,label\na,Owl\n")
    assert main(command)
    assert (book.version, book.classes) == (0, ())
    sheet.write_text("name,label\na,wren\n")
    assert not main(command)
    assert (book.version, book.classes, book.labels()) == (1, ("owl", "wren"), {"a": "wren"})
