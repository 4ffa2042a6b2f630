"""The tests that `test_keras.py` runs on each backend."""

import threading
from itertools import islice

import keras
import numpy as np
import pytest
from keras import ops

import streams
from streams import transforms
from streams.adapters.keras import pydataset
from tests.adapters.helpers import (
    arrays,
    counting,
    endless,
    experiment,
    in_order,
    noisy,
    ragged_rows,
    uneven,
)

WIDTH = 32


class Recorder(keras.Model):
    """Writes the first column of each step's inputs to a variable, which works on any backend."""

    def __init__(self, **options):
        super().__init__()
        self.dense = keras.layers.Dense(2)
        self.log = self.add_weight((40, WIDTH), "zeros", trainable=False)
        self.compile("sgd", keras.losses.SparseCategoricalCrossentropy(from_logits=True), **options)

    def call(self, inputs, training=False):
        sides = [inputs[key] for key in sorted(inputs)] if isinstance(inputs, dict) else [inputs]
        if training:
            row = ops.concatenate([*(side[:, 0] + 1 for side in sides), ops.zeros(WIDTH)])[:WIDTH]
            self.log.assign(ops.concatenate([self.log[1:], row[None]]))
        return self.dense(sides[0][:, :3] / 100)

    def seen(self):
        return [row[row != 0].tolist() for row in self.log.numpy() if row.any()]


def expected(loader, stop, start=0):
    return [
        [x for key in sorted(batch) if "features" in key for x in (batch[key][:, 0] + 1).tolist()]
        for batch in islice(loader.forever(), start, stop)
    ]


def fitted(dataset, model=None, **options):
    model = model or Recorder()
    model.fit(dataset, verbose=0, **options)
    return model


@pytest.mark.parametrize("settings", [{}, {"shuffle": False}, {"steps_per_epoch": 4}], ids=str)
def test_peeking_and_shuffling_lose_repeat_and_reorder_nothing(settings):
    data = noisy(valid=arrays(5))
    train, valid = pydataset(data.train), pydataset(data.valid)
    model = fitted(train, epochs=3, validation_data=valid, **settings)
    assert model.seen() == expected(noisy().train, 12)
    assert (len(train), data.train.step) == (4, 12)
    assert len(model.history.history["val_loss"]) == 3


def test_an_epoch_of_one_step_is_not_taken_for_a_peek():
    model = fitted(pydataset(noisy(steps_per_epoch=1).train), epochs=3)
    assert model.seen() == expected(noisy(steps_per_epoch=1).train, 3)


def test_a_second_fit_goes_on_and_initial_epoch_jumps():
    train = pydataset(noisy().train)
    model = fitted(train)
    model.evaluate(train, verbose=0)
    fitted(train, model)
    fitted(train, model, initial_epoch=5, epochs=7)
    assert model.seen() == expected(noisy().train, 8) + expected(noisy().train, 28, 20)


def test_a_state_from_the_middle_of_an_epoch_loses_no_batch():
    loader = noisy().train
    loader.seek(6)
    assert fitted(pydataset(loader), initial_epoch=1, epochs=3).seen() == expected(
        noisy().train, 14, 6
    )


def test_backup_and_restore_resumes_the_unbroken_run(tmp_path):
    def interrupt(epoch, logs):
        if epoch == 2:
            raise KeyboardInterrupt

    def fit(*callbacks):
        model = Recorder()
        model(pydataset(noisy().train)[0][0])
        backup = keras.callbacks.BackupAndRestore(str(tmp_path))
        return fitted(pydataset(noisy().train), model, epochs=4, callbacks=[backup, *callbacks])

    with pytest.raises(KeyboardInterrupt):
        fit(keras.callbacks.LambdaCallback(on_epoch_begin=interrupt))
    assert fit().seen() == expected(noisy().train, 16)


def test_an_epoch_that_was_stopped_is_given_again_whole():
    train, model = pydataset(noisy().train), Recorder()
    stop = keras.callbacks.LambdaCallback(
        on_train_batch_end=lambda step, logs: setattr(model, "stop_training", step == 1)
    )
    stop.async_safe = False
    fitted(train, model, callbacks=[stop])
    assert train.loader.step == 0
    assert fitted(train).seen() == expected(noisy().train, 4)


def test_the_loaders_workers_change_no_batch_and_end_with_the_epoch():
    model = fitted(pydataset(noisy(workers=2).train), epochs=2)
    assert model.seen() == expected(noisy().train, 8)
    assert not [thread for thread in threading.enumerate() if "streams" in thread.name]


