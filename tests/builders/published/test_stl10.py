import numpy as np
import pytest

import streams
from streams.builders import build
from tests.builders.helpers import (
    NOT_PUBLISHED,
    class_names,
    everything,
    numbered_images,
    peak_bytes,
    write_files,
    write_tar,
)

pytestmark = pytest.mark.filterwarnings(NOT_PUBLISHED)
IMAGES = {
    split: numbered_images(rows, (3, 96, 96), rows)
    for split, rows in {"test": 160, "unlabeled": 12, "train": 10}.items()
}


def stl10_files(**changes):
    files = {f"{split}_X.bin": images.swapaxes(2, 3).tobytes() for split, images in IMAGES.items()}
    files |= {"train_y.bin": bytes(range(1, 11)), "test_y.bin": bytes(range(1, 11)) * 16}
    files["class_names.txt"] = "\n".join("abcdefghij").encode()
    files |= {f"{name}.bin": data for name, data in changes.items()}
    return {f"stl10_binary/{name}": data for name, data in files.items()}


@pytest.mark.parametrize("write", [write_tar, write_files])
def test_images_are_upright_and_classes_count_from_zero(tmp_path, write):
    path = build("stl10", folder=write(tmp_path / "in", stl10_files()))
    for split, images in IMAGES.items():
        np.testing.assert_array_equal(everything(path, split)["features"], images)
    assert everything(path, "test")["targets"][:, 0].tolist() == list(range(10)) * 16
    assert class_names(path) == list("abcdefghij")


def test_the_unlabeled_part_has_no_targets_and_serves_as_the_pool(tmp_path):
    build("stl10", folder=write_files(tmp_path / "in", stl10_files()))
    pool = streams.open_dataset("stl10", "unlabeled")
    assert pool.sources == ("features",)
    data = streams.semi_supervised("stl10", labeled=10, unlabeled=pool, batch_size=4)
    seen = [row for batch in data.train for row in batch["features_unlabeled"][:, 0, 0, 0]]
    assert sorted(seen) == list(range(12, 24))


def test_a_large_part_of_an_archive_is_never_held_whole(tmp_path):
    archive = write_tar(tmp_path / "in", stl10_files(unlabeled_X=bytes(2000 * 3 * 96 * 96)))
    assert peak_bytes(lambda: build("stl10", folder=archive)) < 30 << 20


@pytest.mark.parametrize(
    ("labels", "message"),
    [(bytes(range(1, 10)), "10 images, but .* 9 labels"), (bytes(10), "has the label 0")],
)
def test_labels_that_do_not_fit_are_refused(tmp_path, labels, message):
    with pytest.raises(ValueError, match=message):
        build("stl10", folder=write_files(tmp_path / "in", stl10_files(train_y=labels)))
