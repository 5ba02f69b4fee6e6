"""Each row of the table of operations, run in TensorFlow and then, ported, in kerax."""

import inspect
import re

import libcst as cst
import numpy as np
import pytest

from kerax.port import operations
from kerax.port.rewriter import port_code

rng = np.random.default_rng(0)
VALUES = {
    "x": rng.normal(size=(4, 6)).astype("float32"),
    "y": rng.normal(size=(4, 6)).astype("float32"),
    "p": rng.dirichlet(np.ones(6), 4).astype("float32"),
    "cube": rng.normal(size=(2, 4, 4)).astype("float32"),
    "i": np.array([2, 0, 3, 3], "int32"),
    "picture": rng.integers(0, 256, (2, 7, 9, 3)).astype("uint8"),
}
UNARY = """abs math.ceil cos cosh math.erf math.erfc exp math.expm1 floor math.log_sigmoid negative
math.reciprocal round sigmoid nn.sigmoid sign sin sinh square tan tanh nn.tanh atan asinh nn.elu
math.is_finite math.is_inf math.is_nan nn.relu nn.relu6 nn.selu nn.softplus nn.softsign nn.silu
nn.swish nn.gelu nn.leaky_relu nn.softmax nn.log_softmax stop_gradient identity rank size shape
zeros_like ones_like argmax argmin sort argsort cumsum math.cumprod transpose norm nn.l2_loss
math.l2_normalize unstack constant convert_to_tensor math.count_nonzero"""
POSITIVE = "math.log math.log1p math.lgamma sqrt math.rsqrt acos asin atanh"
BINARY = """add subtract multiply divide maximum minimum equal not_equal greater greater_equal less
less_equal math.mod math.floormod math.floordiv truediv atan2 math.squared_difference"""
REDUCTIONS = """reduce_max reduce_mean reduce_min reduce_prod reduce_sum math.reduce_std
math.reduce_variance reduce_logsumexp"""
EXACT = [
    *(f"tf.{name}(x)" for name in UNARY.split()),
    *(f"tf.{name}(p)" for name in POSITIVE.split()),
    *(f"tf.{name}(x, y=y)" for name in BINARY.split() if name != "atan2"),
    *(f"tf.{name}(x)" for name in REDUCTIONS.split()),
    *(f"tf.{name}(input_tensor=cube, axis=[0, 2], keepdims=True)" for name in REDUCTIONS.split()),
    *(f"tf.math.logical_{name}(x > 0, y > 0)" for name in ("and", "or", "xor")),
    *"""
tf.atan2(x=y, y=x)
tf.acosh(p + 1)
tf.pow(p, 2.5)
tf.logical_not(x > 0)
tf.is_tensor(tf.constant(x))
tf.math.divide_no_nan(x, tf.round(y))
tf.reduce_all(x > -1, 1)
tf.reduce_any(x > 1, None, True, name="any")
tf.argmax(x, 1)
tf.argmax(x, axis=None, output_type=tf.int32)
tf.argmin(input=x, axis=-1)
tf.concat([x, y], 1)
tf.concat(axis=0, values=[x, y])
tf.stack([x, y], axis=-1)
tf.unstack(x, axis=1)
tf.add_n([x, y, p])
tf.split(x, 2)
tf.split(x, num_or_size_splits=3, axis=1)
tf.split(x, [1, 2, 3], 1)
tf.split(x, [1, -1, 1, 2], axis=-1)
tf.split(x, [-1, 1])
tf.gather(x, i)
tf.gather(x, [[0, 5], [1, 1]], axis=1)
tf.gather(x, i, None, 1)
tf.nn.embedding_lookup(x, i)
tf.one_hot(i, 3)
tf.one_hot(i - 1, depth=5, axis=0, dtype=tf.int32)
tf.cast(x * 3, tf.int32)
tf.cast(picture, dtype=tf.float32) / 255
tf.cast(x > 0, tf.dtypes.float16)
tf.cast(tf.round(x), tf.bool)
tf.reshape(x, [tf.shape(x)[0], -1, 2])
tf.reshape(tensor=x, shape=(-1,))
tf.zeros(tf.shape(cube)[1:])
tf.ones([2, 3], tf.int32)
tf.zeros_like(x, dtype=tf.int32)
tf.fill([2, 3], 7)
tf.fill(dims=[2], value=0.5)
tf.eye(2, 3, dtype=tf.int32)
tf.range(5)
tf.range(start=1, limit=9, delta=3)
tf.range(4, dtype=tf.float32)[:, tf.newaxis]
tf.linspace(0.0, 1.0, 5)
tf.constant([[1, 2]], dtype=tf.float32)
tf.expand_dims(x, -1)
tf.squeeze(x[:1, :, None], axis=[0])
tf.transpose(cube, perm=[0, 2, 1])
tf.tile(x, multiples=[2, 1])
tf.repeat(x, [1, 0, 2, 1], axis=0)
tf.reverse(cube, [0, 2])
tf.roll(x, 2, 1)
tf.broadcast_to(x, [2, 4, 6])
tf.slice(x, [1, 2], [2, -1])
tf.pad(x, [[1, 0], [0, 2]], constant_values=3.0)
tf.pad(x, [[1, 0], [0, 2]], "CONSTANT", 2.0)
tf.pad(x, [[1, 0], [0, 2]], "REFLECT")
tf.pad(x, [[1, 0], [0, 2]], mode="SYMMETRIC")
tf.where(x > 0, x=x, y=y)
tf.where(x > 0)
tf.clip_by_value(x, clip_value_min=-0.5, clip_value_max=0.2)
tf.cumsum(x, axis=1)
tf.nn.top_k(x, k=2)[1]
tf.math.top_k(x)[0]
tf.matmul(cube, cube)
tf.matmul(cube, cube * cube, transpose_b=True)
tf.linalg.matmul(x, y, True)
tf.matmul(a=cube, b=cube, transpose_a=True, transpose_b=True, adjoint_a=False)
tf.linalg.matrix_transpose(cube)
tf.tensordot(x, y, axes=[[1], [1]])
tf.einsum("ij,kj->ik", x, y)
tf.meshgrid(i, i[:2], indexing="ij")
tf.linalg.trace(cube)
tf.linalg.inv(cube)
tf.linalg.det(cube)
tf.linalg.band_part(cube, -1, 0)
tf.linalg.band_part(cube, 0, -1)
tf.linalg.band_part(cube, 1, 2)
tf.norm(cube)
tf.norm(x, ord=1, axis=1, keepdims=True)
tf.norm(x, ord="euclidean", axis=-1)
tf.norm(cube, axis=[1, 2])
tf.nn.l2_normalize(x * 1e-7, axis=1)
tf.nn.moments(cube, axes=[0, 1], keepdims=True)
tf.nn.bias_add(x, y[0])
tf.nn.softmax(x, axis=0)
tf.nn.leaky_relu(x, alpha=0.3)
tf.nn.gelu(x, approximate=True)
tf.nn.softmax_cross_entropy_with_logits(p, x * 30)
tf.nn.softmax_cross_entropy_with_logits(logits=x, labels=p, axis=0)
tf.nn.sparse_softmax_cross_entropy_with_logits(labels=i, logits=x)
tf.nn.sigmoid_cross_entropy_with_logits(logits=x * 30, labels=p)
tf.cond(tf.reduce_sum(p) > 0, lambda: x, lambda: y)
tf.map_fn(tf.reduce_sum, x)
tf.function(lambda a: a * 2, jit_compile=False)(x)
tf.Variable(x, False, name="v", dtype=tf.float32).assign_add(y)
tf.image.resize(picture, (4, 5))
tf.image.resize(picture[0], size=[11, 13], method=tf.image.ResizeMethod.BILINEAR)
tf.image.resize(picture, (4, 5), antialias=True)
tf.image.resize(picture, (4, 13), "nearest")
tf.image.flip_left_right(picture)
tf.image.flip_up_down(picture[0])
tf.data.experimental.cardinality(tf.data.Dataset.range(7).batch(2))
tf.constant_initializer(0.5)((2, 3))
round(tf.reduce_sum(p).numpy())
tf.constant(x).get_shape().as_list()
""".strip().splitlines(),
]
RANDOM = """
tf.random.normal([4000], 1.0, stddev=0.5)
tf.random.truncated_normal(shape=[4000], stddev=2.0)
tf.random.uniform([4000])
tf.random.uniform([4000], -1, 3, tf.float32)
tf.random.uniform([4000], maxval=4, dtype=tf.int32)
tf.random.uniform([4000], 2, 5, dtype=tf.int64)
tf.random.categorical([[0.0, 2.0, 1.0]], 4000)
tf.random.shuffle(tf.range(4000) % 4)[:3000]
tf.nn.dropout(tf.ones([4000]), rate=0.25)
tf.image.random_flip_left_right(pairs)[:, 0, 0]
tf.image.random_flip_up_down(pairs)[:, 0, 0]
""".strip().splitlines()
VALUES["pairs"] = np.tile(np.array([[0, 1], [3, 7]], "float32")[..., None], (4000, 1, 1, 1))


