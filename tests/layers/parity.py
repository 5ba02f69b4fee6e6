"""Builds one layer in Keras and in kerax, and compares outputs, gradients, state and configs."""

import contextlib
import itertools
from unittest import mock

import jax
import jax.numpy as jnp
import numpy as np

from kerax import layers, symbolic
from kerax.core import tags
from kerax.core.function import function
from kerax.core.gradients import value_and_grad
from kerax.core.variable import Variable


def normal(*shape, seed=0):
    return np.random.default_rng([seed, *shape]).normal(size=shape).astype("float32")


def assert_close(got, want, tolerance=2e-5):
    got, want = jax.tree.leaves(got), jax.tree.leaves(want)
    assert [np.shape(x) for x in got] == [np.shape(x) for x in want]
    for ours, theirs in zip(got, want, strict=True):
        np.testing.assert_allclose(ours, theirs, rtol=tolerance, atol=tolerance)


def assert_same_as_keras(keras, make, *inputs, masks=None, tolerance=2e-5, **call_options):
    """`make(layers)` builds the layer from either library's `layers` module.

    `inputs` are the positional arguments, and `masks` has a mask or None for each array in them.
    """
    masking = keras.src.backend.common.masking
    ours, theirs = make(layers), make(keras.layers)
    arrays, structure = jax.tree.flatten(inputs)
    masks = masks or [None] * len(arrays)
    floats = [i for i, x in enumerate(arrays) if x.dtype.kind == "f"]

    def symbolic_call(layer, tensor):
        specs = [tensor((None, *x.shape[1:]), str(x.dtype)) for x in arrays]
        outputs = layer(*structure.unflatten(specs), **call_options)
        return [tuple(output.shape) for output in jax.tree.leaves(outputs)]

    shapes = symbolic_call(ours, symbolic.KerasTensor)
    with _drawing_on_the_host(keras):
        their_shapes = symbolic_call(theirs, keras.KerasTensor)
    # Keras declares attention scores square whatever they are, and leaves its softmax's mask on
    # them. Our declared shapes are held to the real ones below.
    compared = 1 if call_options.get("return_attention_scores") else None
    assert shapes[:compared] == their_shapes[:compared]
    assert [w.trainable for w in ours.weights] == [w.trainable for w in theirs.weights]
    theirs.set_weights([_disturbed(w, i) for i, w in enumerate(theirs.get_weights())])
    ours.set_weights(theirs.get_weights())

    def arguments(values, set_mask):
        given = [
            jnp.copy(dict(zip(floats, values, strict=True)).get(i, x)) for i, x in enumerate(arrays)
        ]
        for array, mask in zip(given, masks, strict=True):
            if mask is not None:
                set_mask(array, jnp.asarray(mask))
        return structure.unflatten(given)

    def their_loss(weights, values, others):
        args = arguments(values, lambda x, mask: masking.set_keras_mask(x, mask))
        # stateless_call would skip __call__, which is where Keras passes masks on.
        variables = theirs.trainable_variables + theirs.non_trainable_variables
        with keras.StatelessScope(list(zip(variables, weights + others, strict=True))) as scope:
            outputs = theirs(*args, **call_options)
        others = [scope.get_current_value(v) for v in theirs.non_trainable_variables]
        statistics = [
            value
            for value, v in zip(others, theirs.non_trainable_variables, strict=True)
            if any(v is w for w in theirs.weights)
        ]
        out_masks = [masking.get_keras_mask(x) for x in jax.tree.leaves(outputs)]
        return _score(outputs), (outputs, out_masks, statistics)

    sources = [Variable(arrays[i]) for i in floats]

    def our_loss():
        args = arguments([s.value for s in sources], lambda x, mask: tags.tag(x, mask=mask))
        outputs = ours(*args, **call_options)
        return _score(outputs), (
            outputs,
            [tags.get_tag(x, "mask") for x in jax.tree.leaves(outputs)],
        )

    their_grads, (their_outputs, their_masks, statistics) = jax.jit(
        jax.grad(their_loss, (0, 1), has_aux=True)
    )(
        [w.value for w in theirs.trainable_variables],
        [arrays[i] for i in floats],
        [w.value for w in theirs.non_trainable_variables],
    )
    (_, (outputs, out_masks)), grads = function(
        lambda: value_and_grad(our_loss, (ours.trainable_weights, sources), has_aux=True)
    )()
    assert_close(outputs, their_outputs, tolerance)
    assert [shape[1:] for shape in shapes] == [x.shape[1:] for x in jax.tree.leaves(outputs)]
    assert_close(out_masks[:compared], their_masks[:compared])
    assert_close(grads, their_grads, 5 * tolerance)
    assert_close([w.numpy() for w in ours.non_trainable_weights], statistics, tolerance)
    assert_config_round_trips(ours)
    return ours


def assert_config_round_trips(layer):
    copy = layers.deserialize(layers.serialize(layer))
    assert type(copy) is type(layer)
    assert copy.get_config() == layer.get_config()


@contextlib.contextmanager
def _drawing_on_the_host(keras):
    """Keras's random initializers compile a program for each shape, and any values will do."""
    seeds = itertools.count()

    def draw(self, shape, dtype=None):
        return 0.4 * normal(*shape, seed=next(seeds))

    with contextlib.ExitStack() as stack:
        for name in "VarianceScaling", "Orthogonal", "RandomUniform", "TruncatedNormal":
            stack.enter_context(
                mock.patch.object(getattr(keras.initializers, name), "__call__", draw)
            )
        yield


def _disturbed(weight, seed):
    """Moves biases off zero and scales off one, and keeps variances positive."""
    noise = 0.1 * np.abs(normal(*weight.shape, seed=seed))
    return weight + noise if weight.dtype.kind == "f" else weight


def _score(outputs):
    return sum(jnp.sum(x * normal(*x.shape, seed=7)) for x in jax.tree.leaves(outputs))
