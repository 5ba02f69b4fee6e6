import jax
import jax.numpy as jnp
import numpy as np
import pytest

from kerax import GradientTape, ops
from kerax.core import seeds
from kerax.kernels import jaxprs
from kerax.kernels.cpu import convolutions, products, rewrites, winograd
from kerax.kernels.cpu.normalization import standardized
from tests.layers.parity import assert_close, normal


def _in_a_scan(x, kernel):
    return jax.lax.map(lambda rows: ops.conv(rows, kernel), x)


def _channels_first(x, kernel):
    return jax.lax.conv(x, kernel, (2, 1), "SAME")


@pytest.mark.parametrize("all_gradients", [False, True])
@pytest.mark.parametrize(
    ("function", "shapes"),
    [
        (lambda x, k: ops.conv(x, k, 2, "same"), [(3, 8, 7, 2), (3, 2, 2, 4)]),
        (lambda x, k: ops.conv(x, k, 3), [(2, 9, 8, 9), (2, 3, 9, 10)]),
        (lambda x, k: ops.conv(x, k, 1, "causal", None, 2), [(3, 9, 2), (3, 2, 4)]),
        (lambda x, k: ops.conv_transpose(x, k, 2), [(2, 3, 4, 3), (3, 3, 2, 3)]),
        (lambda x, k: ops.conv(x, k, 2, "same"), [(2, 2, 3, 8), (3, 3, 8, 9)]),
        (_in_a_scan, [(2, 2, 4, 3, 3, 1), (2, 2, 2, 1, 3)]),
        (_channels_first, [(2, 3, 6, 5), (4, 3, 3, 2)]),
        (lambda x, k: x @ k, [(2, 3, 4, 5), (5, 6)]),
        (lambda x: ops.max_pool(x.round() + (x - jax.lax.stop_gradient(x)), 2), [(2, 7, 6, 3)]),
        (lambda x: ops.max_pool(x, (3, 2), padding="same"), [(2, 7, 5, 3)]),
    ],
)
def test_a_rewritten_program_computes_the_same(function, shapes, all_gradients, monkeypatch):
    monkeypatch.setattr(convolutions, "_KERNEL_GRADIENTS_ARE_SLOW", all_gradients)
    arrays = [normal(*shape) for shape in shapes]
    step = jax.jit(jax.value_and_grad(lambda arrays: jnp.sin(function(*arrays)).sum()))
    traced = step.trace(arrays)
    faster = jaxprs.as_function(rewrites.rewritten(traced.jaxpr), traced.out_info)
    assert str(jax.make_jaxpr(faster)(arrays)).count("jit") > str(traced.jaxpr).count("jit")
    assert_close(jax.jit(faster)(arrays), step(arrays), 1e-4)


@pytest.mark.parametrize(("dtype", "tolerance"), [("float32", 1e-5), ("bfloat16", 2e-2)])
@pytest.mark.parametrize("samples", [16, 18, 29])
@pytest.mark.parametrize("convolve", [ops.conv, lambda x, k: ops.conv_transpose(x, k, 2)])
def test_a_kernels_gradient_is_summed_over_chunks(convolve, samples, dtype, tolerance, monkeypatch):
    monkeypatch.setattr(jax, "device_count", lambda: 1)
    monkeypatch.setattr(convolutions, "_CHUNK_POSITIONS", 2**10)
    x, kernel = jnp.asarray(normal(samples, 14, 14, 8), dtype), jnp.ones((3, 3, 8, 8), dtype)
    step = jax.jit(jax.grad(lambda kernel: jnp.square(convolve(x, kernel)).sum()))
    traced = step.trace(kernel)
    rewritten = rewrites.rewritten(traced.jaxpr)
    assert any(each.primitive.name == "scan" for each in jaxprs.equations(rewritten))
    ours, theirs = jax.jit(jaxprs.as_function(rewritten, traced.out_info))(kernel), step(kernel)
    assert ours.dtype == dtype
    assert abs(ours - theirs).max() < tolerance * abs(theirs).max()


@pytest.mark.parametrize(
    ("shape", "in_blocks"), [((8, 128), True), ((1500,), True), ((1031,), False), ((90,), False)]
)
def test_a_dense_gradient_over_many_rows_is_summed_in_blocks(shape, in_blocks, monkeypatch):
    monkeypatch.setattr(jax, "device_count", lambda: 1)
    monkeypatch.setattr(products, "_BLOCKS_PAY", True)
    monkeypatch.setattr(products, "_CACHED_VALUES", 0)
    x, kernel = normal(*shape, 5), normal(5, 3)
    step = jax.jit(jax.grad(lambda kernel: jnp.sin(x @ kernel).mean()))
    traced = step.trace(kernel)
    rewritten = rewrites.rewritten(traced.jaxpr)
    assert ("optimization_barrier" in str(rewritten)) == in_blocks
    assert_close(jax.jit(jaxprs.as_function(rewritten, traced.out_info))(kernel), step(kernel))


