import jax
import numpy as np
import pytest

from kerax import ops, random
from kerax.core.function import function
from kerax.core.variable import Variable
from kerax.symbolic import KerasTensor

X = np.array([[1.0, -2.0], [3.0, 4.0]], "float32")
IMAGE = np.zeros((4, 4, 3), "float32")


@pytest.mark.parametrize("wrap", [Variable, np.ndarray.tolist, lambda x: x.astype("float64")])
def test_arguments_may_be_variables_lists_or_64_bit_arrays(wrap):
    np.testing.assert_array_equal(ops.matmul(wrap(X), x2=wrap(X)), X @ X, strict=True)
    np.testing.assert_array_equal(ops.concatenate([wrap(X), X]), np.vstack([X, X]), strict=True)
    assert (ops.shape(wrap(X)), ops.ndim(wrap(X))) == ((2, 2), 2)


def test_conversions():
    tensor = ops.convert_to_tensor([1, 2], "float16")
    assert ops.is_tensor(tensor) and not ops.is_tensor(X) and ops.dtype(tensor) == "float16"
    assert ops.convert_to_numpy(Variable(X)).tolist() == X.tolist()
    assert ops.empty((2, 2)).shape == ops.empty_like(X).shape == (2, 2)
    assert [axis.tolist() for axis in ops.nonzero(X < 0)] == [[0], [1]]
    assert ops.vectorize(lambda a: a * 2)(X).tolist() == (X * 2).tolist()
    np.testing.assert_allclose(ops.eig(X)[0].sum(), np.trace(X), rtol=1e-6)


def test_unknown_sizes_survive():
    x = KerasTensor((None, 6, 4))
    assert ops.shape(x) == (None, 6, 4)
    assert ops.reshape(x, (ops.shape(x)[0], 24)).shape == (None, 24)
    assert ops.mean(x, axis=1).node.operation.name == "mean"
    assert ops.image.resize(KerasTensor((None, None, None, 3)), (4, 5)).shape == (None, 4, 5, 3)


@pytest.mark.parametrize(
    ("f", "at", "slope"),
    [
        (lambda x: ops.power(x, 2), -3.0, -6),
        (lambda x: ops.divide_no_nan(1.0, x), 0.0, 0),
        (lambda x: x * ops.stop_gradient(x), 3.0, 3),
        (lambda x: ops.normalize(x[None], epsilon=0.5)[0], 0.0, 2),
        (ops.custom_gradient(lambda x: (x, lambda upstream: 5 * upstream)), 1.0, 5),
        (lambda x: ops.fori_loop(0, 3, lambda i, y: y * x, 1.0), 2.0, 12),
    ],
)
def test_gradients(f, at, slope):
    assert jax.jit(jax.grad(f))(at) == pytest.approx(slope)


def test_affine_transform_divides_by_the_projective_term():
    ramp = np.broadcast_to(np.arange(4.0)[:, None], (4, 4, 1))
    warped = jax.jit(ops.image.affine_transform)(ramp, np.array([1, 0, 0, 0, 1, 0, 1, 0.0]))
    np.testing.assert_allclose(warped[0, :, 0], [0, 1 / 2, 2 / 3, 3 / 4], rtol=1e-6)


LOOPS = {
    "scan": (lambda f, n: ops.scan(lambda c, x: (c + f(x), None), 0, ops.arange(3))[0], 6, 3),
    "map": (lambda f, n: ops.map(f, ops.arange(3)).sum(), 6, 3),
    "vectorized_map": (lambda f, n: ops.vectorized_map(f, ops.arange(3)).sum(), 6, 3),
    "cond_true": (lambda f, n: ops.cond(n > 0, lambda: f(n), lambda: n), 4, 1),
    "cond_false": (lambda f, n: ops.cond(n < 0, lambda: f(n), lambda: n), 3, 0),
    "switch": (lambda f, n: ops.switch(n - 2, [lambda x: x, f], n), 4, 1),
    "while": (lambda f, n: ops.while_loop(lambda i: i < n, f, 0), 3, 3),
    "while_limit": (lambda f, n: ops.while_loop(lambda i: i < n, f, [0], 2)[0], 2, 2),
    "fori_fixed": (lambda f, n: ops.fori_loop(1, 3, lambda i, x: x + f(i), 0), 5, 2),
    "fori_traced": (lambda f, n: ops.fori_loop(1, n, lambda i, x: x + f(i), 0), 5, 2),
    "associative": (lambda f, n: ops.associative_scan(ops.add, ops.arange(4))[n], 6, 0),
}


@pytest.mark.parametrize("name", LOOPS)
def test_control_flow_carries_assigned_variables(name):
    loop, result, calls = LOOPS[name]
    counter = Variable(0)

    def counted_successor(x):
        counter.assign_add(1)
        return x + 1

    assert function(lambda n: loop(counted_successor, n))(np.array(3, "int32")) == result
    assert int(counter) == calls


def test_vectorized_map_draws_anew_for_each_slice():
    noise = ops.vectorized_map(lambda x: random.uniform(()), X)
    assert noise[0] != noise[1]


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: ops.one_hot([1], 3, sparse=True), "sparse=True"),
        (lambda: ops.convert_to_tensor(X, ragged=True), "ragged=True"),
        (lambda: ops.cast(X, "flaot32"), "Did you mean 'float32'"),
        (lambda: ops.pad(X, 1, "reflect", 2), "constant_values"),
        (lambda: ops.unstack(X, 3), "num is 3"),
        (lambda: ops.scatter_update(X, [[0, 0]], [1], "mean"), "reduction 'mean'"),
        (lambda: ops.categorical_crossentropy([0, 1], X), r"target has shape \(2,\)"),
        (lambda: ops.dot_product_attention(X, X, X, attn_logits_soft_cap=3), "soft_cap=3"),
        (lambda: jax.jit(ops.bincount)(np.array([1])), "minlength"),
        (lambda: jax.jit(ops.segment_sum)(X, np.array([0, 1])), "num_segments"),
        (lambda: ops.image.resize(X, (2, 2)), r"images has shape \(2, 2\)"),
        (lambda: ops.image.resize(IMAGE, (0, 2)), "size must be"),
        (lambda: ops.image.resize(IMAGE, (2, 2), "area"), "interpolation 'area'"),
        (lambda: ops.image.crop_images(IMAGE, 3, 0, 3, 0), "side of 4 pixels"),
        (lambda: ops.image.pad_images(IMAGE, 1, 1), "exactly two"),
        (lambda: ops.image.rgb_to_hsv(IMAGE, "channels_first"), "4 channels"),
    ],
)
def test_bad_arguments_are_named(call, message):
    with pytest.raises(ValueError, match=message):
        call()


def test_text_can_be_converted_and_reshaped_but_not_computed_with():
    text = ops.convert_to_tensor(["a", "bc"])
    column = ops.expand_dims(text, -1)
    assert column.tolist() == ops.reshape(text, (-1, 1)).tolist() == [["a"], ["bc"]]
    assert ops.concatenate([ops.squeeze(column, axis=1), text]).tolist() == ["a", "bc"] * 2
    assert ops.concatenate(xs=[column, np.tile(column, 2)], axis=1).shape == (2, 3)
    with pytest.raises(TypeError, match="text such as 'a'"):
        ops.sum(text)


@pytest.mark.parametrize("cuts", [[-7], [1, -1], [-3, -2]])
def test_negative_cuts_count_from_the_end(cuts):
    ours, theirs = (library.split(np.arange(5), cuts) for library in (ops, np))
    assert [part.tolist() for part in ours] == [part.tolist() for part in theirs]
