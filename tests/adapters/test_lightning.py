import pytest

import streams
from tests.adapters.helpers import arrays, counting, epochs, noisy, plain, run_ranks, start_group
from tests.adapters.test_ranks import joined

pytestmark = [pytest.mark.frameworks, pytest.mark.filterwarnings("ignore")]

EPOCHS = 3


def recorder(estimates=False, fails=(None, None)):
    """A model that may read the number of steps, or fail in a (hook, step)."""
    import lightning
    import torch

    class Recorder(lightning.LightningModule):
        def __init__(self):
            super().__init__()
            self.layer = torch.nn.Linear(3, 2)
            self.seen, self.evaluated = [], []

        def fail_in(self, hook):
            if fails == (hook, self.global_step) and self.trainer.training:
                raise ZeroDivisionError

        def on_after_batch_transfer(self, batch, dataloader_idx):
            self.fail_in("transfer")
            return batch

        def on_train_epoch_start(self):
            self.fail_in("epoch")

        def on_train_batch_end(self, *_):
            self.fail_in("end")

        def training_step(self, batch):
            self.fail_in("step")
            self.seen.append(plain(batch))
            logits = self.layer(batch["features_labeled"])
            return torch.nn.functional.cross_entropy(logits, batch["targets_labeled"])

        def validation_step(self, batch):
            self.evaluated.append(plain(batch))

        test_step = validation_step

        def predict_step(self, batch):
            return batch["rows_unlabeled"].tolist()

        def configure_optimizers(self):
            assert not estimates or self.trainer.estimated_stepping_batches
            return torch.optim.SGD(self.parameters(), 0.001)

    torch.manual_seed(0)
    return Recorder()


def trainer(**options):
    import lightning

    quiet = {"logger": False, "enable_progress_bar": False, "enable_model_summary": False}
    defaults = {"max_epochs": EPOCHS, "enable_checkpointing": "callbacks" in options}
    return lightning.Trainer(accelerator="cpu", **quiet | defaults | options)


def module(data, **options):
    from streams.adapters.lightning import DataModule

    return DataModule(data, **options)


def bare(data):
    from streams.adapters.torch import dataloader

    return dataloader(data.train)


either = pytest.mark.parametrize("feed", [module, bare])


def saving(folder):
    """Callbacks that keep a checkpoint after every step, every validation and every epoch."""
    from lightning.pytorch.callbacks import ModelCheckpoint

    return [
        ModelCheckpoint(folder, "{step}-step", save_top_k=-1, every_n_train_steps=1),
        ModelCheckpoint(folder, "{step}-valid", save_top_k=-1, save_on_train_epoch_end=False),
        ModelCheckpoint(
            folder, "{step}-epoch", save_top_k=-1, save_on_train_epoch_end=True, monitor="step"
        ),
    ]


@pytest.mark.parametrize(
    ("valid", "settings", "options"),
    [
        (None, {}, {}),
        (arrays(5), {}, {}),
        (arrays(5), {"val_check_interval": 2}, {}),
        (None, {"limit_train_batches": 3}, {}),
        (arrays(5), {"limit_train_batches": 3}, {}),
        (None, {"max_steps": 11, "max_epochs": -1}, {}),
        (arrays(5), {"max_steps": 8, "max_epochs": -1, "limit_train_batches": 3}, {}),
        (arrays(5), {"reload_dataloaders_every_n_epochs": 1}, {}),
        (None, {}, {"num_workers": 2, "persistent_workers": True}),
    ],
)
def test_a_run_resumed_from_any_checkpoint_sees_the_unbroken_runs_batches(
    valid, settings, options, tmp_path
):
    unbroken = recorder()
    trainer(callbacks=saving(tmp_path), **settings).fit(
        unbroken, module(noisy(valid=valid), **options)
    )
    loader, kept = noisy().train, settings.get("limit_train_batches")
    expected = [batch for _ in range(EPOCHS) for batch in epochs(loader)[:kept]]
    assert unbroken.seen == expected[: settings.get("max_steps")]
    checkpoints = sorted(tmp_path.glob("*.ckpt"))
    assert len(checkpoints) > len(unbroken.seen)
    for checkpoint in checkpoints:
        resumed, step = recorder(), int(checkpoint.stem.removeprefix("step=").partition("-")[0])
        trainer(**settings).fit(
            resumed, module(noisy(valid=valid), **options), ckpt_path=checkpoint
        )
        assert resumed.seen == unbroken.seen[step:], checkpoint.name
        assert resumed.layer.weight.equal(unbroken.layer.weight)