@pytest.fixture(scope="module")
def tf():
    return pytest.importorskip("tensorflow")


def both_ways(expression):
    code = f"import tensorflow as tf\ntf.random.set_seed(0)\nresult = {expression}\n"
    ported, left = port_code(cst.parse_module(code))
    assert not left
    assert "tensorflow" not in ported
    results = []
    for each in (ported, code):
        namespace = dict(VALUES)
        exec(each, namespace)
        result = namespace["result"]
        is_several = isinstance(result, list | tuple) and np.ndim(result[0])
        results.append([np.asarray(part) for part in (result if is_several else [result])])
    for ours, theirs in zip(*results, strict=True):
        assert (ours.shape, ours.dtype.kind) == (theirs.shape, theirs.dtype.kind)
        yield ours, theirs


@pytest.mark.parametrize("expression", EXACT)
def test_ported_call_gives_tensorflows_values(tf, expression):
    for ours, theirs in both_ways(expression):
        np.testing.assert_allclose(ours, theirs, rtol=2e-5, atol=2e-6)


@pytest.mark.parametrize("expression", RANDOM)
def test_ported_draw_has_tensorflows_distribution(tf, expression):
    ((ours, theirs),) = both_ways(expression)
    # Five standard errors of a difference between two means of 3,000 draws or more.
    margin = 5 * theirs.std() * np.sqrt(2 / 3000)
    assert ours.mean() == pytest.approx(theirs.mean(), abs=margin)
    assert ours.std() == pytest.approx(theirs.std(), abs=margin)
    if ours.dtype.kind == "i":
        assert set(ours.flat) == set(theirs.flat)


def test_every_row_of_the_table_is_compared():
    used = {operations.key_of(p) for line in EXACT + RANDOM for p in re.findall(r"tf[\w.]+", line)}
    run_in_scripts = {"GradientTape", "tfds.load"}
    assert {key for key in set(operations.OPERATIONS) - used if "seed" not in key} == run_in_scripts


def test_signatures_have_tensorflows_order(tf):
    ours_only = {"from_logits"}
    for path in {p for line in EXACT + RANDOM for p in re.findall(r"tf[\w.]+(?=\()", line)}:
        signature, _ = operations.OPERATIONS.get(operations.key_of(path), ("*", None))
        if signature != "*":
            function = tf.Variable.__init__ if path == "tf.Variable" else eval(path)
            theirs = [name for name in inspect.signature(function).parameters if name != "self"]
            ours = [n for n in re.findall(r"(\w+)(?:=\w+)?", signature) if n not in ours_only]
            assert ours == theirs[: len(ours)], path
