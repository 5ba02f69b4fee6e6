"""Trains a GAN on scikit-learn's 8x8 digits, with a `train_step` written as for TensorFlow."""

import argparse
from typing import Any

import numpy as np
from sklearn.datasets import load_digits

import kerax
from kerax import layers, ops

NOISE_SIZE = 16


class GAN(kerax.Model):
    def __init__(self, generator: kerax.Model, discriminator: kerax.Model) -> None:
        super().__init__()
        self.generator, self.discriminator = generator, discriminator
        self.seeds = kerax.random.SeedGenerator()
        self.loss_fn = kerax.losses.BinaryCrossentropy(from_logits=True)
        self.g_loss = kerax.metrics.Mean(name="g_loss")
        self.d_loss = kerax.metrics.Mean(name="d_loss")

    def compile(self, g_optimizer: kerax.Optimizer, d_optimizer: kerax.Optimizer) -> None:
        super().compile()
        self.g_optimizer, self.d_optimizer = g_optimizer, d_optimizer

    def train_step(self, real: Any) -> dict[str, Any]:
        noise = kerax.random.normal((ops.shape(real)[0], NOISE_SIZE), seed=self.seeds)
        with kerax.GradientTape() as g_tape, kerax.GradientTape() as d_tape:
            on_real = self.discriminator(real, training=True)
            on_fake = self.discriminator(self.generator(noise, training=True), training=True)
            ones, zeros = ops.ones_like(on_real), ops.zeros_like(on_fake)
            g_loss = self.loss_fn(ones, on_fake)
            d_loss = self.loss_fn(ones, on_real) + self.loss_fn(zeros, on_fake)

        g_weights, d_weights = (
            self.generator.trainable_weights,
            self.discriminator.trainable_weights,
        )
        g_grads, d_grads = g_tape.gradient(g_loss, g_weights), d_tape.gradient(d_loss, d_weights)
        self.g_optimizer.apply_gradients(zip(g_grads, g_weights, strict=True))
        self.d_optimizer.apply_gradients(zip(d_grads, d_weights, strict=True))
        self.g_loss.update_state(g_loss)
        self.d_loss.update_state(d_loss)
        return {"g_loss": self.g_loss.result(), "d_loss": self.d_loss.result()}


parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--epochs", type=int, default=300)
epochs = parser.parse_args().epochs

kerax.utils.set_random_seed(0)
images = load_digits().data[:1792] / 16
generator = kerax.Sequential(
    [kerax.Input((NOISE_SIZE,)), layers.Dense(128, "leaky_relu"), layers.Dense(64, "sigmoid")]
)
discriminator = kerax.Sequential(
    [kerax.Input((64,)), layers.Dense(128, "leaky_relu"), layers.Dense(1)]
)
gan = GAN(generator, discriminator)
gan.compile(kerax.optimizers.Adam(2e-3, beta_1=0.5), kerax.optimizers.Adam(2e-3, beta_1=0.5))

noise = np.random.normal(size=(256, NOISE_SIZE))
untrained = generator.predict(noise, verbose=0)
gan.fit(images, batch_size=64, epochs=epochs, verbose=2)
fakes = generator.predict(noise, verbose=0)

for row in np.hstack(fakes[:6].reshape(-1, 8, 8)):
    print("".join(" .:+#"[round(4 * pixel)] * 2 for pixel in row))
for stage, samples in ("before", untrained), ("after", fakes):
    nearest = np.linalg.norm(samples[:, None] - images, axis=-1).min(axis=1)
    print(f"Distance to the nearest real digit {stage} training: {nearest.mean():.2f}")
