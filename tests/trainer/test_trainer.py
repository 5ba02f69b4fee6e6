"""Steps, figures, validation and callbacks."""

import itertools
import os
import signal

import flax.linen as nn
import jax
import numpy as np
import optax
import pytest

import kerax
from kerax import callbacks
from tests.callbacks.runs import X, Y, fit, linear_model

pytestmark = pytest.mark.filterwarnings("error::UserWarning")
BATCHES = [(X[i : i + 4], Y[i : i + 4]) for i in range(0, 24, 4)]


def trainer_of(model, data=BATCHES, *args, **options):
    return kerax.Trainer(model, data, *args, **{"verbose": 0, **options})


def losses_by_hand(steps):
    kernel, bias, losses = np.zeros((3, 1)), np.zeros(1), []
    for x, y in itertools.islice(itertools.cycle(BATCHES), steps):
        error = x @ kernel + bias - y
        losses.append(np.mean(error**2))
        kernel, bias = kernel - 0.1 * x.T @ error / 4, bias - 0.1 * error.mean()
    return np.array(losses), kernel


def test_fit_is_a_plain_loop_with_means_between_logs(model, dispatches):
    trainer = trainer_of(model, log_every=4)
    history, (losses, kernel) = trainer.fit(10).history, losses_by_hand(10)
    assert history["step"] == [4, 8, 10]
    means = [part.mean() for part in np.split(losses, [4, 8])]
    np.testing.assert_allclose(history["loss"], means, rtol=1e-5)
    np.testing.assert_allclose(model.get_weights()[0], kernel, rtol=1e-5)
    assert max(dispatches) > 1
    assert trainer.fit(10).history == history
    assert (trainer.fit(12).history["step"], trainer.step) == ([4, 8, 10, 12], 12)


def test_steps_checkpoints_and_runs_share_one_count(model):
    trainer = trainer_of(model, checkpoint_every=4)
    first = trainer.next_step()
    model.evaluate(X, Y + 9, verbose=0)
    points = [first, trainer.next_checkpoint(), *trainer.run(10)]
    assert [point.step for point in points] == [1, 4, 8, 10]
    for point in points:
        losses, kernel = losses_by_hand(point.step)
        assert point.logs["loss"] == pytest.approx(losses.mean(), rel=1e-5)
        np.testing.assert_allclose(point.state.params["out"]["kernel"], kernel, rtol=1e-5)
        assert point.state.step == point.step
    assert all(a.elapsed < b.elapsed for a, b in itertools.pairwise(points))
    assert list(trainer.run(10)) == []


def test_arrays_are_reshuffled_as_in_fit(model):
    other = linear_model()
    kerax.utils.set_random_seed(3)
    fit(other, epochs=3, shuffle=True)
    kerax.utils.set_random_seed(3)
    trainer_of(model, (X, Y), batch_size=4).fit(18)
    np.testing.assert_equal(model.get_weights(), other.get_weights())
    assert not np.allclose(model.get_weights()[0], losses_by_hand(18)[1], rtol=1e-4)


def test_a_generator_loses_no_batch_between_calls_and_its_end_is_reported(model):
    trainer = trainer_of(model, iter(BATCHES))
    trainer.fit(2), trainer.next_step()
    with pytest.warns(UserWarning, match="ran out after step 6"):
        trainer.fit(9)
    np.testing.assert_allclose(model.get_weights()[0], losses_by_hand(6)[1], rtol=1e-5)
    with pytest.warns(UserWarning), pytest.raises(RuntimeError, match="stopped at step 6"):
        trainer.next_step()


@pytest.mark.parametrize(
    ("options", "steps"), [({"validate_every": 3}, [3, 6, 7]), ({"checkpoint_every": 5}, [5, 7])]
)
def test_validation_comes_every_so_many_steps_and_at_the_end(model, options, steps):
    history = trainer_of(model, BATCHES, (X, Y), **options).fit(7).history
    assert (history["step"], len(history["val_mae"])) == (steps, len(steps))
    assert history["val_loss"][-1] == model.evaluate(X, Y, verbose=0)[0]


def test_an_endless_validation_iterator_gives_ten_batches_each_time(model):
    counter = itertools.count()
    trainer_of(model, BATCHES, (BATCHES[0] for _ in counter), validate_every=2).fit(4)
    assert next(counter) == 20


