import json
import os
import subprocess
import sys
from pathlib import Path

import h5py
import numpy as np
import pytest
import torch
from PIL import Image

import streams
import train_ladder
from experiments.ladder import Ladder
from experiments.runs import Run
from streams.cli import main
from tests.scripts.helpers import (
    assert_same_weights,
    contents,
    interrupt_at,
    result_in,
    weights_in,
    write_hdf5,
)

SCRIPT = Path(train_ladder.__file__)


def flags(folder, *more):
    small = "--dataset digits --labeled 50 --hidden 64 32 --epochs 3 --device cpu"
    return [*small.split(), "--output", str(folder), *map(str, more)]


def train(folder, *more):
    return train_ladder.main(flags(folder, *more))


def table(rows=400):
    """Three classes that the first column separates, beside a huge and a constant column."""
    generator = np.random.default_rng(0)
    classes = np.arange(rows) % 3
    noise = generator.normal(size=(2, rows))
    return np.stack([classes + noise[0] / 10, noise[1] * 1e6, np.ones(rows)], 1), classes


def cost_as_published(model, costs, labeled, targets, unlabeled, noises):
    """The paper's equations one by one, with none of the model's shortcuts."""

    def normalised(values):
        mean, deviation = values.mean(0), (values.var(0, correction=0) + 1e-10).sqrt()
        return (values - mean) / deviation, (mean, deviation)

    def encode(hidden, noises):
        hidden = hidden + noises[0]
        zs, statistics = [hidden], [(0, 1)]
        for layer, weights in enumerate(model.encoders):
            z, found = normalised(hidden @ weights.T)
            zs.append(z + noises[layer + 1])
            statistics.append(found)
            hidden = zs[-1] + model.shifts[layer]
            top = layer == len(model.encoders) - 1
            hidden = (model.scale * hidden).softmax(1) if top else hidden.relu()
        return hidden, zs, statistics

    probabilities, _, _ = encode(labeled, noises[len(labeled)])
    cost = -probabilities[range(len(targets)), targets].log().mean()
    u, noisy, _ = encode(unlabeled, noises[len(unlabeled)])
    _, clean, statistics = encode(unlabeled, [0] * len(costs))
    for depth, denoiser in enumerate(model.denoisers):
        layer = -1 - depth
        u, _ = normalised(u)
        mu, v = (a[0] * (a[1] * u + a[2]).sigmoid() + a[3] * u + a[4] for a in denoiser.a)
        estimate = (noisy[layer] - mu) * v + mu
        mean, deviation = statistics[layer]
        cost = cost + costs[layer] * (((estimate - mean) / deviation - clean[layer]) ** 2).mean()
        if depth < len(model.decoders):
            u = estimate @ model.decoders[depth].T
    return cost


@pytest.mark.parametrize("costs", [[1000, 10, 0.1, 0.2], [0, 0, 0, 0.5], [0, 0, 0, 0]])
def test_the_cost_and_its_gradients_are_the_published_ones(costs, monkeypatch):
    torch.manual_seed(0)
    widths = [7, 6, 5, 3]
    model = Ladder(widths, costs, noise=0.3).double()
    for parameter in model.parameters():
        parameter.data += torch.randn_like(parameter) / 3
    labeled, unlabeled = torch.rand(4, 7).double(), torch.rand(9, 7).double()
    targets = torch.tensor([0, 1, 2, 1])
    noises = {rows: [torch.randn(rows, w).double() * 0.3 for w in widths] for rows in (4, 9)}
    monkeypatch.setattr(model, "_corrupt", lambda z: z + noises[len(z)][widths.index(z.shape[1])])

    found = model(labeled, targets, unlabeled if any(costs) else None)
    expected = cost_as_published(model, costs, labeled, targets, unlabeled, noises)

    torch.testing.assert_close(found, expected)
    gradients = (torch.autograd.grad(cost, list(model.parameters())) for cost in (found, expected))
    torch.testing.assert_close(*gradients)


def test_a_test_row_gets_the_same_answer_alone_and_in_a_batch():
    torch.manual_seed(0)
    model, rows = Ladder([7, 6, 3], [1, 1, 1], noise=0.3), torch.rand(20, 7)
    statistics = model.statistics(torch.rand(50, 7))
    torch.testing.assert_close(
        model.classify(rows[:1], statistics), model.classify(rows, statistics)[:1]
    )


def test_the_learning_rate_falls_to_zero_over_the_last_third():
    shares = [train_ladder.last_third_to_zero(done) for done in (0, 2 / 3, 5 / 6, 1)]
    assert shares == pytest.approx([1, 1, 0.5, 0])


