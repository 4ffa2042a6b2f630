import multiprocessing
import os
import pickle
import signal

import pytest

import streams
from streams.fuel import as_stream
from streams.fuel.schemes import ShuffledScheme
from streams.fuel.transformers import Mapping, MultiProcessing
from tests.fuel.helpers import batches_of, column


def shuffled():
    return batches_of(10, 2, ShuffledScheme)


@pytest.mark.parametrize("max_store", [1, 3, 100])
def test_it_gives_the_streams_epochs_and_pickles_within_one(max_store):
    plain, stream = shuffled(), MultiProcessing(shuffled(), max_store)
    expected = [column(plain) for _ in range(30)]
    assert column(stream) == expected[0]
    epoch = stream.get_epoch_iterator(as_dict=True)
    next(epoch)
    twin = pickle.loads(pickle.dumps(pickle.loads(pickle.dumps(epoch))))
    for rest in (twin, epoch):
        assert column(rest) == expected[1][1:]
        assert [column(rest.data_stream) for _ in range(28)] == expected[2:]


def test_an_exception_arrives_in_its_turn():
    stream = MultiProcessing(Mapping(batches_of(), lambda batch: (batch[0], batch[1][3])))
    epoch = stream.get_epoch_iterator()
    assert next(epoch)[1] == 103
    with pytest.raises(IndexError) as caught:
        next(epoch)
    assert "<lambda>" in str(caught.value.__cause__)


def test_a_killed_process_gives_an_error_and_not_a_hang():
    stream = MultiProcessing(Mapping(batches_of(), lambda _: os.kill(os.getpid(), signal.SIGKILL)))
    with pytest.raises(ChildProcessError, match="MultiProcessing died"):
        column(stream)


def test_a_stream_that_does_not_pickle_says_so_and_goes_on():
    stream = MultiProcessing(Mapping(batches_of(), lambda batch: batch))
    with pytest.raises((AttributeError, pickle.PicklingError), match="lambda"):
        pickle.dumps(stream)
    assert column(stream) == column(stream) == column(batches_of())


def test_the_process_ends_when_the_stream_is_closed_or_dropped():
    before = set(multiprocessing.active_children())
    closed, dropped = MultiProcessing(shuffled()), MultiProcessing(shuffled())
    assert len(set(multiprocessing.active_children()) - before) == 2
    closed.close()
    del dropped
    assert set(multiprocessing.active_children()) <= before
    with pytest.raises(ValueError, match="closed"):
        column(closed)


def test_a_loader_with_processes_of_its_own_is_told_the_way_out():
    data = streams.semi_supervised("digits", labeled=10, workers=1, processes="fork")
    stream = MultiProcessing(as_stream(data.train))
    with pytest.raises(ValueError, match=r"within a worker process.*processes=False"):
        next(stream.get_epoch_iterator())
    stream.close()