@pytest.mark.filterwarnings("ignore:.*shuffle")
def test_infinite_data_runs_on_across_epochs_and_validates_on_another_stream():
    train, valid = pydataset(endless()), pydataset(endless(split="valid"))
    assert train.num_batches is None
    model = fitted(train, epochs=3, steps_per_epoch=4, validation_data=valid, validation_steps=2)
    assert model.seen() == [[step + 1] * 4 for step in range(12)]
    features, targets = valid[0]
    assert (features.shape, targets.shape) == ((4, 3), (4,))
    assert not np.array_equal(features, endless().batch_at(0)["features"])
    again = model.evaluate(valid, steps=2, verbose=0)
    assert again == pytest.approx(model.history.history["val_loss"][-1])
    fitted(train, model, steps_per_epoch=2)
    assert model.seen()[12:] == [[13] * 4, [14] * 4]


@pytest.mark.filterwarnings("ignore:.*shuffle")
@pytest.mark.parametrize("own", [True, False])
def test_a_simulator_resumes_at_initial_epoch(own):
    loader = endless(steps_per_epoch=3) if own else endless()
    model = fitted(pydataset(loader), initial_epoch=2, epochs=4, steps_per_epoch=None if own else 3)
    assert model.seen() == [[step + 1] * 4 for step in range(6, 12)]
    assert loader.step == 12


def test_several_steps_in_one_execution_lose_nothing():
    options = {"count": 20, "unlabeled_batch_size": 4}
    model = fitted(pydataset(noisy(**options).train), Recorder(steps_per_execution=2), epochs=2)
    assert model.seen() == expected(noisy(**options).train, 10)


def test_a_generator_is_not_replayed_for_each_step():
    calls = []
    stream = streams.from_generator(lambda: calls.append(1) or counting(), batch_size=2)
    model = fitted(pydataset(streams.Loader(stream, steps_per_epoch=10)), epochs=3)
    assert len(calls) < 12  # Six passes, and a few peeks.
    assert model.seen() == expected(streams.Loader(stream), 30)


def test_named_inputs_of_different_sizes_train_a_functional_model():
    inputs = {
        key: keras.Input((3,), name=key) for key in ("features_labeled", "features_unlabeled")
    }
    dense = keras.layers.Dense(2, "softmax")
    centred = keras.layers.Lambda(lambda sides: sides[0] - ops.mean(sides[1], 0), (3,))
    model = keras.Model(inputs, dense(centred(list(inputs.values()))))
    model.compile("sgd", "sparse_categorical_crossentropy", metrics=["accuracy"])
    assert np.isfinite(fitted(pydataset(experiment().train), model).history.history["loss"][0])


def test_joined_sides_weigh_only_the_labeled_rows():
    options = {"count": 24, "unlabeled_batch_size": 12, "valid": arrays(5)}
    data = noisy(**options)
    train, batch = pydataset(data.train, joined=True), data.train.batch_at(0)
    features, targets, weights = train[0]
    assert (len(features), len(targets), weights.tolist()) == (16, 16, [1] * 4 + [0] * 12)
    assert np.array_equal(targets[:4], batch["targets_labeled"])
    valid = pydataset(data.valid, joined=True)
    assert [weights.tolist() for _, _, weights in valid] == [[1] * 4, [1]]
    model = fitted(train, epochs=2, validation_data=valid)
    assert model.seen() == expected(noisy(**options).train, 4)
    assert model.predict(pydataset(data.in_order(), joined=True), verbose=0).shape == (24, 2)


def test_joined_views_repeat_the_targets_of_labeled_ones():
    views = dict.fromkeys("ab", transforms.GaussianNoise(0.01))
    features, targets, weights = pydataset(
        experiment(views=views, labeled_views=views).train, joined=True
    )[0]
    assert weights.tolist() == [1] * 8 + [0] * 12
    assert np.array_equal(targets[:8], features[:8, 0].round() % 2)


def test_a_mixed_pass_weighs_its_labeled_rows():
    mixed = pydataset(experiment().mixed)
    assert sum(weights.sum() for _, _, weights in mixed) == 6
    assert np.isfinite(fitted(mixed).history.history["loss"][0])


def test_inputs_and_targets_can_be_named():
    loader = experiment(with_rows=True).train
    inputs, targets = pydataset(loader, inputs="features_unlabeled", targets="rows_unlabeled")[1]
    assert np.array_equal(inputs[:, 0], targets)
    assert list(pydataset(loader, inputs=["features_labeled"])[0][0]) == ["features_labeled"]
    with pytest.raises(KeyError, match="Did you mean 'features_labeled'"):
        pydataset(loader, inputs="feature_labeled")


def test_batches_may_differ_in_size():
    keys, steps = ["features_labeled", "features_unlabeled"], 2 * len(uneven().train)
    wanted = [
        [x for key in keys for x in (batch[key][:, 0] + 1).tolist()]
        for batch in islice(uneven().train.forever(), steps)
    ]
    assert fitted(pydataset(uneven().train, inputs=keys), epochs=2).seen() == wanted


