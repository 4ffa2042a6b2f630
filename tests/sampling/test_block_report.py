"""What the report says of an order by block."""

import json
import tracemalloc

import h5py
import numpy as np
import pytest

import streams
from streams.sampling import by_block

MIB = 1 << 20
SORTED = np.arange(24_000) // 240
LABELED = {"features": np.zeros((100, 1024), "uint8"), "targets": np.arange(100)}


def report(dataset, window=4 * MIB, **options):
    options = {"batch_size": 64, "unlabeled_sampling": by_block(window)} | options
    found = streams.semi_supervised(dataset, **options).report()
    facts = json.loads(json.dumps(found.to_dict()))["steps"]["orders"]["unlabeled"]
    return found, facts, " ".join(found.warnings)


def chunked(path, targets=None):
    with h5py.File(path, "w") as file:
        file.create_dataset("features", (24_000, 1024), "uint8", chunks=(2000, 1024))[:] = 0
        file.update({} if targets is None else {"targets": targets})
    return path


def test_it_gives_the_bytes_of_a_pass_and_has_no_warning_for_small_blocks():
    rows = {"features": np.zeros((24_000, 1024), "uint8"), "targets": SORTED // 10}
    found, facts, warnings = report(rows, labeled=100)
    assert facts["used_bytes"] == 24_000 * 1024 and facts["mixing"] > 0.95
    assert 1 <= facts["fetched_bytes"] / facts["used_bytes"] < 1.05 and not warnings
    assert "MB a pass, 1.0" in repr(found) and "375 blocks of 65.5 KB" in repr(found)
    assert "49.2 MB once" in repr(report(rows, 64 * MIB, labeled=100, world_size=2)[0])


def test_large_blocks_get_a_warning_unless_their_labels_show_that_they_are_mixed(tmp_path):
    warnings = report(chunked(tmp_path / "sorted.h5", SORTED), labeled=100)[2]
    assert "Since like rows lie together" in warnings and "streams repack --shuffle" in warnings
    assert "If like rows" in report(LABELED, unlabeled=chunked(tmp_path / "bare.h5"))[2]
    mixed = chunked(tmp_path / "mixed.h5", np.random.default_rng(0).permutation(SORTED))
    assert not report(mixed, labeled=100)[2] and not report(LABELED, unlabeled=mixed)[2]


@pytest.mark.parametrize(
    ("options", "cause"),
    [({"world_size": 16}, "16 ranks share 8 lanes"), ({"unlabeled": 8000}, "other rows too")],
)
def test_wasted_bytes_get_a_warning_with_their_cause(options, cause):
    rows = {"features": np.zeros((24_000, 1024), "uint8"), "targets": np.arange(24_000) % 10}
    assert cause in report(rows, labeled=100, **options)[2]


SIX = {"features": np.zeros((12_003, 64), "f4"), "targets": np.arange(12_003) * 6 // 12_003}


def test_batches_of_one_class_get_a_warning_though_many_together_are_mixed():
    _, facts, warnings = report(SIX, 1 << 16, labeled=60, unlabeled_batch_size=128)
    assert facts["mixing"] < 0.2 and "mix only 1 block" in warnings
    mixed = SIX | {"targets": np.random.default_rng(0).permutation(SIX["targets"])}
    for size in (1, 2, 128):
        assert report(mixed, 1 << 16, labeled=60, unlabeled_batch_size=size)[1]["mixing"] > 0.95


def test_the_window_that_is_named_for_shared_lanes_ends_the_warning():
    large = {"features": np.zeros((24_000, 1024), "uint8"), "targets": np.arange(24_000) % 10}
    for rows, window, named, effect in [(SIX, MIB, 3, "room"), (large, 1 << 17, 1, "lanes")]:
        options = {"labeled": 60, "unlabeled_batch_size": 128, "world_size": 4}
        warnings = report(rows, window, **options)[2]
        assert f"by_block({named} * 2**20) gives each rank {effect}" in warnings
        assert "repack" not in warnings and not report(rows, named * MIB, **options)[2]


def test_a_second_pool_and_its_report_need_no_memory_for_each_row():
    pool = {"features": np.broadcast_to(np.zeros(1024, "uint8"), (10**7, 1024))}
    tracemalloc.start()
    data = streams.semi_supervised(
        LABELED, unlabeled=pool, unlabeled_sampling=by_block(), with_rows=True
    )
    assert data.train.batch_at(10**6)["rows_unlabeled"].max() > 10**6
    assert next(iter(data.in_order()))["rows_unlabeled"].tolist() == list(range(100))
    assert data.report().to_dict()["rows"]["pool"] == 10**7 and "10,000,000" in repr(data)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 3 * 10**7 and data.pool_rows[-1] == 10**7 - 1
