import jax
import numpy as np
import pytest

import kerax
from kerax import layers, ops
from tests.layers.parity import assert_close, normal
from tests.models.samples import assert_same_weights

X, Y = normal(8, 3), normal(8, 1)
FIT = {"batch_size": 4, "epochs": 2, "shuffle": False, "verbose": 0}


def regressor(K, model_type=None):
    L = K.layers
    inputs = K.Input((3,))
    hidden = L.BatchNormalization()(L.Dense(4, "tanh", kernel_regularizer="l2")(inputs))
    model = (model_type or K.Model)(inputs, L.Dense(1, activity_regularizer="l1")(hidden))
    model.compile(K.optimizers.SGD(0.1, momentum=0.9), "mse", metrics=["mae"])
    return model


@pytest.fixture(scope="module")
def reference(keras):
    """Keras's own training: the first weights, the history and the last weights."""
    model = regressor(keras)
    return model.get_weights(), model.fit(X, Y, **FIT).history, model.get_weights()


class Keras3Style(kerax.Model):
    def train_step(self, data):
        x, y = data
        with kerax.GradientTape() as tape:
            y_pred = self(x, training=True)
            loss = self.compute_loss(y=y, y_pred=y_pred)
        self.optimizer.apply(
            tape.gradient(loss, self.trainable_variables), self.trainable_variables
        )
        for metric in self.metrics:
            metric.update_state(loss) if metric.name == "loss" else metric.update_state(y, y_pred)
        return {metric.name: metric.result() for metric in self.metrics}


class Keras2Style(kerax.Model):
    def train_step(self, data):
        x, y = data

        def loss_and_outputs():
            y_pred = self(x, training=True)
            return self.compiled_loss(y, y_pred, regularization_losses=self.losses), y_pred

        weights = self.trainable_weights
        (_, y_pred), grads = kerax.value_and_grad(loss_and_outputs, weights, has_aux=True)
        self.optimizer.apply_gradients(zip(grads, weights, strict=True))
        self.compiled_metrics.update_state(y, y_pred)
        return {metric.name: metric.result() for metric in self.metrics}


class OwnLoss(kerax.Model):
    def compute_loss(self, x, y, y_pred, sample_weight):
        return ops.mean((y - y_pred) ** 2) + sum(self.losses)


@pytest.mark.parametrize("model_type", [Keras3Style, Keras2Style, OwnLoss])
def test_overridden_steps_train_as_keras_does(reference, model_type):
    first, history, last = reference
    model = regressor(kerax, model_type)
    model.set_weights(first)
    assert_close(model.fit(X, Y, **FIT).history, history)
    assert_same_weights(model, last, 1e-5)


def test_a_hand_written_loop_trains_as_keras_does_and_compiles_once(reference):
    first, history, last = reference
    model, mean, traces = regressor(kerax), kerax.metrics.Mean(), []
    model.set_weights(first)

    @kerax.function
    def step(x, y):
        traces.append(1)
        with kerax.GradientTape() as tape:
            loss = kerax.losses.MeanSquaredError()(y, model(x, training=True)) + sum(model.losses)
        grads = tape.gradient(loss, model.trainable_weights)
        model.optimizer.apply_gradients(zip(grads, model.trainable_weights, strict=True))
        mean(loss)

    counts = []
    for start in (0, 4, 0, 4):
        step(X[start : start + 4], Y[start : start + 4])
        counts.append(len(traces))
    assert len(set(counts)) == 1
    assert_close(mean.result(), np.mean(history["loss"]))
    assert_same_weights(model, last, 1e-5)


def test_a_stateless_loop_trains_as_keras_does_and_changes_no_variable(reference):
    first, history, last = reference
    model, mean = regressor(kerax), kerax.metrics.Mean()
    model.set_weights(first)
    model.optimizer.build(model.trainable_variables)

    def loss_of(weights, others, x, y):
        y_pred, others, added = model.stateless_call(
            weights, others, x, training=True, return_losses=True
        )
        return ops.mean((y - y_pred) ** 2) + sum(added), others

    @jax.jit
    def step(weights, others, slots, sums, x, y):
        (loss, others), grads = jax.value_and_grad(loss_of, has_aux=True)(weights, others, x, y)
        weights, slots = model.optimizer.stateless_apply(slots, grads, weights)
        return weights, others, slots, mean.stateless_update_state(sums, loss)

    groups = model.trainable_variables, model.non_trainable_variables, model.optimizer.variables
    state = (*([v.value for v in group] for group in groups), mean.stateless_reset_state())
    for start in (0, 4, 0, 4):
        state = step(*state, X[start : start + 4], Y[start : start + 4])
    assert_close(mean.stateless_result(state[3]), np.mean(history["loss"]))
    assert_close(state[:2], (last[:4] + last[6:], last[4:6]))
    assert_same_weights(model, first)


def test_test_step_and_predict_step_are_used():
    class Reporting(kerax.Sequential):
        def test_step(self, data):
            return {**super().test_step(data), "rows": data[0].shape[0]}

        def predict_step(self, data):
            return {"negated": -self(data)}

    model = Reporting([layers.Identity()])
    model.compile(loss="mae")
    logs = model.evaluate(Y, 0 * Y, verbose=0, return_dict=True)
    assert logs == pytest.approx({"loss": np.abs(Y).mean(), "rows": 8})
    assert_close(model.predict(Y, batch_size=3, verbose=0), {"negated": -Y})


def critic_loss(critic, real, fake, slopes):
    return (critic(fake) - critic(real)).mean() + ((slopes**2).sum(1) - 1).mean() ** 2