@pytest.mark.parametrize("estimates", [False, True])
@pytest.mark.parametrize("settings", [{}, {"max_steps": 11, "max_epochs": 9}], ids=str)
def test_a_bare_dataloader_resumes_even_if_the_model_estimates_its_steps(
    estimates, settings, tmp_path
):
    unbroken = recorder(estimates)
    trainer(callbacks=saving(tmp_path), **settings).fit(unbroken, bare(noisy()))
    for checkpoint in tmp_path.glob("*.ckpt"):
        resumed = recorder(estimates)
        step = int(checkpoint.stem.removeprefix("step=").partition("-")[0])
        trainer(**settings).fit(resumed, bare(noisy()), ckpt_path=checkpoint)
        assert resumed.seen == unbroken.seen[step:], checkpoint.name


@either
@pytest.mark.parametrize("stop", [1, 3, 4])
def test_a_run_that_ran_out_of_time_resumes_with_whole_epochs(feed, stop, tmp_path):
    from lightning.pytorch.callbacks import ModelCheckpoint, Timer

    class Expiring(Timer):
        def time_elapsed(self, stage="train"):
            return 1e6 * (len(stopped.seen) >= stop)

    stopped, resumed = recorder(), recorder()
    callbacks = [Expiring("00:01:00:00"), ModelCheckpoint(tmp_path, save_last=True)]
    trainer(callbacks=callbacks).fit(stopped, feed(noisy()))
    trainer().fit(resumed, feed(noisy()), ckpt_path=tmp_path / "last.ckpt")
    expected = epochs(noisy().train, EPOCHS)
    assert (stopped.seen, resumed.seen) == (expected[:stop], expected[4:])


def crashed(data, fails, folder, checkpoint=None, **settings):
    """Return the batches that were trained on before a failure, and its checkpoint."""
    from lightning.pytorch.callbacks import OnExceptionCheckpoint

    model, saver = recorder(fails=fails), OnExceptionCheckpoint(folder, "-".join(map(str, fails)))
    with pytest.raises(ZeroDivisionError):
        trainer(callbacks=[saver], default_root_dir=folder, **settings).fit(
            model, data, ckpt_path=checkpoint
        )
    return model.seen, saver.ckpt_path


@either
@pytest.mark.parametrize(
    ("options", "settings"),
    [
        ({}, {}),
        ({"valid": arrays(5)}, {}),
        ({"steps_per_epoch": 1}, {"max_epochs": 7}),
        ({}, {"max_steps": 11, "max_epochs": -1}),
        ({"valid": arrays(5)}, {"limit_train_batches": 3}),
    ],
)
def test_a_checkpoint_from_inside_a_step_loses_no_batch(feed, options, settings, tmp_path):
    unbroken = recorder()
    trainer(**settings).fit(unbroken, feed(noisy(**options)))
    steps = settings.get("limit_train_batches", 4)
    others = [("transfer", steps - 1), ("end", steps), ("epoch", steps)]
    for hook, step in [*(("step", n) for n in (0, 2, 3, 4)), *others]:
        folder, resumed = tmp_path / f"{hook}-{step}", recorder()
        seen, checkpoint = crashed(feed(noisy(**options)), (hook, step), folder, **settings)
        trainer(**settings).fit(resumed, feed(noisy(**options)), ckpt_path=checkpoint)
        assert seen + resumed.seen == unbroken.seen, (hook, step)
        assert resumed.layer.weight.equal(unbroken.layer.weight)


def test_a_run_that_fails_again_and_again_loses_no_batch_and_no_validation(tmp_path):
    seen, checkpoint, last = [], None, recorder()
    for number, fails in enumerate([("step", 1), ("step", 1), ("step", 7), ("end", 10)]):
        data = module(noisy(valid=arrays(5)))
        more, checkpoint = crashed(data, fails, tmp_path / str(number), checkpoint)
        seen += more
    trainer().fit(last, module(data := noisy(valid=arrays(5))), ckpt_path=checkpoint)
    assert seen + last.seen == epochs(noisy().train, EPOCHS)
    assert last.evaluated == epochs(data.valid)


def test_a_loader_of_unknown_length_repeats_no_batch_and_warns_of_a_resume(tmp_path):
    from streams.adapters.torch import dataloader

    def loader():
        rows = streams.from_generator(counting, batch_size=4)
        return streams.Loader(streams.combine(rows, rows))

    model = recorder()
    trainer(max_epochs=2, callbacks=saving(tmp_path)).fit(model, dataloader(loader()))
    assert model.seen == epochs(loader(), 2)
    with pytest.warns(UserWarning, match="unknown length.*steps_per_epoch="):
        trainer().fit(recorder(), dataloader(loader()), ckpt_path=tmp_path / "step=1-step.ckpt")


