"""What every format promises, checked on each of those in `formats.py`."""

import json
import os
import pickle
from collections import Counter
from pathlib import Path

import numpy as np
import pytest

from streams import open_dataset, select, semi_supervised
from streams.cli import main
from streams.datasets.scanned import ScannedColumn
from streams.formats import FORMATS, format_of
from streams.formats.patterns import expanded
from streams.formats.sources import SourceMap
from streams.opening import open_store
from tests.contracts.formats import ROWS, TARGETS, WRITERS
from tests.helpers import plains

pytestmark = pytest.mark.filterwarnings("error::UserWarning:tests")


@pytest.fixture(params=WRITERS)
def written(request, tmp_path):
    (tmp_path / "data").mkdir()
    return request.param(tmp_path / "data")


@pytest.fixture
def given(written):
    return written[0]


@pytest.fixture
def paths(given):
    """What a shell would be given."""
    parts = given if isinstance(given, list) else [given]
    if not isinstance(parts[0], Path):
        pytest.skip("An object has no file.")
    return list(map(str, parts))


def numbers(rows):
    return [int(np.ravel(row)[0]) for row in rows]


def experiment(given, **options):
    return semi_supervised(given, labeled=4, batch_size=4, seed=3, with_rows=True, **options)


def test_every_format_that_opens_is_among_those_checked(tmp_path):
    found = set()
    for case in WRITERS:
        if not case.marks and case.id != "zarr_3":
            (tmp_path / case.id).mkdir()
            given, _ = case.values[0](tmp_path / case.id)
            found.update(map(format_of, expanded(given)) if isinstance(given, Path) else ())
    assert found >= {kind for kind in FORMATS if kind.store}


def test_a_store_names_its_splits_and_the_wanted_sources_that_they_have(given):
    with open_store(given) as store:
        assert store.splits() == {"train": ("features", "targets")}
        assert store.splits(SourceMap.of(["targets", "absent"])) == {"train": ("targets",)}
        assert store.splits(SourceMap.of("absent")) == {}
        assert store.dataset("train", SourceMap.of("targets")).sources == ("targets",)
        with pytest.raises(KeyError, match="no split 'test'"):
            store.dataset("test")
        with pytest.raises(KeyError, match="'absent'"):
            store.dataset("train", SourceMap.of("absent"))


@pytest.mark.parametrize("megabytes", ["2048", "0"])
def test_rows_come_fresh_in_any_order_and_from_a_pickle(given, megabytes, monkeypatch):
    monkeypatch.setenv("STREAMS_MEMORY_MB", megabytes)
    dataset = open_dataset(given)
    for each in (dataset, pickle.loads(pickle.dumps(dataset))):
        for _ in range(2):
            batch = each.read([9, 1, 9])
            assert (numbers(batch["features"]), numbers(batch["targets"])) == ([9, 1, 9], [1, 0, 1])
            for source, rows in batch.items():
                spec = each.spec[source]
                assert rows[0].dtype == spec.dtype
                assert spec.ragged or rows.shape[1:] == spec.shape
                for row in rows if spec.ragged else [rows]:
                    row[...] = 7
        assert len(each.read([])["features"]) == 0


def test_a_pass_in_order_gives_every_row(given):
    blocks = open_dataset(given).blocks(["features"])
    assert [n for block in blocks for n in numbers(block["features"])] == list(range(ROWS))


def test_rows_have_their_names(written):
    given, names = written
    dataset = open_dataset(given)
    for each in (dataset, pickle.loads(pickle.dumps(dataset))):
        assert each.names is None if names is None else list(each.names) == names


def test_selecting_scans_no_features(given, monkeypatch):
    scanned, take = [], ScannedColumn._take
    monkeypatch.setattr(
        ScannedColumn, "_take", lambda self, rows: scanned.append(self) or take(self, rows)
    )
    dataset = open_dataset(given)
    assert Counter(TARGETS[select(dataset, labeled=4).labeled].tolist()) == {0: 2, 1: 2}
    assert not set(scanned) & set(dataset.stored_column("features").innermost())


def test_an_epoch_has_the_rows_that_arrays_would_give_and_a_report(given):
    data = experiment(given)
    arrays = experiment({"features": np.arange(ROWS), "targets": TARGETS})
    for batch, expected in zip(data.train, arrays.train, strict=True):
        for key in ("features_labeled", "targets_labeled", "features_unlabeled"):
            assert numbers(batch[key]) == expected[key].tolist()
    report = data.report().to_dict()
    assert [(entry["train"], entry["labeled"]) for entry in report["classes"]] == [(6, 2), (6, 2)]
    assert report["warnings"] == []


