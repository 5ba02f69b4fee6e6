"""The workloads as tuned Flax modules, and the loop that one would write for them."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import optax
from flax import linen as nn
from flax.training.train_state import TrainState


class Tabular(nn.Module):
    @nn.compact
    def __call__(self, x: jax.Array, train: bool) -> jax.Array:
        return nn.Dense(2)(nn.relu(nn.Dense(64)(nn.relu(nn.Dense(64)(x)))))


class Mlp(nn.Module):
    @nn.compact
    def __call__(self, x: jax.Array, train: bool) -> jax.Array:
        return nn.Dense(10)(nn.Dropout(0.2, deterministic=not train)(nn.relu(nn.Dense(128)(x))))


class Convnet(nn.Module):
    """Convolutions are patches times a matrix, and pooling is a reshape."""

    @nn.compact
    def __call__(self, x: jax.Array, train: bool) -> jax.Array:
        for filters in (32, 64):
            half = x.shape[1] // 2 - 1
            shifts = [x[:, i : i + 2 * half, j : j + 2 * half] for i in range(3) for j in range(3)]
            patches = jnp.concatenate(shifts, -1).reshape(-1, 9 * x.shape[-1])
            x = nn.relu(nn.Dense(filters)(patches))
            x = x.reshape(-1, half, 2, half, 2, filters).max((2, 4))
        return nn.Dense(10)(nn.Dropout(0.5, deterministic=not train)(x.reshape(len(x), -1)))


class Lstm(nn.Module):
    """The input's projection is lifted out of the loop over time."""

    @nn.compact
    def __call__(self, ids: jax.Array, train: bool) -> jax.Array:
        projected = nn.Dense(256)(nn.Embed(10_000, 64)(ids.T))
        recurrent = self.param("recurrent", nn.initializers.orthogonal(), (64, 256))

        def step(state: Any, x: jax.Array) -> Any:
            i, f, g, o = jnp.split(x + state[0] @ recurrent, 4, -1)
            cell = nn.sigmoid(f) * state[1] + nn.sigmoid(i) * nn.tanh(g)
            return (nn.sigmoid(o) * nn.tanh(cell), cell), None

        (last, _), _ = jax.lax.scan(step, (jnp.zeros((len(ids), 64)),) * 2, projected)
        return nn.Dense(2)(last)


class Transformer(nn.Module):
    @nn.compact
    def __call__(self, ids: jax.Array, train: bool) -> jax.Array:
        x, drop = nn.Embed(10_000, 64)(ids), nn.Dropout(0.1, deterministic=not train)
        for _ in range(2):
            x = nn.LayerNorm()(x + drop(nn.MultiHeadAttention(4)(x)))
            x = nn.LayerNorm()(x + drop(nn.Dense(64)(nn.relu(nn.Dense(128)(x)))))
        return nn.Dense(2)(x.mean(1))


def linen_module(name: str) -> nn.Module:
    kinds = {kind.__name__.lower(): kind for kind in (Tabular, Mlp, Convnet, Lstm, Transformer)}
    return kinds[name]()


def nnx_module(name: str) -> Any:
    from flax import nnx

    rngs = nnx.Rngs(0)

    def dense(*sizes: int) -> Any:
        return nnx.Linear(*sizes, rngs=rngs)

    if name == "tabular":
        return nnx.Sequential(dense(30, 64), nnx.relu, dense(64, 64), nnx.relu, dense(64, 2))
    return nnx.Sequential(dense(784, 128), nnx.relu, nnx.Dropout(0.2, rngs=rngs), dense(128, 10))


def _start(module: nn.Module, x: np.ndarray) -> TrainState:
    params = jax.jit(lambda: module.init(jax.random.key(0), x[:2], False))()["params"]
    state = TrainState.create(apply_fn=module.apply, params=params, tx=optax.adam(1e-3))
    return state.replace(step=jnp.zeros((), "int32"))


def _step(state: TrainState, x: jax.Array, y: jax.Array, axis: str | None = None) -> Any:
    def loss_of(params: Any) -> Any:
        key = jax.random.fold_in(jax.random.key(1), state.step)
        logits = state.apply_fn({"params": params}, x, True, rngs={"dropout": key})
        loss = optax.softmax_cross_entropy_with_integer_labels(logits, y).mean()
        return loss, jnp.stack([loss, (logits.argmax(-1) == y).mean()])

    results = jax.grad(loss_of, has_aux=True)(state.params)
    grads, figures = jax.lax.pmean(results, axis) if axis else results
    return state.apply_gradients(grads=grads), figures


def scanned_epochs(module: nn.Module, x: Any, y: Any, batch_size: int) -> Callable[[], Any]:
    """Keeps the data on the device, and runs a shuffled epoch as one `scan`."""
    state, x, y = _start(module, x), jnp.asarray(x), jnp.asarray(y)

    @jax.jit
    def scanned(state: TrainState, x: jax.Array, y: jax.Array, order: jax.Array) -> Any:
        state, figures = jax.lax.scan(lambda s, rows: _step(s, x[rows], y[rows]), state, order)
        return state, figures.mean(0)

    def epoch() -> Any:
        nonlocal state
        state, figures = scanned(state, x, y, np.random.permutation(len(x)).reshape(-1, batch_size))
        return np.asarray(figures)

    return epoch


def pmap_epochs(module: nn.Module, x: Any, y: Any, batch_size: int) -> Callable[[], Any]:
    """Splits each batch over the devices with `pmap`."""
    count = jax.device_count()
    state = jax.tree.map(lambda array: jnp.stack([array] * count), _start(module, x))
    step = jax.pmap(lambda *given: _step(*given, "batch"), "batch", donate_argnums=0)

    def epoch() -> Any:
        nonlocal state
        figures = []
        for rows in np.random.permutation(len(x)).reshape(-1, count, batch_size // count):
            state, step_figures = step(state, x[rows], y[rows])
            figures.append(step_figures)
        return np.mean(jax.device_get(figures), (0, 1))

    return epoch