@pytest.mark.parametrize("model", train_ladder.MODELS)
def test_the_cost_falls_on_digits(model, tmp_path):
    assert train(tmp_path, "--model", model, "--epochs", 10, "--learning-rate", 0.01) == 0
    result = result_in(tmp_path)
    assert result["history"][-1]["cost"] < 0.7 * result["history"][0]["cost"]
    assert result["test_error"] < 0.4
    assert result["steps"] == 10 * 15


def test_a_run_ends_with_its_last_error_its_settings_and_a_picture(tmp_path, capsys):
    train(tmp_path, "--seed", 4)
    result = result_in(tmp_path)
    selection = streams.select(streams.open_dataset("digits"), labeled=50, seed=4)
    assert result["fingerprint"] == selection.fingerprint
    assert result["test_error"] == result["history"][-1]["test_error"]
    assert result["settings"].items() >= {"dataset": "digits", "labeled": 50, "seed": 4}.items()
    assert 0 < result["data_wait"] < 1
    with Image.open(tmp_path / "curve.png") as picture:
        assert picture.format == "PNG"
    assert "epoch 3/3" in capsys.readouterr().out


def test_a_killed_run_resumes_to_the_weights_of_an_unbroken_one(tmp_path):
    def start(folder):
        command = [sys.executable, SCRIPT, *flags(tmp_path / folder, "--epochs", 20)]
        environment = os.environ | {"OMP_NUM_THREADS": "1"}
        return subprocess.Popen(command, stdout=subprocess.PIPE, text=True, env=environment)

    with start("killed") as killed:
        assert killed.stdout.readline().startswith("epoch 1/20")
        killed.kill()
    assert not (tmp_path / "killed" / "result.json").exists()
    with start("killed") as resumed, start("unbroken") as unbroken:
        assert "epoch 1/20" not in resumed.communicate()[0]
        unbroken.communicate()
    assert resumed.returncode == unbroken.returncode == 0
    assert_same_weights(weights_in(tmp_path / "killed"), weights_in(tmp_path / "unbroken"))


@pytest.mark.parametrize("model", train_ladder.MODELS)
def test_a_run_interrupted_within_an_epoch_repeats_only_that_epoch(model, tmp_path, monkeypatch):
    train(tmp_path / "unbroken", "--model", model)
    steps = interrupt_at(monkeypatch, torch.optim.Adam, 37)
    assert train(tmp_path / "broken", "--model", model) == 130
    assert train(tmp_path / "broken", "--model", model) == 0
    assert len(steps) == 37 + 15
    assert_same_weights(weights_in(tmp_path / "broken"), weights_in(tmp_path / "unbroken"))


def test_a_finished_run_is_left_as_it_is(tmp_path, capsys):
    train(tmp_path)
    before, last_line = contents(tmp_path), capsys.readouterr().out.splitlines()[-1]
    assert train(tmp_path) == 0
    assert capsys.readouterr().out.splitlines() == [last_line]
    assert contents(tmp_path) == before


@pytest.mark.parametrize("finished", [True, False])
def test_a_folder_with_another_configuration_is_refused(finished, tmp_path, capsys):
    train(tmp_path)
    if not finished:
        (tmp_path / "result.json").unlink()
    before = contents(tmp_path)
    assert train(tmp_path, "--noise", 0.2) == 1
    assert "noise is 0.3 there and 0.2 here" in capsys.readouterr().err
    assert contents(tmp_path) == before


def flip_a_weight(data):
    middle = len(data) // 2
    return data[:middle] + bytes(byte ^ 1 for byte in data[middle:][:300]) + data[middle + 300 :]


@pytest.mark.parametrize("damage", [lambda data: b"", lambda data: data[:5000], flip_a_weight])
def test_a_damaged_checkpoint_is_named_and_kept(damage, tmp_path, capsys):
    train(tmp_path, "--epochs", 1)
    (tmp_path / "result.json").unlink()
    checkpoint = tmp_path / "checkpoint.pt"
    checkpoint.write_bytes(damage(checkpoint.read_bytes()))
    before = contents(tmp_path)
    assert train(tmp_path, "--epochs", 1) == 1
    assert f"{checkpoint} is damaged" in capsys.readouterr().err
    assert contents(tmp_path) == before