def test_single_validation_steps_are_averaged_apart_from_training(model):
    trainer = trainer_of(model, BATCHES, BATCHES[:2])
    trainer.next_step()
    each = [trainer.validation_step()["val_loss"] for _ in range(3)]
    wanted = [model.test_on_batch(*batch)[0] for batch in (*BATCHES[:2], BATCHES[0])]
    np.testing.assert_allclose(each, wanted, rtol=1e-6)
    assert trainer.logs["val_loss"] == pytest.approx(np.mean(wanted))
    assert trainer.next_step().logs["loss"] == pytest.approx(losses_by_hand(2)[0].mean())


def test_keras_callbacks_take_each_log_for_an_epoch(model, tmp_path):
    seen = []
    listeners = [
        callbacks.LambdaCallback(on_batch_end=lambda batch, logs: seen.append(batch)),
        callbacks.LearningRateScheduler(lambda epoch, rate: rate / 2),
        callbacks.EarlyStopping(patience=2, min_delta=99, restore_best_weights=True),
        callbacks.CSVLogger(tmp_path / "log.csv"),
    ]
    trainer = trainer_of(model, BATCHES, (X, Y), validate_every=4, log_every=2, callbacks=listeners)
    trainer.fit(4)
    best = model.get_weights()
    history = trainer.fit(99).history
    assert (trainer.step, seen) == (12, list(range(12)))
    np.testing.assert_allclose(history["learning_rate"], 0.05 / 2 ** np.arange(1, 7))
    np.testing.assert_equal(model.get_weights(), best)
    assert (tmp_path / "log.csv").read_text().count("\n") == 7


def test_a_function_runs_every_so_many_steps_on_the_current_weights(model):
    trainer, seen = trainer_of(model), {}
    trainer.every(3, lambda it: seen.update({it.step: it.model.evaluate(X, Y, verbose=0)}))
    history = trainer.fit(6).history
    assert (list(seen), seen[6]) == ([3, 6], model.evaluate(X, Y, verbose=0))
    assert history["loss"] == [pytest.approx(losses_by_hand(6)[0].mean(), rel=1e-5)]


def test_ctrl_c_leaves_the_count_with_the_weights(model):
    def interrupt(batch, logs):
        if batch == 2:
            os.kill(os.getpid(), signal.SIGINT)

    trainer = trainer_of(model, callbacks=[callbacks.LambdaCallback(on_batch_begin=interrupt)])
    with pytest.raises(KeyboardInterrupt):
        trainer.fit(9)
    assert trainer.step == int(model.optimizer.iterations) == 3
    assert trainer.fit(9).history["loss"] == [pytest.approx(losses_by_hand(9)[0].mean())]


def test_it_prints_a_line_for_each_log_or_nothing(model, capsys):
    trainer_of(model, log_every=2).fit(2)
    assert not capsys.readouterr().out
    history = kerax.Trainer(model, BATCHES, log_every=2).fit(4).history
    first, last = capsys.readouterr().out.splitlines()
    assert first.startswith("2/4 - ") and " left - " in first
    assert last.startswith("4/4 - ") and f"loss: {history['loss'][1]:.4f}" in last


class TwoHeads(nn.Module):
    @nn.compact
    def __call__(self, a, b, train=False):
        return nn.Dense(1)(nn.Dropout(0.5, deterministic=not train)(a)), nn.Dense(1)(b)


def flat_loss(first, second, *targets):
    return ((first + second - sum(targets)) ** 2).mean()


def flat_objective(model, batch, key):
    inputs, targets = batch
    return flat_loss(*model(inputs), *targets)


@pytest.mark.parametrize(
    ("targets", "compiling"),
    [
        ((Y, Y), {"loss": "mse"}),
        ((Y, Y, Y), {"objective": flat_objective}),
        ((), {"objective": flat_objective}),
    ],
)
def test_batches_hold_several_inputs_and_any_number_of_targets(targets, compiling):
    model = kerax.Model(TwoHeads())
    model.compile(optax.sgd(0.05), **compiling)
    losses = trainer_of(model, [((X, X), targets)], log_every=10).fit(30).history["loss"]
    assert losses[-1] < 0.7 * losses[0]


def test_a_seed_decides_fresh_weights_and_dropout():
    def weights(seed, **options):
        model = kerax.Model(TwoHeads())
        model.compile(optax.sgd(0.05), "mse")
        trainer = trainer_of(model, ((X, X), (Y, Y)), batch_size=8, seed=seed, **options)
        assert model.weights
        return trainer.next_step().state.params["Dense_0"]["kernel"].tolist()

    assert weights(1) == weights(1, input_sample=(X[:1], X[:1])) != weights(2)


