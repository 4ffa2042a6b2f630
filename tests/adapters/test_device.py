"""`dataloader(device=)`. The cases on CUDA run only where there is a GPU."""

import pickle
import threading
from collections import UserDict, namedtuple
from itertools import islice

import numpy as np
import pytest

import streams
from streams import Loader, Sequential, Stream, from_generator
from tests.helpers import Counting, numbered

torch = pytest.importorskip("torch")
dataloader = streams.adapters.torch.dataloader

needs_cuda = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA device")
CUDA = pytest.param("cuda", marks=needs_cuda)
with_values = pytest.mark.parametrize("device", ["cpu", CUDA])
Pair = namedtuple("Pair", "rows note")


def loader_of(**options):
    return Loader(Stream(numbered(12), streams.Shuffled(12, 2)), **options)


def rows(batches):
    return [batch["features"].tolist() for batch in batches]


@with_values
@pytest.mark.parametrize(
    ("own", "options"), [({}, {}), ({"workers": 1}, {}), ({}, {"num_workers": 1})], ids=str
)
def test_the_state_counts_the_batches_received(device, own, options):
    expected = rows(islice(loader_of().forever(), 12))
    batches, states, kept = dataloader(loader_of(**own), device=device, **options), [], []
    for _ in range(2):
        for batch in batches:
            kept.append(batch)
            states.append(batches.state_dict())
            assert batches.loader.step == len(kept)
    assert rows(kept) == expected
    batches.load_state_dict(states[7])
    assert rows(pickle.loads(pickle.dumps(batches))) == rows(batches) == expected[8:]


@with_values
def test_a_seek_within_a_loop_drops_the_batch_on_its_way(device):
    loader = loader_of()
    loop = iter(dataloader(loader, device=device))
    next(loop)
    loader.seek(4)
    assert rows(loop) == rows(map(loader.batch_at, [4, 5]))


@with_values
def test_a_generator_of_unknown_length_resumes_after_the_batch_received(device):
    def loader():
        return Loader(from_generator(lambda: ([n] for n in range(4)), batch_size=1))

    batches, resumed = dataloader(loader(), device=device), loader()
    assert rows(islice(batches, 2)) == [[[0]], [[1]]]
    resumed.load_state_dict(batches.state_dict())
    assert rows(resumed) == [[[2]], [[3]]]


def test_exactly_one_batch_is_on_its_way():
    data = Counting(10)
    loader = Loader(Stream(data, Sequential(10, 1)))
    for _ in dataloader(loader, device="meta"):
        assert max(data.asked) == min(loader.step, 9)


def test_an_error_comes_after_the_good_batches_and_stops_the_workers():
    def fails_on_row_six(batch):
        return 1 / (batch["features"].item(0) - 6)

    before, found = threading.active_count(), []
    loader = Loader(Stream(numbered(12), Sequential(12, 2)), workers=2)
    with pytest.raises(ZeroDivisionError) as _held:
        found.extend(dataloader(loader, device="cpu", collate_fn=fails_on_row_six))
    assert (len(found), loader.step, threading.active_count()) == (3, 3, before)


@pytest.mark.parametrize("device", ["meta", CUDA])
def test_ragged_rows_and_what_a_collate_fn_nests_arrive_there(device):
    uneven = streams.ArrayDataset({"features": [np.zeros(1), np.zeros(2)]})
    loader = Loader(Stream(uneven, Sequential(2, 2)))
    [batch] = dataloader(loader, device=device, ragged="list")
    assert [(row.device.type, len(row)) for row in batch["features"]] == [(device, 1), (device, 2)]

    def nested(batch):
        return UserDict(pair=Pair((torch.ones(2),), "text"))

    [batch] = dataloader(loader, device=device, collate_fn=nested)
    assert isinstance(batch, UserDict)
    assert (batch["pair"].rows[0].device.type, batch["pair"].note) == (device, "text")


@pytest.mark.parametrize("device", ["gpu", "cuda:99", "ipu", 1.5])
def test_a_device_that_is_not_here_is_refused_at_once(device):
    with pytest.raises(ValueError, match=f"device={device!r} cannot be used"):
        dataloader(loader_of(), device=device)


@needs_cuda
@pytest.mark.parametrize("products", [0, 20], ids=["a step that is faster", "a step that lags"])
def test_a_step_sees_its_own_batch_whole(products):
    stream = streams.from_function(lambda step, rng: np.full((64, 1 << 17), step, "float32"))
    busy, extremes = torch.eye(4096, device="cuda"), []
    for batch in dataloader(Loader(stream, steps_per_epoch=30, workers=2), device="cuda"):
        for _ in range(products):
            busy = busy @ busy
        extremes.append(torch.stack(batch["features"].aminmax()))
    assert torch.stack(extremes).tolist() == [[step, step] for step in range(30)]