@pytest.mark.parametrize(
    ("text", "message"),
    [("{", "is damaged"), ("[1]", "another program"), ('{"version": 2}', "has format 2")],
)
def test_a_result_that_is_not_ours_is_named_and_kept(text, message, tmp_path, capsys):
    (tmp_path / "result.json").write_text(text)
    assert train(tmp_path) == 1
    assert message in capsys.readouterr().err
    assert contents(tmp_path) == {tmp_path / "result.json": text.encode()}


def test_a_folder_of_the_first_format_still_opens(recorded):
    folder = recorded / "formats" / "run-1"
    run = Run(folder, json.loads((folder / "result.json").read_text())["settings"])
    assert run.result()["history"] == run.checkpoint()["history"]
    Ladder([64, 2, 10], [0, 0, 0], noise=0.3).load_state_dict(run.checkpoint()["model"])


def test_a_folder_in_use_is_refused(tmp_path, capsys):
    with Run(tmp_path, {}).locked():
        assert train(tmp_path) == 1
    assert "Another process is training" in capsys.readouterr().err


def test_a_cost_that_is_not_finite_stops_the_run(tmp_path, capsys):
    assert train(tmp_path, "--learning-rate", 1e30) == 1
    assert "so training stopped" in capsys.readouterr().err
    assert not contents(tmp_path)


@pytest.mark.parametrize(
    "bad", ["--epochs 0", "--labeled 0.1", "--noise nan", "--noise -1", "--batch-size 1"]
)
def test_a_senseless_option_is_refused_by_name(bad, tmp_path, capsys):
    with pytest.raises(SystemExit):
        train(tmp_path, *bad.split())
    assert f"argument {bad.split()[0]}:" in capsys.readouterr().err


def test_more_labels_than_rows_are_refused_before_the_folder_is_made(tmp_path, capsys):
    assert train(tmp_path / "run", "--labeled", 5000) == 1
    assert "labeled=5" in capsys.readouterr().err
    assert not (tmp_path / "run").exists()


