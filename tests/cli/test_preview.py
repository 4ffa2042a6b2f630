import json
import re

import h5py
import numpy as np
import pytest
from PIL import Image, ImageFont
from scipy import ndimage

from streams import Source, open_dataset, select, semi_supervised
from streams import transforms as T
from streams.cli import main
from streams.report.lettering import lettering
from streams.report.picture import draw
from streams.report.views_picture import draw_views


@pytest.fixture(autouse=True)
def _empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def run(words):
    return main(["preview", *words.split()])


def test_it_prints_the_report_and_the_first_batch(capsys):
    assert run("digits --labeled 50 --batch-size 20 --seed 1") == 0
    text = " ".join(capsys.readouterr().out.split())
    assert text.startswith("digits: 1,500 training rows")
    assert select(open_dataset("digits"), labeled=50, seed=1).fingerprint in text
    assert "an epoch 75 steps" in text
    assert "features_unlabeled (20, 1, 8, 8) uint8" in text


def test_it_takes_a_saved_selection_and_prints_json(capsys):
    select(open_dataset("digits"), labeled=30, valid=100).save("a.json")
    assert run("digits --selection a.json --json") == 0
    rows = json.loads(capsys.readouterr().out)["rows"]
    assert (rows["labeled"], rows["valid"], rows["test"]) == (30, 100, 297)


@pytest.mark.parametrize(
    "shape", [(), (7,), (64,), (9, 5), (1, 8, 8), (3, 8, 8), (8, 8, 3), (5, 6, 7), (1, 5, 600, 7)]
)
def test_the_picture_has_a_line_for_each_class(shape):
    classes = np.arange(30) % 3
    with h5py.File("rows.h5", "w") as file:
        file["features"] = np.multiply.outer(classes * 0.5 - 3, np.ones(shape))
        file["targets"] = classes
    assert run("rows.h5 --labeled 6 --batch-size 5 --picture rows.png") == 0
    with Image.open("rows.png") as picture:
        greys = np.asarray(picture.convert("L"))
    assert greys[[50, 109, 168], 34].tolist() == [0, 128, 255]


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("gone.h5", "gone.h5"),
        ("digits --labeled 5000", "at most"),
        ("digits --selection a.json --labeled 5", "--labeled would be ignored"),
        ("digits --picture a.txt", "End it in .png"),
    ],
)
def test_a_refusal_is_one_line(capsys, words, message):
    assert run(words) == 1
    [line] = capsys.readouterr().err.splitlines()
    assert message in line


def write(path, **arrays):
    with h5py.File(path, "w") as file:
        file.update(arrays)


@pytest.mark.parametrize("more", ["", "--protocol usb"])
def test_it_takes_other_data_to_test_on_to_validate_on_and_as_the_pool(capsys, more):
    for name, count in {"rows": 30, "test": 7, "valid": 5}.items():
        write(f"{name}.h5", a=np.zeros((count, 2)), b=np.arange(count) % 3)
    write("year=2020.h5", a=np.zeros((44, 2)))
    common = f"rows.h5 --source features=a --source targets=b --labeled 6 --json {more}"
    for words, expected in {
        "--test test.h5 --valid valid.h5 --unlabeled year=2020.h5": (44, 5, 7),
        "--test test.h5 --valid 3 --unlabeled 20": (20, 3, 7),
    }.items():
        assert run(f"{common} {words}") == 0
        rows = json.loads(capsys.readouterr().out)["rows"]
        assert (rows["pool"], rows["valid"], rows["test"]) == expected
    with pytest.raises(SystemExit):
        run(f"{common} --unlabeled gone.h5")
    assert "no such file" in capsys.readouterr().err


@pytest.mark.parametrize("has_fonts", [True, False])
def test_no_letter_of_a_name_is_drawn_as_a_box(has_fonts, monkeypatch):
    if not has_fonts:
        monkeypatch.setattr("streams.report.lettering._FONTS", ())
    font, names = lettering(["élan", "e\u0301lan", "кот", "猫"], 15)
    assert bytes(font.getmask("\uffff")) not in {bytes(font.getmask(c)) for c in "".join(names)}
    assert names[0] == names[1]
    if font.getname() != ImageFont.load_default(15).getname():
        assert names[0] == "élan"


@pytest.mark.parametrize(
    ("source", "image", "mask"),
    [
        ("targets", (8, 8), (8, 8)),
        ("targets", (3, 8, 8), (1, 8, 8)),
        ("targets", (8, 8, 3), (8, 8, 3)),
        ("targets", (3, 8, 8), (5, 8, 8)),
        ("targets", (1, 5, 8, 8), (5, 8, 8)),
        ("mask", (8, 8, 3), (8, 8)),
        ("outline", (1, 8, 8), (8, 8)),
    ],
)
def test_masks_are_drawn_over_their_images(source, image, mask):
    masks = np.zeros((6, *mask), np.uint8)
    np.moveaxis(masks, 1 + mask.index(8), 1)[:, :4] = 1
    arrays = {"features": np.zeros((6, *image), np.uint8), "targets": np.zeros(6), source: masks}
    sources = {name: Source(kind="mask") if name == "outline" else name for name in arrays}
    dataset = open_dataset(arrays, sources=sources)
    data = semi_supervised(dataset, selection=select(dataset, labeled=2, stratify=None))
    draw(data.dataset, data.selection, data.train.batch_at(0), "rows.png")
    with Image.open("rows.png") as picture:
        assert np.asarray(picture)[[50, 95], 50].tolist() == [[128, 0, 0], [0, 0, 0]]


