from itertools import islice

import numpy as np
import pytest

import streams
from streams import transforms
from tests.adapters.helpers import (
    arrays,
    counting,
    endless,
    epochs,
    in_order,
    noisy,
    plain,
    ragged_rows,
)

pytestmark = pytest.mark.frameworks


@pytest.fixture(scope="module")
def tf():
    return streams.adapters.tensorflow.tf


def dataset(loader, **options):
    return streams.adapters.tensorflow.dataset(loader, **options)


def test_shape_and_length_are_known_and_each_pass_is_new(tf):
    stream = streams.Stream(streams.ArrayDataset(arrays(20)), streams.Shuffled(20, 4))
    batches = dataset(streams.Loader(stream))
    assert batches.element_spec == {
        "features": tf.TensorSpec((4, 3), tf.float32),
        "targets": tf.TensorSpec((4,), tf.int64),
    }
    assert batches.cardinality() == len(batches) == 5
    seen = epochs(batches, 2)
    assert seen == epochs(streams.Loader(stream), 2)
    assert seen[:5] != seen[5:]


def test_only_the_axis_that_varies_is_unknown():
    def shapes(**options):
        specs = dataset(noisy(**options).train).element_spec
        return [specs[f"features_{side}"].shape.as_list() for side in ("labeled", "unlabeled")]

    assert shapes() == [[4, 3], [None, 3]]
    assert shapes(drop_last=True) == [[4, 3], [6, 3]]
    assert shapes(rank=1, world_size=2, drop_last=True) == [[2, 3], [3, 3]]


def test_a_compiled_loop_trains_on_the_batches_of_the_plain_loader(tf):
    weights, seen = tf.Variable(tf.ones(3)), tf.Variable(tf.zeros(0), shape=[None])

    @tf.function
    def train(batches):
        for batch in batches:
            with tf.GradientTape() as tape:
                loss = tf.reduce_mean(batch["features_labeled"] * weights)
            weights.assign_sub(0.01 * tape.gradient(loss, weights))
            seen.assign(tf.concat([seen, batch["features_unlabeled"][:, 0]], 0))

    train(dataset(noisy(workers=2).train).repeat(3).prefetch(2))
    expected = [row[0] for b in epochs(noisy().train, 3) for row in b["features_unlabeled"]]
    assert seen.numpy().tolist() == expected
    assert (weights.numpy() < 1).all()


@pytest.mark.parametrize("step", [4, 6])
def test_passes_after_a_resume_have_their_length_and_lose_no_batch(step):
    loader = noisy().train
    batches = dataset(loader)
    loader.seek(step)
    assert epochs(batches, 2) == epochs(noisy().train, 4)[step : step + 8]
    assert loader.step == step + 8


def test_a_pass_left_early_forfeits_its_epoch_even_while_it_prefetches():
    batches = dataset(noisy(steps_per_epoch=50, workers=2).train).prefetch(8)
    abandoned = iter(batches)
    next(abandoned)
    assert epochs(batches) == epochs(noisy(steps_per_epoch=50).train, 2)[50:]


def test_passes_over_evaluation_data_may_overlap():
    valid = noisy(valid=arrays(9)).valid
    batches, expected = dataset(valid), epochs(valid)
    assert [(plain(a), plain(b)) for a, b in zip(batches, batches, strict=True)] == [
        (batch, batch) for batch in expected
    ]


def test_an_endless_loader_needs_a_step_count_or_forever(tf):
    with pytest.raises(ValueError, match=r"steps_per_epoch=.*forever=True"):
        dataset(endless())
    batches = dataset(endless(), forever=True)
    assert batches.cardinality() == tf.data.INFINITE_CARDINALITY
    assert epochs(batches.take(3), 2) == [plain(b) for b in islice(endless().forever(), 6)]


def test_a_generator_of_unknown_length_is_called_again_for_each_pass(tf):
    stream = streams.from_generator(counting, batch_size=4)
    batches = dataset(streams.Loader(stream))
    assert batches.cardinality() == tf.data.UNKNOWN_CARDINALITY
    assert epochs(batches, 2) == epochs(streams.Loader(stream), 2)


@pytest.mark.parametrize("dtype", [str, object])
def test_text_becomes_strings(dtype):
    batches = dataset(in_order({"names": np.array(["a", "bé", "ccc"], dtype)}))
    assert [name.decode() for b in batches for name in b["names"].numpy()] == ["a", "bé", "ccc"]


def test_ragged_rows_are_refused_until_they_are_padded():
    loader = in_order({"features": ragged_rows()})
    with pytest.raises(TypeError, match=r"rows of 'features' may differ in shape.*Pad"):
        dataset(loader)
    padded = dataset(streams.Loader(loader.stream.map(transforms.Pad())))
    assert [batch["features"].shape for batch in padded] == [(2, 2), (2, 4)]
    fixed = dataset(streams.Loader(loader.stream.map(transforms.Pad(5))))
    assert fixed.element_spec["features"].shape.as_list() == [2, 5]