def test_an_axis_may_vary_even_if_the_first_batches_agree_on_it():
    stream = in_order({"features": ragged_rows([3, 3, 3, 3, 4, 5]), "targets": np.ones(6)}).stream
    padded = pydataset(streams.Loader(stream.map(transforms.Pad())), inputs="features")
    assert fitted(padded).seen() == [[2, 2]] * 3
    assert [features.shape[1] for features, _ in padded] == [3, 3, 5]


@pytest.mark.filterwarnings("ignore:.*shuffle")
@pytest.mark.parametrize(
    ("loader", "settings", "message"),
    [
        (endless(), {}, "endless.*steps_per_epoch= to fit"),
        (noisy().train, {"validation_data": pydataset(endless())}, "validation_steps= to fit"),
        (noisy().train, {"steps_per_epoch": 3}, "steps_per_epoch=3, but the loader decides"),
        (noisy().train, {"batch_size": 8}, "batch_size=8, but the loader decides"),
    ],
)
def test_settings_that_cannot_work_are_refused_before_the_first_step(loader, settings, message):
    model = Recorder()
    with pytest.raises(ValueError, match=message):
        fitted(pydataset(loader), model, **settings)
    assert (model.seen(), loader.step) == ([], 0)


def test_predicting_on_endless_data_needs_a_step_count():
    with pytest.raises(ValueError, match="steps= to predict"):
        Recorder().predict(pydataset(endless()), verbose=0)


def test_keras_workers_are_refused_for_the_loaders_own():
    for options in ({"workers": 2}, {"use_multiprocessing": True}):
        with pytest.raises(ValueError, match="pass workers= and processes= to semi_supervised"):
            pydataset(noisy().train, **options)
    train = pydataset(noisy().train)
    train.workers = 2
    with pytest.raises(ValueError, match="With workers=2"):
        fitted(train)


def test_data_that_keras_cannot_take_is_refused_when_it_is_built():
    named = in_order({"features": np.zeros((4, 3)), "names": np.array(list("abcd"))})
    with pytest.raises(TypeError, match="'names' holds text"):
        pydataset(named)
    assert len(pydataset(named, inputs="features")[0]) == 1
    with pytest.raises(TypeError, match="differ in shape"):
        pydataset(in_order({"features": ragged_rows()}))
    with pytest.raises(ValueError, match="length= to from_generator"):
        pydataset(streams.Loader(streams.from_generator(counting, batch_size=2)))
    with pytest.raises(ValueError, match="Name the keys to join"):
        pydataset(endless(), joined=True)
    with pytest.raises(ValueError, match="one fixed shape and dtype"):
        pydataset(noisy().train, joined=True, inputs=["features_labeled", "targets_labeled"])


if keras.backend.backend() == "jax":

    def test_a_distribution_that_would_shard_again_is_refused():
        class TwoProcesses(keras.distribution.DataParallel):
            num_data_shards = 2

        with TwoProcesses().scope(), pytest.raises(ValueError, match="auto_shard_dataset=False"):
            fitted(pydataset(noisy().train))


def own_loop(dataset, indices):
    seen = []
    for epoch in indices:
        for inputs, *_ in map(dataset.__getitem__, epoch):
            sides = [inputs[key] for key in sorted(inputs)] if type(inputs) is dict else [inputs]
            seen.append([x for side in sides for x in (side[:, 0] + 1).tolist()])
        dataset.on_epoch_end()
    return seen


def test_a_loop_of_your_own_goes_to_the_next_epoch_when_it_ends_one():
    train = pydataset(noisy().train)
    assert own_loop(train, [range(4)] * 2) == expected(noisy().train, 8)
    assert fitted(train).seen() == expected(noisy().train, 12, 8)
    for indices in ([range(3), range(3)], [range(3), range(3, 6)]):
        assert own_loop(pydataset(endless()), indices) == expected(endless(), 6)


class OneInput(keras.Model):
    def call(self, inputs):
        return inputs * 1


def functional(inputs):
    return keras.Model(inputs, keras.layers.Identity()(keras.tree.flatten(inputs)[0]))


@pytest.mark.parametrize(
    "make",
    [
        lambda: keras.Sequential([keras.layers.Identity()]),
        lambda: keras.Sequential([keras.Input((3,)), keras.layers.Identity()]),
        lambda: functional(keras.Input((3,))),
        lambda: functional({"features_unlabeled": keras.Input((3,))}),
        OneInput,
    ],
)
def test_a_model_of_one_input_predicts_and_is_evaluated_on_the_features(make):
    data, model = experiment(valid=arrays(5)), make()
    if isinstance(model, OneInput):
        model(np.zeros((1, 3), "float32"))
    in_order = pydataset(data.in_order())
    assert model.predict(in_order, verbose=0)[:, 0].tolist() == list(range(22))
    assert "rows_unlabeled" in in_order[0][0]
    model.compile(loss=keras.losses.SparseCategoricalCrossentropy(from_logits=True))
    assert model.evaluate(pydataset(data.valid), verbose=0) == pytest.approx(np.log(3), 1e-4)