def test_haiku_has_two_objectives_and_runs_a_function_on_its_state():
    hk = pytest.importorskip("haiku")

    def forward(x, is_training):
        return hk.Linear(1)(hk.BatchNorm(True, True, 0.9)(x, is_training))

    def loss_fn(batch, is_training):
        return ((forward(batch[0], is_training) - batch[1]) ** 2).mean()

    model = kerax.Model(hk.transform_with_state(loss_fn))
    model.compile(
        optax.adam(0.1),
        objective=lambda model, batch, key: model(batch),
        validation_objective=lambda model, batch, key: model(batch) + 100,
    )
    trainer, seen = trainer_of(model, itertools.cycle(BATCHES), [(X, Y)], validate_every=20), []

    def look(trainer):
        params, state = trainer.model.variables_dict.values()
        outputs, _ = hk.transform_with_state(forward).apply(params, state, None, X, False)
        seen.append(((outputs - Y) ** 2).mean() + 100)

    trainer.every(20, look)
    early = trainer.next_step()
    then = model.state
    history = trainer.fit(40).history
    np.testing.assert_equal(*(jax.device_get(jax.tree.leaves(x)) for x in (early.state, then)))
    np.testing.assert_allclose(history["val_loss"], seen, rtol=1e-6)
    assert history["loss"][1] < history["loss"][0] < 100


def test_equinox_learns_a_density_and_keeps_its_aux():
    eqx = pytest.importorskip("equinox")

    class Gaussian(eqx.Module):
        mean: jax.Array

        def log_prob(self, x):
            return -((x - self.mean) ** 2).sum() / 2

    def objective(model, batch, key):
        log_prob = jax.vmap(model.log_prob)(batch).mean()
        return -log_prob, {"mean": model.mean[0], "draw": jax.random.uniform(key)}

    model = kerax.Model(Gaussian(jax.numpy.zeros(3)))
    model.compile(optax.sgd(0.5), objective=objective)
    history = trainer_of(model, [X + 2, X + 2], log_every=1).fit(20).history
    np.testing.assert_allclose(model.module.mean, X.mean(0) + 2, atol=1e-4)
    halving = (X[:, 0].mean() + 2) * (1 - 0.5 ** np.arange(20))
    np.testing.assert_allclose(history["mean"], halving, rtol=1e-6)
    assert len(set(history["draw"])) == 20


@pytest.mark.slow
def test_weights_and_biases_takes_its_module_or_a_run(model, tmp_path, monkeypatch):
    for name in ("DIR", "CONFIG_DIR", "CACHE_DIR", "DATA_DIR"):
        monkeypatch.setenv(f"WANDB_{name}", str(tmp_path))
    monkeypatch.setenv("WANDB_ERROR_REPORTING", "false")
    wandb = pytest.importorskip("wandb")
    with pytest.raises(ValueError, match=r"wandb\.init"):
        trainer_of(model, wandb=wandb)
    quiet = wandb.Settings(console="off", x_disable_stats=True, x_disable_meta=True)
    try:
        with wandb.init(mode="offline", settings=quiet) as run:
            for target, total in ((wandb, 2), (run, 4)):
                trainer = trainer_of(model, BATCHES, (X, Y), wandb=target)
                history, summary = trainer.fit(total).history, run.summary
                assert summary["_step"] == total
                assert [[summary["loss"]], [summary["val_mae"]]] == [
                    history["loss"],
                    history["val_mae"],
                ]
                assert 0 < summary["elapsed"] <= trainer.elapsed
    finally:
        wandb.teardown()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"model": TwoHeads()}, "Wrap it in kerax.Model"),
        ({"model": kerax.Sequential()}, "must be compiled"),
        ({"data": iter(())}, "gave no batches"),
        ({"log_every": 0}, "log_every must be"),
        ({"validate_every": 5}, "needs validation_data"),
        ({"resume": "a/folder"}, "Unknown resume"),
        ({"wandb": "project"}, "module or a run"),
        ({"callbacks": [callbacks.BackupAndRestore("backup")]}, "Pass checkpoint_dir"),
    ],
)
def test_bad_arguments_are_named(model, options, message):
    with pytest.raises((TypeError, ValueError), match=message):
        trainer_of(**{"model": model, **options})
