import numpy as np
import pytest
import torch
from PIL import Image

import train_fixmatch
from experiments.ranks import Ranks
from tests.scripts.helpers import (
    assert_same_weights,
    interrupt_at,
    result_in,
    weights_in,
    write_hdf5,
)


def flags(folder, *more):
    small = "--dataset digits --labeled 50 --epochs 2 --device cpu"
    return [*small.split(), "--output", str(folder), *map(str, more)]


def task_of(folder, *more):
    options = train_fixmatch.make_parser().parse_args(flags(folder, *more))
    return train_fixmatch.prepare(options, Ranks(0, 1, torch.device("cpu")))[0]


@pytest.mark.parametrize("model", ["fixmatch", "baseline"])
def test_it_learns_digits(model, tmp_path):
    assert train_fixmatch.main(flags(tmp_path, "--model", model, "--epochs", 12)) == 0
    result = result_in(tmp_path)
    assert result["test_error"] < 0.5
    assert result["steps"] == 12 * (1500 // 128)


def test_the_baseline_gets_the_same_labeled_batches_and_no_pool(tmp_path):
    full = task_of(tmp_path).loader.batch_at(17)
    baseline = task_of(tmp_path, "--model", "baseline").loader.batch_at(17)
    assert set(baseline) == {"features_labeled", "targets_labeled"}
    for key, rows in baseline.items():
        np.testing.assert_array_equal(rows, full[key])


@pytest.mark.parametrize(("threshold", "counts"), [(0, True), (1, False)])
def test_only_sure_guesses_count_and_the_weak_view_gets_no_gradient(threshold, counts, tmp_path):
    task = task_of(tmp_path, "--threshold", threshold)
    task.model.eval()  # Batch statistics would tie all rows together.
    batch = {key: torch.as_tensor(rows) for key, rows in task.loader.batch_at(0).items()}
    weak, strong = (batch[f"features_unlabeled_{v}"].requires_grad_() for v in ("weak", "strong"))
    task.cost(batch).backward()
    assert weak.grad is None
    assert bool(strong.grad.any()) == counts


def test_an_interrupted_run_resumes_to_the_same_weights(tmp_path, monkeypatch):
    train_fixmatch.main(flags(tmp_path / "unbroken"))
    steps = interrupt_at(monkeypatch, torch.optim.SGD, 15)
    assert train_fixmatch.main(flags(tmp_path / "broken")) == 130
    assert train_fixmatch.main(flags(tmp_path / "broken")) == 0
    assert len(steps) == 15 + 11
    assert_same_weights(weights_in(tmp_path / "broken"), weights_in(tmp_path / "unbroken"))


@pytest.mark.parametrize("shape", [(12, 12), (3, 12, 16), (12, 16, 3)])
def test_it_takes_images_in_any_layout(shape, tmp_path):
    images = np.random.default_rng(0).integers(0, 256, (200, *shape), np.uint8)
    path = write_hdf5(tmp_path / "images.h5", images, np.arange(200) % 2 + 5)
    assert train_fixmatch.main(flags(tmp_path / "run", "--dataset", path, "--flip")) == 0
    assert weights_in(tmp_path / "run")["0.weight"].shape[1] == (3 if len(shape) == 3 else 1)


def test_it_learns_from_a_folder_of_photographs_and_notices_a_changed_one(tmp_path, capsys):
    for number in range(75):
        split, name = "val" if number >= 65 else "train", ["dark", "light"][number % 2]
        path = tmp_path / "photos" / split / name / f"{number}.jpg"
        path.parent.mkdir(parents=True, exist_ok=True)
        Image.new("RGB", (30 + number, 40), (40 + number % 2 * 160,) * 3).save(path)
    more = "--dataset", tmp_path / "photos", "--labeled", 10, "--batch-size", 4, "--ratio", 1
    assert task_of(tmp_path, *more).loader.spec["features_labeled"].shape == (4, 3, 30, 30)
    words = flags(tmp_path / "run", *more, "--size", 16, "--model", "baseline")
    assert train_fixmatch.main(words) == 0
    assert result_in(tmp_path / "run")["test_error"] == 0
    assert task_of(tmp_path, *more, "--size", 16).loader.batch_at(0)[
        "features_unlabeled_strong"
    ].shape == (4, 3, 16, 16)
    path.rename(path.with_name("other.jpg"))
    assert train_fixmatch.main(words) == 1
    assert "test" in capsys.readouterr().err


def test_a_table_is_refused(tmp_path, capsys):
    path = write_hdf5(tmp_path / "table.h5", np.zeros((200, 9)), np.arange(200) % 2)
    assert train_fixmatch.main(flags(tmp_path / "run", "--dataset", path)) == 1
    assert "FixMatch needs uint8 images" in capsys.readouterr().err