@either
def test_a_run_counted_in_steps_can_be_extended_again_and_again(feed, tmp_path):
    seen, checkpoint = [], None
    for steps in (4, 6, 8, 13, 15):
        model, stopped = recorder(), trainer(max_epochs=-1, max_steps=steps)
        stopped.fit(model, feed(noisy()), ckpt_path=checkpoint)
        stopped.save_checkpoint(checkpoint := tmp_path / "last.ckpt")
        seen += model.seen
    assert seen == epochs(noisy().train, 4)[:15]


def test_another_configuration_cannot_resume_a_checkpoint_but_can_test_it(tmp_path):
    trainer(max_epochs=1, callbacks=saving(tmp_path)).fit(recorder(), module(noisy()))
    checkpoint, other = tmp_path / "step=4-epoch.ckpt", noisy(seed=4, test=arrays(5))
    with pytest.raises(ValueError, match="seed is 3 in the state, but 4 here"):
        trainer().fit(recorder(), module(other), ckpt_path=checkpoint)
    model = recorder()
    trainer().test(model, module(other), ckpt_path=checkpoint, verbose=False)
    assert model.evaluated == epochs(other.test)


def test_validation_is_whole_after_the_sanity_check_and_predictions_follow_the_pool():
    data, model = noisy(valid=arrays(11)), recorder()
    trainer(max_epochs=2).fit(model, module(data))
    assert model.evaluated == epochs(data.valid)[:2] + epochs(data.valid, 2)
    predictions = trainer().predict(model, module(data))
    assert [row for batch in predictions for row in batch] == list(range(22))


def test_bad_input_is_refused_with_the_way_out():
    with pytest.raises(TypeError, match=r"not this Loader.*dataloader\(loader\)"):
        module(noisy().train)
    with pytest.raises(TypeError, match="takes no batch_size"):
        module(noisy(), batch_size=8)
    with pytest.raises(ValueError, match="no test split"):
        trainer().test(recorder(), module(noisy()))


def rank_main(rank, world_size, folder):
    from lightning.pytorch.plugins.environments import LightningEnvironment

    class Started(LightningEnvironment):
        main_port = 0  # The group meets in a file, so no free port need be found.

    def fit(data, checkpoint=None, **options):
        model = recorder()
        trainer(devices=world_size, strategy="ddp", plugins=Started(), **options).fit(
            model, data, ckpt_path=checkpoint
        )
        return model

    data = module(noisy(valid=arrays(5)), num_workers=1)
    start_group(rank, world_size, folder)
    unbroken = fit(data, callbacks=saving(folder), num_sanity_val_steps=0)
    by_hand = fit(module(noisy(rank=rank, world_size=world_size)))
    return {"seen": unbroken.seen, "valid": unbroken.evaluated, "by hand": by_hand.seen} | {
        name: fit(module(noisy(valid=arrays(5))), folder / f"step={name}.ckpt").seen
        for name in ("6-step", "8-epoch")
    }


def test_ddp_shards_once_and_resumes_on_any_number_of_ranks(tmp_path):
    results = run_ranks("tests.adapters.test_lightning", 2, tmp_path)
    data, alone = noisy(valid=arrays(5)), recorder()
    expected = epochs(data.train, EPOCHS)
    assert joined(results, "seen") == joined(results, "by hand") == expected
    assert joined(results, "6-step") == expected[6:]
    assert joined(results, "8-epoch") == expected[8:]
    assert results[1]["valid"] == epochs(data.valid, EPOCHS)
    trainer().fit(alone, module(data), ckpt_path=tmp_path / "step=6-step.ckpt")
    assert alone.seen == expected[6:]


def test_overfitting_is_told_how_to_repeat_a_batch():
    import torch

    rows = {"features": torch.eye(3).repeat(4, 1).numpy(), "targets": [0, 1] * 6}
    data = streams.semi_supervised(rows, labeled=4, batch_size=2)
    with pytest.warns(UserWarning, match="overfit_batches cannot"):
        trainer(overfit_batches=1).fit(recorder(), module(data))
    one = torch.utils.data.DataLoader([data.train.batch_at(0)], batch_size=None)
    trainer(overfit_batches=1).fit(model := recorder(), one)
    assert model.seen == model.seen[:1] * EPOCHS