@pytest.mark.parametrize("names", [[1, 5, 7], [b"ant", b"bee", b"cat"]])
def test_a_table_without_a_test_split_is_scaled_and_tested_on_held_out_rows(names, tmp_path):
    features, classes = table()
    path = write_hdf5(tmp_path / "table.h5", features, np.array(names)[classes])
    assert train(tmp_path / "run", "--dataset", path, "--labeled", 30, "--epochs", 30) == 0
    result = result_in(tmp_path / "run")
    assert result["test_error"] < 0.15
    assert result["steps"] == 30 * (320 // 100)


def test_test_rows_without_a_label_are_left_out_with_a_warning(tmp_path, capsys):
    features, classes = table()
    rows = write_hdf5(tmp_path / "rows.h5", features, classes)
    test = write_hdf5(tmp_path / "test.h5", features[:5], [0, 1, 2, -1, -1])
    assert train(tmp_path / "run", "--dataset", rows, "--test", test, "--labeled", 30) == 0
    assert "leaves out 2 rows" in capsys.readouterr().err
    assert result_in(tmp_path / "run")["test_error"] in (0, 1 / 3, 2 / 3, 1)


def named(path, features, names):
    """Build a file whose codes count only the classes that it has."""
    lines = [",".join([*map(str, row), name]) for row, name in zip(features, names, strict=True)]
    header = ",".join([*(f"x{n}" for n in range(features.shape[1])), "label"])
    path.with_suffix(".csv").write_text("\n".join([header, *lines]))
    words = ["build", "--from", path.with_suffix(".csv"), "--target", "label", "--output", path]
    assert main(list(map(str, words))) == 0
    return path


def test_test_classes_are_matched_by_name_and_an_unknown_one_is_an_error(tmp_path):
    features, classes = table()
    names, rest = np.array(["ant", "bee", "cat"])[classes], classes > 0
    common = ["--dataset", named(tmp_path / "rows.h5", features, names), "--epochs", 30]
    lacking = named(tmp_path / "lacking.h5", features[rest], names[rest])
    assert train(tmp_path / "a", *common, "--test", lacking) == 0
    error = result_in(tmp_path / "a")["test_error"]
    assert error < 0.15
    more = named(tmp_path / "more.h5", features, np.where(rest, names, "asp"))
    assert train(tmp_path / "b", *common, "--test", more) == 0
    expected = error * rest.mean() + (~rest).mean()
    assert result_in(tmp_path / "b")["test_error"] == pytest.approx(expected)


def test_a_number_that_only_the_test_rows_have_is_an_error(tmp_path):
    features, classes = table()
    rows = write_hdf5(tmp_path / "rows.h5", features, classes)
    test = write_hdf5(tmp_path / "test.h5", features[:3], [7, 7, -1])
    assert train(tmp_path / "run", "--dataset", rows, "--test", test, "--epochs", 1) == 0
    assert result_in(tmp_path / "run")["test_error"] == 1


@pytest.mark.parametrize("part", ["training", "test"])
def test_a_finished_run_gives_no_score_for_data_that_was_replaced(part, tmp_path, capsys):
    features, classes = table()
    files = {name: write_hdf5(tmp_path / f"{name}.h5", *table()) for name in ("training", "test")}
    run = [tmp_path / "run", "--dataset", files["training"], "--test", files["test"], "--epochs", 1]
    assert train(*run) == 0
    os.replace(write_hdf5(tmp_path / "new.h5", features, classes), files[part])
    assert train(*run) == 0
    assert not capsys.readouterr().err
    features[-1, 0] += 1
    os.replace(write_hdf5(tmp_path / "new.h5", features, classes), files[part])
    assert train(*run) == 1
    printed = capsys.readouterr()
    assert f"the {part} rows have changed" in printed.err
    assert not printed.out

    result = result_in(tmp_path / "run")
    del result["data"]  # As the first scripts wrote it.
    (tmp_path / "run" / "result.json").write_text(json.dumps(result))
    os.utime(tmp_path / "run" / "result.json", (0, 0))
    assert train(*run) == 0
    assert f"{part}.h5 was written after" in capsys.readouterr().err


def test_sources_are_found_where_the_flags_say(tmp_path):
    features, classes = table()
    with h5py.File(tmp_path / "cells.h5", "w") as file:
        file["raw"], file["clean"], file["kinds/coarse"] = features[:, :2], features, classes
    where = ["--dataset", tmp_path / "cells.h5", "--features", "raw", "--targets", "kinds/coarse"]
    assert train(tmp_path / "run", *where) == 0
    assert weights_in(tmp_path / "run")["encoders.0"].shape == (64, 2)


def test_test_rows_of_another_size_are_refused_before_training(tmp_path, capsys):
    test = write_hdf5(tmp_path / "test.h5", np.zeros((5, 9, 9), np.uint8), np.arange(5))
    assert train(tmp_path / "run", "--test", test) == 1
    assert "shape (64,), but the test rows have (81,)" in capsys.readouterr().err
    assert not (tmp_path / "run").exists()


RANK = """
import sys, torch, train_ladder
from experiments.ranks import joined
from experiments.training import train

rank, folder, *flags = sys.argv[1:]
torch.distributed.init_process_group("gloo", f"file://{folder}/meet", rank=int(rank), world_size=2)


def run(name, stop=None):
    options = train_ladder.make_parser().parse_args([*flags, "--output", f"{folder}/{name}"])
    with joined("cpu") as ranks:
        task, run = train_ladder.prepare(options, ranks)
        sizes = []

        def watch(model, inputs):
            sizes.append((len(inputs[0]), len(inputs[2])))
            if len(sizes) == stop:
                raise InterruptedError

        task.model.register_forward_pre_hook(watch)
        try:
            train(task, run, ranks)
        except InterruptedError:
            return
    torch.save((task.model.state_dict(), sizes), f"{folder}/{name}-{rank}.pt")


run("unbroken"), run("broken", stop=20), run("broken")
torch.distributed.destroy_process_group()
"""


@pytest.mark.skipif(sys.platform != "linux", reason="names Linux's loopback interface")
def test_two_ranks_share_each_batch_agree_and_resume(tmp_path):
    streams.open_dataset("digits")
    paths = os.pathsep.join([str(SCRIPT.parent), *sys.path])
    environment = os.environ | {"GLOO_SOCKET_IFNAME": "lo", "OMP_NUM_THREADS": "1"}
    ranks = [
        subprocess.Popen(
            [sys.executable, "-c", RANK, str(rank), tmp_path, *flags(tmp_path)],
            env=environment | {"PYTHONPATH": paths},
        )
        for rank in range(2)
    ]
    try:
        assert [rank.wait(timeout=300) for rank in ranks] == [0, 0]
    finally:
        for rank in ranks:
            rank.kill()

    for name, steps in [("unbroken", 45), ("broken", 30)]:
        for rank in range(2):
            weights, sizes = torch.load(tmp_path / f"{name}-{rank}.pt")
            assert sizes == [(25, 50)] * steps
            assert_same_weights(weights, weights_in(tmp_path / "unbroken"))
    assert result_in(tmp_path / "broken")["settings"]["ranks"] == 2