@pytest.mark.parametrize(
    "words",
    [
        *(
            f"digits --labeled {more}"
            for more in (
                *("0", "150%", "0.001%", "1499", "5000", "per_class:500", "1=900"),
                *("50 --unlabeled 10", "50 --unlabeled per_class:1", "50 --valid 1500"),
                *("per_class:2 --shares proportional", "per_class:2 --stratify none"),
                *("50 --protocol usb --stratify none", "50 --mismatch 0.5"),
                *("50 --classes 1,2 --mismatch 0.5 --unlabeled 1400", "50 --stratify features"),
                *("50 --stratify multilabel", "50 --drop-last --batch-size 5000"),
            )
        ),
        *(f"odd.h5 --labeled 5 --source features=x --source targets={y}" for y in "xyz"),
        "odd.h5 --source features=x",
        "odd.h5 --source targets=x",
    ],
)
def test_advice_is_given_in_flags(capsys, words):
    write("odd.h5", x=np.arange(30) / 7, y=np.ones((30, 3)), z=np.ones((30, 4, 4)))
    assert run(words) == 1
    message = capsys.readouterr().err
    assert "--" in message
    assert not re.search(r"None|select\(|(?<!--source )\b[a-z_]+=", message), message


def test_a_pool_of_another_format_gets_only_the_options_that_apply_to_it(tmp_path):
    (tmp_path / "a.csv").write_text("age;mass;label\n1,5;2;x\n2,5;3;y\n")
    np.save(tmp_path / "pool.npy", np.zeros((3, 2), "f4"))
    files = [str(tmp_path / "a.csv"), "--unlabeled", str(tmp_path / "pool.npy")]
    assert main(["preview", *files, "--decimal", ","]) == 0


def extent(colour, path="rows.png"):
    """The width and the height of the first patch of `colour` in the picture, and their number."""
    with Image.open(path) as picture:
        patches, count = ndimage.label((np.asarray(picture) == colour).all(-1))
    down, across = ndimage.find_objects(patches)[0]
    return across.stop - across.start, down.stop - down.start, count


def test_with_transforms_it_draws_each_view_and_copy_in_proportion(tmp_path, capsys):
    features = np.zeros((8, 3, 300, 600), np.uint8) + np.uint8([[[10]], [[20]], [[30]]])
    write("rows.h5", features=features, targets=np.arange(8) % 2)
    (tmp_path / "steps.py").write_text(
        "from streams import transforms as T\n"
        "def twice(batch): return {**batch, 'features': batch['features'] * 2}\n"
        "views = {'wide': [T.Crop((100, 200)), T.Grayscale(1)],\n"
        "         'local': T.Repeat(4, [T.Crop(50), twice])}\n"
        "finish = [T.Scale(), T.Flatten()]\n"
    )
    assert run("rows.h5 --labeled 2 --batch-size 2 --transforms steps.py --picture rows.png") == 0
    assert "features_unlabeled_local (2, 4, 7500)" in " ".join(capsys.readouterr().out.split())
    assert extent((10, 20, 30)) == (168, 84, 2 + 3)
    assert extent((20, 40, 60)) == (42, 42, 3 * 4)
    with Image.open("rows.png") as picture:
        assert (np.asarray(picture) == 18).all(-1).sum() >= 3 * 168 * 84


def test_boxes_and_masks_are_drawn_where_a_view_has_moved_them():
    mask = np.zeros((4, 84, 84), np.uint8)
    mask[:, 60:70, :20] = 1
    arrays = {
        "features": np.zeros((4, 3, 84, 84), np.uint8),
        "mask": mask,
        "boxes": np.tile(np.float32([[10, 10, 40, 30], [-1, -1, -1, -1]]), (4, 1, 1)),
        "targets": np.tile([2, -1], (4, 1)),
    }
    kinds = {name: Source(kind=name, hidden=True) for name in ("mask", "boxes")}
    dataset = open_dataset(arrays, sources={name: name for name in arrays} | kinds)
    selection = select(dataset, labeled=1, stratify=None)
    data = semi_supervised(dataset, selection=selection, augment=T.Flip(1))
    draw_views(data, "rows.png")
    assert extent((0, 90, 255)) == (61, 41, 2)  # The pool shows neither.
    assert extent((128, 0, 0)) == (40, 20, 2)
    with Image.open("rows.png") as picture:
        stored, view = (np.asarray(picture)[40:208, left : left + 168] for left in (16, 200))
    np.testing.assert_array_equal(view[100:], stored[100:, ::-1])
    assert [np.flatnonzero(one[55, :, 2])[0] for one in (stored, view)] == [20, 88]


def test_a_file_that_sets_no_transform_is_refused(tmp_path, capsys):
    (tmp_path / "steps.py").write_text("weak = None")
    assert run("digits --transforms steps.py") == 1
    assert "sets none of transform, augment, views" in capsys.readouterr().err
