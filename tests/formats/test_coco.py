import json

import numpy as np
import pytest

from streams import open_dataset, semi_supervised
from tests.formats.pictures import numbered, numbers, put

pytestmark = pytest.mark.filterwarnings("error::UserWarning")


def box(image, category, bbox, crowd=0):
    outline = {"segmentation": [[1, 1, 2, 2, 3, 1]], "iscrowd": crowd, "id": 90 + category}
    return {"image_id": image, "category_id": category, "bbox": bbox, **outline}


@pytest.fixture
def document():
    return {
        "images": [
            {"id": n, "file_name": f"{n}.jpg", "height": 6, "width": 8} for n in (30, 9, 25)
        ],
        "categories": [{"id": 18, "name": "dog"}, {"id": 1, "name": "person"}],
        "annotations": [
            box(25, 18, [1, 2, 3, 4]),
            box(30, 1, [0.5, 0, 2, 2]),
            box(9, 1, [0, 0, 8, 6], crowd=1),
            box(25, 1, [4, 1, 1, 1]),
        ],
    }


@pytest.fixture
def opened(tmp_path, document):
    numbered(tmp_path, "train2017/9.jpg", "train2017/25.jpg", "train2017/30.jpg", "val2017/4.jpg")

    def dataset(**options):
        put(tmp_path, "annotations/instances.json", json.dumps(document).encode())
        return open_dataset(tmp_path, index="annotations/instances.json", **options)

    return dataset


def lists(rows):
    return [row.tolist() for row in rows]


def test_boxes_are_corners_with_their_classes_and_crowds_are_dropped(opened):
    dataset = opened()
    batch = dataset.read([0, 1, 2])
    assert (numbers(batch["features"]), dataset.names[0]) == ([2, 0, 1], "train2017/30.jpg")
    assert lists(batch["boxes"]) == [[[0.5, 0, 2.5, 2]], [], [[1, 2, 4, 6], [4, 1, 5, 2]]]
    assert lists(batch["targets"]) == [[0], [], [1, 0]]
    assert dataset.spec["targets"].class_names == ("person", "dog")
    assert (batch["boxes"][1].shape, batch["boxes"][1].dtype) == ((0, 4), np.float32)


def test_an_image_with_no_box_is_labeled_and_the_pool_shows_no_boxes(opened):
    data = semi_supervised(opened(sources=["features", "targets", "boxes", "image_id"]))
    assert data.selection.labeled.tolist() == [0, 1, 2]
    batch = data.train.batch_at(0)
    assert [key for key in batch if "unlabeled" in key] == [
        "features_unlabeled",
        "image_id_unlabeled",
    ]
    assert sorted(batch["image_id_unlabeled"]) == [9, 25, 30]
    assert data.report().to_dict()["warnings"] == []


def test_rows_may_be_named_by_their_ids(opened):
    assert list(opened(names="image_id").names) == ["30", "9", "25"]


def test_a_file_without_annotations_has_no_labels(opened, document):
    del document["annotations"]
    assert opened().sources == ("features",)


@pytest.mark.parametrize("orientation", [5, 6, 7, 8])
def test_boxes_drawn_on_the_stored_pixels_are_turned_with_them(opened, tmp_path, orientation):
    pixels = np.zeros((6, 8), np.uint8)
    pixels[2:6, 1:4] = 255
    put(tmp_path, "train2017/25.jpg", pixels, orientation=orientation, quality=100)
    batch = opened().read([2])
    y, x = np.nonzero(batch["features"][0][0] > 128)
    assert batch["boxes"][0][0].tolist() == [x.min(), y.min(), x.max() + 1, y.max() + 1]


def test_boxes_drawn_on_the_upright_image_stay(opened, tmp_path):
    put(tmp_path, "train2017/25.jpg", np.zeros((8, 6), np.uint8), orientation=6)
    assert opened().read([2])["boxes"][0][0].tolist() == [1, 2, 4, 6]


def test_an_image_of_another_size_is_refused_by_name(opened, document):
    document["images"][2]["width"] = 16
    with pytest.raises(ValueError, match=r"25\.jpg is 6 high and 8 wide, but .* 16 wide"):
        opened().read([2])


@pytest.mark.parametrize(
    ("part", "field", "value", "message"),
    [
        ("images", "file_name", "31.jpg", "the image 30, is '31.jpg', which names no file"),
        ("images", "file_name", "9.jpg", "lists 'train2017/9.jpg' again"),
        ("images", "file_name", "30.png", "names no file .* 'train2017/30.jpg' is like it"),
        ("images", "file_name", "val2017", "names no file"),
        ("images", "id", 9, "two of its images have the id 9"),
        ("images", "height", "tall", r"id 30 has \['tall', 8\] for a height and a width"),
        ("annotations", "image_id", 31, "id 108 has the image_id 31"),
        ("annotations", "category_id", 0, "has the category_id 0, and the ids are 1, 18"),
        ("annotations", "bbox", None, "id 108 has no 'bbox'"),
        ("annotations", "bbox", [1, 2, 3], r"id 108 has \[1, 2, 3\] for \[x, y, width, height\]"),
        ("annotations", "bbox", [4, 4, -2, 1], "id 108 has"),
        ("annotations", "bbox", [4, float("nan"), 2, 1], "id 108 has"),
    ],
)
def test_a_wrong_entry_is_refused_by_its_id(opened, document, part, field, value, message):
    document[part][0][field] = value
    with pytest.raises(ValueError, match=message):
        opened()


@pytest.mark.parametrize(
    ("text", "message"), [(b'{"images": [{"id"', "not whole JSON"), (b"[]", "lists no 'images'")]
)
def test_other_json_is_refused(tmp_path, text, message):
    with pytest.raises(ValueError, match=message):
        open_dataset(numbered(tmp_path, "a.jpg"), index=put(tmp_path, "a.json", text))


@pytest.mark.parametrize(
    ("change", "fault"),
    [
        (lambda x, y, w, h: [x, y, x + w, y + h], "1 of 3 boxes reach far outside"),
        (lambda x, y, w, h: [x / 8, y / 6, w / 8, h / 6], "3 of 3 boxes are no larger than a pix"),
        (lambda x, y, w, h: [x, y, w, h * (w != 3)], "1 of 3 boxes have no area"),
    ],
)
def test_boxes_in_another_form_are_warned_of(opened, document, change, fault):
    for one in document["annotations"]:
        one["bbox"] = change(*one["bbox"])
    with pytest.warns(UserWarning, match=fault):
        data = semi_supervised(opened())
    assert fault in data.report().warnings[0]


def test_a_rare_box_without_an_area_is_left_out_quietly_with_its_class(opened, document):
    document["annotations"] += [box(9, 18, [1, 1, 2, 0]), *[box(30, 1, [0, 0, 8.5, 6])] * 1000]
    batch = opened().read([1, 2])
    assert (lists(batch["targets"]), list(map(len, batch["boxes"]))) == ([[], [1, 0]], [0, 2])
