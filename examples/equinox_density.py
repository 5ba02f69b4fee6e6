"""An Equinox normalizing flow, trained by maximum likelihood on two half moons."""

import argparse

import equinox as eqx
import jax
import jax.numpy as jnp
import optax
from sklearn.datasets import make_moons

import kerax

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--epochs", type=int, default=60)
parser.add_argument("--couplings", type=int, default=6)
args = parser.parse_args()


class Flow(eqx.Module):
    """Each coupling shifts and scales one coordinate by a function of the other."""

    couplings: list[eqx.nn.MLP]

    def __init__(self, depth: int, key: jax.Array) -> None:
        keys = jax.random.split(key, depth)
        self.couplings = [eqx.nn.MLP("scalar", 2, 32, 2, jax.nn.gelu, key=key) for key in keys]

    def log_prob(self, point: jax.Array) -> jax.Array:
        (kept, moved), log_det = point, 0.0
        for coupling in self.couplings:
            shift, log_scale = coupling(kept)
            kept, moved = (moved - shift) * jnp.exp(-jnp.tanh(log_scale)), kept
            log_det -= jnp.tanh(log_scale)
        return jax.scipy.stats.norm.logpdf(jnp.stack([kept, moved])).sum() + log_det

    def sample(self, key: jax.Array) -> jax.Array:
        kept, moved = jax.random.normal(key, (2,))
        for coupling in reversed(self.couplings):
            shift, log_scale = coupling(moved)
            kept, moved = moved, kept * jnp.exp(jnp.tanh(log_scale)) + shift
        return jnp.stack([kept, moved])


def objective(flow: Flow, points: jax.Array, key: jax.Array) -> tuple[jax.Array, dict]:
    loss = -jax.vmap(flow.log_prob)(points).mean()
    return loss, {"bits_per_dimension": loss / (2 * jnp.log(2))}


train, held_out = (make_moons(n, noise=0.1, random_state=n)[0] for n in (4096, 1024))

kerax.utils.set_random_seed(0)
model = kerax.Model(Flow(args.couplings, jax.random.key(0)))
model.compile(optax.adam(3e-3), objective=objective)
model.fit(train, batch_size=128, epochs=args.epochs, validation_data=held_out)
print("Samples:", jax.vmap(model.module.sample)(jax.random.split(jax.random.key(1), 3)), sep="\n")