def _convolution(strides, padding, spread=None, dilation=None, groups=1, layout="N...C"):
    spatial = "HWD"[: len(strides)]
    data = layout.replace("...", spatial)
    return lambda x, k: jax.lax.conv_general_dilated(
        x, k, strides, padding, spread, dilation, (data, f"{spatial}IO", data), groups
    )


CONVOLUTIONS = {
    "depthwise": (_convolution((1, 1), "SAME", groups=5), (3, 7, 6, 5), (3, 3, 1, 5)),
    "5x5, strided": (_convolution((2, 2), "SAME", groups=3), (2, 8, 7, 3), (5, 5, 1, 3)),
    "multiplier": (_convolution((2, 1), "VALID", groups=3), (2, 8, 7, 3), (2, 3, 1, 6)),
    "dilated": (_convolution((1,), [(4, 0)], None, (2,), 4), (9, 11, 4), (3, 1, 4)),
    "spread": (_convolution((1,), [(2, -1)], (3,), None, 2), (2, 5, 2), (2, 1, 2)),
    "narrow groups": (_convolution((2,), "SAME", groups=3, layout="NC..."), (2, 6, 9), (3, 2, 9)),
    "wide groups": (_convolution((1, 2), "SAME", groups=2), (2, 4, 5, 16), (3, 2, 8, 18)),
    "pointwise": (_convolution((2, 2), "VALID"), (2, 5, 4, 9), (1, 1, 9, 8)),
    "both shifted": (_convolution((1, 1), [(0, 2), (3, -1)]), (2, 5, 6, 8), (2, 3, 8, 9)),
    "volume": (_convolution((1, 1, 1), "VALID"), (2, 4, 3, 4, 8), (2, 1, 3, 8, 3)),
    "few channels": (_convolution((2, 1), "VALID", None, (1, 2)), (2, 8, 7, 3), (3, 2, 3, 4)),
    "an empty phase": (_convolution((1,), [(2, 2)], (4,)), (2, 2, 8), (3, 8, 8)),
}


def _with_two_orders_of_gradients(function):
    gradient = jax.grad(lambda arrays: jnp.sin(function(*arrays)).sum())
    second = jax.grad(lambda arrays: sum(jnp.sin(x).sum() for x in gradient(arrays)))
    return jax.jit(lambda arrays: (function(*arrays), gradient(arrays), second(arrays)))


@pytest.mark.parametrize("name", CONVOLUTIONS)
def test_convolutions_keep_their_values_and_two_orders_of_gradients(name):
    function, *shapes = CONVOLUTIONS[name]
    arrays = [normal(*shape) / 3 for shape in shapes]
    step = _with_two_orders_of_gradients(function)
    traced = step.trace(arrays)
    rewritten = rewrites.rewritten(traced.jaxpr)
    for each in jaxprs.equations(rewritten):
        assert each.params.get("feature_group_count", 1) == 1
        assert each.params.get("batch_group_count", 1) == 1
    assert_close(
        jax.jit(jaxprs.as_function(rewritten, traced.out_info))(arrays), step(arrays), 2e-4
    )


@pytest.fixture
def by_tiles(monkeypatch):
    """Rewrites a function at JAX's default precision, where its convolutions go by tiles."""
    monkeypatch.setattr(jax, "device_count", lambda: 1)
    monkeypatch.setattr(winograd, "_MIN_PRODUCTS", 0)
    monkeypatch.setattr(winograd, "_CHUNK_TILES", 40)

    def rewrite(function, *arguments):
        with jax.default_matmul_precision(None):
            traced = jax.jit(function).trace(*arguments)
        rewritten = rewrites.rewritten(traced.jaxpr)
        assert "gather" in str(rewritten) and "f32[16," in str(rewritten)
        return jax.jit(jaxprs.as_function(rewritten, traced.out_info))

    return rewrite


