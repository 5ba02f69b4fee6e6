"""Data that uses the model finds it as a plain loop would leave it."""

import numpy as np
import pytest

import kerax
from kerax import layers
from kerax.data import Dataset
from kerax.engine.executor import Executor

ONE = np.ones((1, 1), "float32")


def counter(**options):
    """Each step on a target one ahead of the weight adds 0.1 to it."""
    dense = layers.Dense(1, use_bias=False, kernel_initializer="zeros")
    model = kerax.Sequential([kerax.Input((1,)), dense])
    model.compile(kerax.optimizers.SGD(0.05), "mse", **options)
    return model


READS = {
    "weights": lambda model: model.get_weights()[0],
    "call": lambda model: model(ONE),
    "predict": lambda model: model.predict(ONE, verbose=0),
    "test": lambda model: ONE * model.test_on_batch(ONE, 0 * ONE) ** 0.5,
}
FORMS = {"generator": lambda make: make(), "pipeline": Dataset.from_generator}


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("read", READS)
def test_each_batch_is_made_from_the_latest_weights(form, read):
    def batches():
        while True:
            yield ONE, np.asarray(READS[read](model)) + 1

    model = counter()
    history = model.fit(FORMS[form](batches), steps_per_epoch=10, epochs=2, verbose=0).history
    assert model.get_weights()[0] == pytest.approx(2, abs=1e-4)
    assert history["loss"] == pytest.approx([1, 1], abs=1e-4)


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("options", [{}, {"steps_per_execution": 1}, {"run_eagerly": True}])
def test_a_rare_look_counts_every_step_before_it(form, options):
    def batches():
        for index in range(40):
            if index % 13 == 12:
                seen.append(int(model.optimizer.iterations))
                model.optimizer.learning_rate = 0.0
            yield ONE, ONE

    model, seen = counter(**options), []
    model.fit(FORMS[form](batches), verbose=0)
    assert (seen, int(model.optimizer.iterations)) == ([12, 25, 38], 40)
    assert model.get_weights()[0] == pytest.approx(1 - 0.9**12, abs=1e-5)


def test_a_py_datasets_hook_sees_the_whole_epoch_and_steps_stay_fused(monkeypatch):
    class Batches(kerax.utils.PyDataset):
        def __len__(self):
            return 30

        def __getitem__(self, index):
            return ONE, ONE

        def on_epoch_end(self):
            seen.append(int(model.optimizer.iterations))

    model, seen, lengths, run = counter(), [], [], Executor.run

    def noting(self, span, *args):
        lengths.append(span.stop - span.start)
        return run(self, span, *args)

    monkeypatch.setattr(Executor, "run", noting)
    model.fit(Batches(), epochs=3, verbose=0)
    assert seen == [30, 60, 90]
    assert sum(lengths) == 90 and max(lengths) > 1


def test_unseeded_draws_in_a_prefetching_pipeline_and_in_the_step_are_repeatable():
    def noisy(x):
        return x + kerax.random.normal(x.shape)

    def weights():
        kerax.utils.set_random_seed(0)
        model = kerax.Sequential([layers.Lambda(noisy), layers.Dense(1)])
        model.compile("sgd", "mse")
        rows = Dataset.from_tensors((ONE, ONE)).repeat(60).map(lambda x, y: (noisy(x), y))
        model.fit(rows.prefetch(4), verbose=0)
        return model.get_weights()

    np.testing.assert_equal(weights(), weights())


def test_what_a_generator_sets_holds_from_its_next_batch_on():
    def batches():
        for index in range(40):
            settings["weight"], model.stop_training = float(index < 10), index == 20
            yield ONE, ONE

    model, settings = counter(), {"weight": 1.0}
    model.compile(model.optimizer, lambda a, b: settings["weight"] * (a - b) ** 2)
    model.fit(batches(), verbose=0)
    assert model.get_weights()[0] == pytest.approx(1 - 0.9**10, abs=1e-5)
    assert 20 <= int(model.optimizer.iterations) <= 21


def test_data_that_evaluates_during_an_evaluation_spoils_no_figure_and_does_not_hang():
    def batches():
        for _ in range(20):
            model.test_on_batch(ONE, 9 * ONE)
            yield ONE, ONE

    model = counter()
    assert model.evaluate(batches(), verbose=0) == 1
    with pytest.raises(RuntimeError, match="workers=0"):
        model.evaluate(Dataset.from_generator(batches).prefetch(2), verbose=0)