class Wasserstein(kerax.Model):
    """A GAN with two optimizers and a gradient penalty. Its noise comes with the data."""

    def __init__(self):
        super().__init__()
        self.critic, self.generator = layers.Dense(1, "tanh"), layers.Dense(3)
        self.critic.build((None, 3))
        self.generator.build((None, 1))

    def compile(self, critic_optimizer, generator_optimizer):
        super().compile()
        self.critic_optimizer, self.generator_optimizer = critic_optimizer, generator_optimizer

    def train_step(self, data):
        real, noise = data
        with kerax.GradientTape() as tape:
            fake = self.generator(noise)
            with kerax.GradientTape() as inner:
                between = inner.watch((real + fake) / 2)
                scores = self.critic(between)
            loss = critic_loss(self.critic, real, fake, inner.gradient(scores, between))
        weights = self.critic.trainable_weights
        self.critic_optimizer.apply(tape.gradient(loss, weights), weights)
        with kerax.GradientTape() as tape:
            fooling = -ops.mean(self.critic(self.generator(noise)))
        weights = self.generator.trainable_weights
        self.generator_optimizer.apply(tape.gradient(fooling, weights), weights)
        return {"critic_loss": loss, "generator_loss": fooling}


def test_a_gan_with_a_gradient_penalty_matches_plain_jax():
    def as_critic(c):
        return lambda x: jax.nn.tanh(x @ c[0] + c[1])

    def penalised(c, real, fake):
        slopes = jax.grad(lambda x: as_critic(c)(x).sum())((real + fake) / 2)
        return critic_loss(as_critic(c), real, fake, slopes)

    @jax.jit
    def step(c, g, real, noise):
        grads = jax.grad(penalised)(c, real, noise @ g[0] + g[1])
        c = jax.tree.map(lambda w, d: w - 0.1 * d, c, grads)
        grads = jax.grad(lambda g: -as_critic(c)(noise @ g[0] + g[1]).mean())(g)
        return c, jax.tree.map(lambda w, d: w - 0.2 * d, g, grads)

    gan = Wasserstein()
    c, g = gan.critic.get_weights(), gan.generator.get_weights()
    gan.compile(kerax.optimizers.SGD(0.1), kerax.optimizers.SGD(0.2))
    assert list(gan.fit(X, Y, **FIT).history) == ["critic_loss", "generator_loss"]
    for start in (0, 4, 0, 4):
        c, g = step(c, g, X[start : start + 4], Y[start : start + 4])
    assert_same_weights(gan, c + g, 1e-5)


class Variational(kerax.Model):
    def __init__(self):
        super().__init__()
        self.encoder, self.decoder = layers.Dense(2), layers.Dense(3)
        self.seeds, self.divergence = kerax.random.SeedGenerator(1), kerax.metrics.Mean(name="kl")

    def call(self, inputs):
        mean, log_variance = ops.split(self.encoder(inputs), 2, axis=-1)
        noise = kerax.random.normal(ops.shape(mean), seed=self.seeds)
        divergence = ops.mean(mean**2 + ops.exp(log_variance) - log_variance - 1) / 2
        self.add_loss(divergence)
        self.divergence.update_state(divergence)
        return self.decoder(mean + noise * ops.exp(log_variance / 2))


class TapedVariational(Variational):
    def train_step(self, data):
        with kerax.GradientTape() as tape:
            loss = ops.mean((self(data) - data) ** 2) + sum(self.losses)
        self.optimizer.apply(tape.gradient(loss, self.trainable_weights), self.trainable_weights)
        return {"kl": self.divergence.result()}


@pytest.mark.parametrize("run_eagerly", [False, True])
def test_a_taped_vae_draws_the_same_noise_as_the_built_in_step(run_eagerly):
    results = []
    for model_type, targets in (Variational, X), (TapedVariational, None):
        kerax.utils.set_random_seed(0)
        model = model_type()
        model.compile("sgd", "mse", run_eagerly=run_eagerly and targets is None)
        results.append((model.fit(X, targets, **FIT).history["kl"], model.get_weights()))
    assert_close(*results)


def test_a_critic_frozen_after_compile_trains_only_on_its_own():
    critic = kerax.Sequential([kerax.Input((3,)), layers.Dense(1)])
    critic.compile("sgd", "mse")
    critic.trainable = False
    gan = kerax.Sequential([layers.Dense(3, input_dim=3), critic])
    gan.compile("sgd", "mse")
    first = critic.get_weights()
    gan.train_on_batch(X, Y)
    assert_same_weights(critic, first)
    with pytest.warns(UserWarning, match="trains on its own"):
        critic.train_on_batch(X, Y)
    assert not np.array_equal(critic.get_weights()[0], first[0])


def test_an_input_can_be_the_variable_that_trains():
    image, optimizer = kerax.Variable(initial_value=Y), kerax.optimizers.SGD(0.25)

    @kerax.function
    def gradient_of(image):
        with kerax.GradientTape() as tape:
            energy = ops.sum(image**2)
        return tape.gradient(energy, image)

    optimizer.apply_gradients([(gradient_of(image), image)])
    assert_close(image.numpy(), Y / 2)


@pytest.mark.parametrize(
    ("train_step", "message"),
    [(lambda self, state, data: None, "and the state"), (lambda self, data: 1.0, "a dict")],
)
def test_a_step_of_the_wrong_form_is_explained(train_step, message):
    model = type("Wrong", (kerax.Model,), {"train_step": train_step})()
    with pytest.raises(TypeError, match=message):
        model.compile()
        model.fit(X, verbose=0)