@pytest.mark.parametrize(
    ("function", "shape"),
    [
        (_convolution((1, 1), "SAME"), (7, 7, 6, 32)),
        (_convolution((1, 1), [(0, 3), (2, -1)], layout="NC..."), (5, 32, 6, 8)),
    ],
)
def test_tiles_keep_the_values_and_two_orders_of_gradients(by_tiles, function, shape):
    arrays = [normal(*shape) / 9, normal(3, 3, 32, 33) / 17]
    step = _with_two_orders_of_gradients(function)
    assert_close(by_tiles(step, arrays)(arrays), step(arrays), 2e-4)


def test_tiles_keep_ties_masks_and_infinities(by_tiles):
    convolve, kernel = _convolution((1, 1), "SAME"), normal(3, 3, 32, 32) / 17
    x = np.full((4, 8, 8, 32), 0.3, "float32")
    faster = by_tiles(convolve, x, kernel)
    flat = faster(x, kernel)[:, 1:-1, 1:-1]
    assert (flat == flat[0, 0, 0]).all()
    causal, changed = kernel * np.float32([1, 1, 0]).reshape(3, 1, 1, 1), x.copy()
    changed[:, 5:] = normal(4, 3, 8, 32)
    np.testing.assert_array_equal(faster(x, causal)[:, :5], faster(changed, causal)[:, :5])
    x[1, 3, 4, 5], x[2, 4, 3, 0] = np.inf, np.nan
    np.testing.assert_allclose(faster(x, kernel), convolve(x, kernel), atol=1e-5)


def test_a_tap_that_meets_no_data_gets_no_gradient_from_tiles(by_tiles):
    x, upstream, kernel = normal(4, 8, 8, 32), normal(4, 8, 8, 32), normal(3, 3, 32, 32)
    x[:, 1:] = 0
    gradient = jax.grad(lambda kernel: (_convolution((1, 1), "SAME")(x, kernel) * upstream).sum())
    result = by_tiles(gradient, kernel)(kernel)
    assert result[:2].all() and not result[2].any()


@pytest.mark.parametrize("watched", [0, 1])
def test_a_tape_differentiates_tiles(by_tiles, watched):
    convolve, results = _convolution((1, 1), "SAME"), []
    arrays = jnp.array(normal(4, 8, 8, 32)), jnp.array(normal(3, 3, 32, 32) / 17)
    for function in by_tiles(convolve, *arrays), convolve:
        with GradientTape() as tape:
            tape.watch(arrays[watched])
            total = jnp.sin(function(*arrays)).sum()
        results.append(tape.gradient(total, arrays[watched]))
    assert_close(*results, 1e-4)


def test_the_highest_precision_keeps_the_direct_sum(monkeypatch):
    monkeypatch.setattr(jax, "device_count", lambda: 1)
    shapes = [jaxprs.abstract(shape, "float32") for shape in [(8, 16, 16, 64), (3, 3, 64, 64)]]
    for precision, is_direct in (None, False), ("highest", True):
        with jax.default_matmul_precision(precision):
            traced = jax.make_jaxpr(_convolution((1, 1), "SAME"))(*shapes)
        assert ("gather" not in str(rewrites.rewritten(traced))) == is_direct


def test_batch_statistics_keep_their_values_and_two_orders_of_gradients():
    def plain(x, scale, shift, axes, epsilon):
        mean, variance = x.mean(axes, keepdims=True), x.var(axes, keepdims=True)
        return (x - mean) / jnp.sqrt(variance + epsilon) * scale + shift, mean, variance

    def derivatives(function):
        def total(arrays):
            return sum(jnp.sin(x).sum() for x in function(*arrays, (0, 1), 1e-3))

        second = jax.grad(lambda arrays: sum(jnp.sin(x).sum() for x in jax.grad(total)(arrays)))
        return jax.jit(
            lambda x: (jax.value_and_grad(total)(x), second(x), jax.jvp(total, [x], [x]))
        )

    arrays = [normal(4, 3, 5) + 2, normal(1, 1, 5), normal(1, 1, 5)]
    assert_close(derivatives(standardized)(arrays), derivatives(plain)(arrays), 2e-4)


def test_masks_are_independent_across_places_steps_and_seeds():
    generators = [seeds.SeedGenerator(seed) for seed in range(4)]
    masks = np.array([seeds.random_mask(g, 0.3, (40_000,)) for g in generators for _ in range(8)])
    assert np.abs(masks.mean(axis=1) - 0.3).max() < 0.01
    shifted = np.concatenate([masks, np.roll(masks, 1, axis=1), np.roll(masks, 128, axis=1)])
    assert np.abs(np.corrcoef(shifted) - np.eye(len(shifted))).max() < 0.025