def test_workers_ranks_and_a_pickled_loader_give_the_same_batches(given):
    loader = experiment(given).train
    copy, expected = pickle.loads(pickle.dumps(loader)), plains(loader)
    assert plains(copy) == expected
    assert plains(experiment(given, workers=2).train) == expected
    assert plains(experiment(given, workers=2, processes="fork").train) == expected
    halves = [plains(experiment(given, rank=rank, world_size=2).train) for rank in (0, 1)]
    assert [{k: one[k] + two[k] for k in one} for one, two in zip(*halves, strict=True)] == expected


def test_it_serves_as_the_pool_and_as_test_data(given):
    data = experiment(given, unlabeled=given, test=given)
    assert sorted(n for b in data.train for n in numbers(b["features_unlabeled"])) == [*range(ROWS)]
    assert [n for batch in data.test for n in numbers(batch["targets_labeled"])] == TARGETS.tolist()


def test_a_changed_file_is_noticed(given, paths, tmp_path):
    dataset = open_dataset(given)
    saved = pickle.dumps(dataset)
    for file in filter(Path.is_file, (tmp_path / "data").rglob("*")):
        with file.open("ab") as stream:
            stream.write(b" ")
    for each in (dataset, pickle.loads(saved)):
        with pytest.raises(OSError, match="has changed"):
            each.read([0])


@pytest.mark.parametrize("share", [0, 0.5])
def test_an_empty_or_cut_off_part_is_refused_by_its_name(given, paths, share, tmp_path):
    files = [file for file in sorted((tmp_path / "data").rglob("*")) if file.is_file()]
    if any(file.suffix == ".csv" for file in files) and share:
        pytest.skip("Nothing says where a CSV file ends.")
    parts = [file for file in files if file.stem not in ("zarr", "dataset_info", "state")]
    victim = max(
        parts, key=lambda file: ("X" in file.parts, file.name[0] != ".", file.stat().st_size)
    )
    os.truncate(
        victim,
        int(victim.stat().st_size * share) - 3 * bool(share)
        if victim.suffix != ".tar"
        else int(1400 * share),
    )
    with pytest.raises((ValueError, OSError)) as refusal:
        open_dataset(given).read(range(ROWS))
    names = victim.relative_to(tmp_path / "data").parts
    assert names[0] in str(refusal.value) or names[-1] in str(refusal.value)


def test_the_commands_inspect_preview_and_select(paths, tmp_path, capsys):
    assert main(["inspect", *paths]) == 0
    assert f"train: {ROWS} rows" in capsys.readouterr().out
    assert main(["inspect", *paths, "--json"]) == 0
    classes = json.loads(capsys.readouterr().out)["splits"]["train"]["classes"]
    assert [entry["count"] for entry in classes] == [6, 6]
    assert main(["preview", *paths, "--labeled", "4", "--batch-size", "4"]) == 0
    assert "features_unlabeled" in capsys.readouterr().out
    assert main(["select", *paths, "--labeled", "4", "--output", f"{tmp_path}/chosen/"]) == 0
    [saved] = (tmp_path / "chosen").iterdir()
    assert len(semi_supervised(paths, selection=saved, batch_size=4).selection.labeled) == 4


@pytest.mark.parametrize("command", [["repack"], ["build", "--from"]], ids=["repack", "build"])
def test_a_rewritten_file_has_the_same_rows_names_and_columns(given, paths, command, tmp_path):
    flags = ["--target", "label"] * (command[0] == "build" and paths[0].endswith("rows.csv"))
    assert main([*command, *paths, *flags, "--output", f"{tmp_path}/new.hdf5"]) == 0
    old, new = open_dataset(given), open_dataset(tmp_path / "new.hdf5")
    assert np.array_equal(*([row.tolist() for row in d.whole("features")] for d in (old, new)))
    assert new.whole("targets").ravel().tolist() == TARGETS.tolist()
    assert new.names == old.names
    for source, spec in old.spec.items():
        for field in ("columns", "class_names", "kind", "rate"):
            assert getattr(new.spec[source], field) == getattr(spec, field)
