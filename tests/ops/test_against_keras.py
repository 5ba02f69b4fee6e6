"""Every operation beside Keras's: its signature, values, dtypes and symbolic shapes."""

import inspect
import operator

import jax
import numpy as np
import pytest

from kerax import ops
from kerax.configs import serialization
from kerax.core import tensors
from kerax.symbolic import KerasTensor

random = np.random.default_rng(0)


def draw(*shape):
    return random.uniform(0.1, 0.9, shape).astype("float32")


P, Q, V, W, CUBE, IMAGES = draw(4, 4), draw(4, 4), draw(4), draw(4), draw(2, 4, 4), draw(2, 6, 8, 3)
X = P * 6 - 3
GAPS = np.where(np.eye(4, dtype=bool), np.nan, X)
INTS, LABELS = random.integers(0, 4, (4, 4), "int32"), np.array([2, 0, 3, 2], "int32")
ONE_HOT, SPD = np.eye(4, dtype="float32")[LABELS], P @ P.T + np.eye(4, dtype="float32")
HEADS, FIRST = draw(2, 4, 2, 4), IMAGES.transpose(0, 3, 1, 2)
POINTS = np.array([[0, 1], [2, 3], [0, 1]], "int32")
WARPS = np.array([[0.9, 0.2, 1.1, -0.3, 1.1, 0.6, 0, 0], [1, 0, -2.3, 0, 1, 1.2, 0, 0]], "float32")
CASES = []


def case(names, *args, **kwargs):
    """Operations that share arguments share one test, and so one compilation."""
    CASES.append(pytest.param(names.split(), args, kwargs, id=names.split()[0]))


case("arccos arcsin arctanh erfinv log log10 log1p log2 rsqrt sqrt lgamma corrcoef cov", P)
case("arccosh", P + 1)
case("abs absolute angle arcsinh arctan cbrt ceil conj conjugate cos cosh deg2rad erf erfc", X)
case("exp exp2 expm1 fabs floor i0 imag isreal negative rad2deg real reciprocal round sign", X)
case("signbit sin sinc sinh square tan tanh trunc copy ravel fliplr flipud flip transpose", X)
case("celu elu gelu glu hard_shrink hard_sigmoid hard_silu hard_swish hard_tanh leaky_relu", X)
case("log_sigmoid log_softmax relu relu6 selu sigmoid silu swish soft_shrink softmax softplus", X)
case("softsign sparse_plus sparse_sigmoid sparsemax squareplus tanh_shrink normalize", X)
case("sum mean max min argmax argmin std var prod cumsum sort argsort diff trace trapezoid", X)
case("zeros_like ones_like diag diagonal tril triu stop_gradient unstack norm rfft", X)
case("layer_normalization rms_normalization array convert_to_tensor view_as_real size", X)
case("isfinite isinf isnan isneginf isposinf nan_to_num", GAPS)
case("bitwise_invert bitwise_not logical_not count_nonzero mean sum sqrt floor exp abs", INTS)
case("amax amin argmax argmin logsumexp max mean median min prod ptp std sum var", X, 1, True)
case("all any", INTS, axis=1, keepdims=True)
case("max mean sum std median", CUBE, axis=[0, 2])
case("nanargmax nanargmin nanmax nanmean nanmedian nanmin nanprod nanstd nansum nanvar", GAPS, 1)
case("nancumprod nancumsum", GAPS, axis=1)
case("cumprod cumsum softmax log_softmax sort argsort flip sparsemax expand_dims", X, axis=0)
case("percentile quantile nanpercentile nanquantile", X, 0.3, axis=1)
case("add arctan2 copysign divide true_divide floor_divide fmax fmin fmod heaviside hypot", X, Q)
case("logaddexp logaddexp2 maximum minimum mod multiply nextafter subtract append cdist", X, Q)
case("dot inner kron matmul outer vdot tensordot isclose allclose", X, Q)
case("power float_power gammainc polar", P, Q)
case(
    "equal not_equal greater greater_equal less less_equal gcd lcm isin divide_no_nan", INTS, LABELS
)
case("logical_and logical_or logical_xor bitwise_and bitwise_or bitwise_xor", INTS, LABELS)
case("left_shift right_shift bitwise_left_shift bitwise_right_shift", INTS, LABELS)
case("add multiply power maximum", X.astype("float16"), 2)
case("ldexp", X, INTS)
case("where", X > 0, X, 0.0)
case("clip threshold", X, -1.0, 0.5)
case("select", [X > 1, X > 0], [P, Q], 7)
case("round", X, 1)
case("max min", X, initial=2.0)
case("average", X, 1, V)
case("correlate", V, W, "same")
case("cross", X[:, :3], Q[:, :3])
case("einsum", "ij,kj->ik", X, Q)
case("searchsorted", np.sort(V), W, side="right")
case("digitize", P, np.sort(V))
case("unique", LABELS, return_counts=True, size=3)
case("zeros ones", (4, 4))
case("zeros ones", (4, 4), dtype="int32")
case("full", (4, 4), 2)
case("full_like", X, 2)
case("eye tri", 4, 3, k=1)
case("identity arange bartlett blackman hamming hanning", 4)
case("kaiser", 4, 2.0)
case("arange", 1, 3.0, 0.5)
case("linspace logspace geomspace", 1.0, 2.0, 4, endpoint=False)
case("meshgrid", V, W, indexing="ij")
case("vander diag diagflat histogram", V)
case("broadcast_to", V, (4, 4))
case("squeeze", X[None])
case("swapaxes moveaxis", CUBE, 0, 2)
case("transpose", CUBE, axes=[1, 0, 2])
case("roll repeat split array_split", X, 2, axis=1)
case("repeat", X, [1, 0, 2, 1], axis=1)
case("rot90 tile hsplit vsplit matrix_power top_k argpartition get_item", X, 2)
case("dsplit", CUBE, [1, 3])
case("reshape", X, newshape=(-1, 2))
case("view cast", X, "int32")
case("saturate_cast", X * 200, "uint8")
case("concatenate stack column_stack dstack hstack vstack", [X, Q])
case("concatenate stack", [X, Q], axis=-1)
case("take", X, LABELS, axis=1)
case("take_along_axis", X, INTS, axis=1)
case("unravel_index", LABELS, (2, 2))
case("pad", X, ((1, 0), (0, 2)), constant_values=3.0)
case("pad", X, ((1, 0), (0, 2)), "reflect")
case("slice", X, (1, 1), (2, -1))
case("slice_update", X, (1, 0), Q[:2])
case("scatter", POINTS, V[:3], (4, 4))
case("scatter_update", X, POINTS[:2], V[:2])
case("scatter_update", X, POINTS, V[:3], reduction="max")
case("segment_max segment_min segment_prod segment_sum", X, LABELS, 4)
case("in_top_k", LABELS, X, 2)
case("fft fft2 ifft2 irfft", (X, Q))
case("view_as_complex", X[:, :2])
case("extract_sequences", X.ravel(), 5, 3)
case("stft", X.ravel(), 5, 3, 8)
case("stft", X.ravel(), 5, 3, 8, window="hamming", center=False)
case("one_hot multi_hot", INTS - 1, 4)
case("one_hot", LABELS, 5, axis=0, dtype="int32")
case("moments", X, [0], keepdims=True)
case("normalize", X, axis=0, order=1)
case("normalize", X * 1e-9)
case("batch_normalization", CUBE, V, W, 1, W, V)
case("layer_normalization", X, V, W, epsilon=0.1)
case("rms_normalization", X, V, epsilon=0.1)
case("binary_crossentropy categorical_crossentropy", ONE_HOT, P)
case("binary_crossentropy categorical_crossentropy", ONE_HOT, X, from_logits=True)
case("sparse_categorical_crossentropy", LABELS, P)
case("sparse_categorical_crossentropy", LABELS[:, None], X, from_logits=True)
case("ctc_loss", POINTS[1:] // 2 + 1, CUBE, np.array([1, 1]), np.array([4, 3]))
case("psnr", P, Q, 1.0)
case("dot_product_attention", HEADS, HEADS * 2, HEADS - 1, scale=0.7, is_causal=True)
case("dot_product_attention", HEADS, HEADS, HEADS, X[None, None], (P > 0.3)[None, None])
case("depth_to_space space_to_depth", draw(1, 2, 4, 8), 2)
case("depth_to_space space_to_depth", draw(1, 8, 2, 4), 2, "channels_first")
case("cholesky det eigh inv lu_factor matrix_rank pinv qr svd slogdet logdet", SPD)
case("cholesky", SPD, upper=True)
case("cholesky_inverse", np.linalg.cholesky(SPD))
case("matrix_rank", SPD, 1.5)
case("solve solve_triangular lstsq", SPD, V)
case("norm", X, 1, 1, True)
for method in ("nearest", "bilinear", "bicubic", "lanczos3"):
    case("image.resize", IMAGES, (4, 11), method)
case("image.resize", IMAGES[0], (3, 3), antialias=True)
case("image.resize", (IMAGES * 255).astype("uint8"), (3, 3), "bicubic")
for size in ((4, 3), (2, 7)):
    case("image.resize", FIRST, size, crop_to_aspect_ratio=True, data_format="channels_first")
    case("image.resize", IMAGES, size, pad_to_aspect_ratio=True, fill_value=2.0)
for mode in ("constant", "reflect"):
    case("image.affine_transform", IMAGES, WARPS, fill_mode=mode, fill_value=2)
case("image.affine_transform", FIRST[0], WARPS[1], "nearest", data_format="channels_first")
for mode in ("nearest", "wrap", "mirror"):
    case("image.map_coordinates", V, W[None] * 9 - 2, 1, mode)
case("image.scale_and_translate", X, (3, 5), V[:2] + 1, W[:2], (0, 1), "linear")
case("image.pad_images image.crop_images", IMAGES, 1, 0, 2, 3)
case("image.pad_images", IMAGES[0], 1, right_padding=2, target_height=9, target_width=11)
case("image.crop_images", IMAGES[0], 1, right_cropping=2, target_height=3, target_width=5)
case("image.extract_patches", IMAGES, (2, 3))
case("image.extract_patches", FIRST, 3, 1, 2, "same", "channels_first")
case("image.rgb_to_grayscale image.rgb_to_hsv image.hsv_to_rgb", IMAGES)
case("image.rgb_to_grayscale image.rgb_to_hsv", FIRST.round(), "channels_first")
case("image.extract_patches image.extract_patches_3d", draw(2, 4, 5, 4, 2), (2, 3, 2), 2, 1, "same")
case("image.extract_patches_3d", draw(2, 4, 5, 4), 2, data_format="channels_first")
case("image.reconstruct_patches", draw(2, 2, 3, 12), (2, 3))
case("image.reconstruct_patches", draw(18, 3, 2), 3, (6, 7), (2, 4), "same", "channels_first")
case("image.reconstruct_patches", draw(2, 3, 2, 8), (2, 2, 2), strides=1, reduction="sum")
case("image.gaussian_blur image.sobel_edges", IMAGES)
case("image.gaussian_blur", FIRST[0], (4, 3), (0.7, 2.0), "channels_first")
case("image.sobel_edges", FIRST, "channels_first")
case("image.ssim", IMAGES, IMAGES**2, filter_size=3)
case("image.ssim", FIRST[0], FIRST[0] ** 2, 2.0, 4, 0.8, data_format="channels_first")
QUAD = np.float32([[0, 0], [5, 0], [0, 4], [5, 4]])
case("image.perspective_transform", IMAGES, QUAD, QUAD + draw(4, 2), fill_value=2)
case("adaptive_average_pool adaptive_max_pool", IMAGES, (4, 2))
case("adaptive_average_pool adaptive_max_pool", CUBE, 3, "channels_first")
case("unfold", FIRST, (2, 3), dilation=(2, 1), padding=1, stride=(1, 2))
case("fold", draw(2, 12, 24), (6, 8), (2, 3), dilation=(2, 1), padding=1, stride=(1, 2))
case("rearrange", IMAGES, "b h w c -> b (c h) w")
case("istft", (draw(2, 6, 5), draw(2, 6, 5)), 6, 2, 8)
case("istft", (draw(6, 5), draw(6, 5)), 8, 3, 8, 20, "hamming", False)
case("ctc_decode", draw(4, 7, 3), np.array([7, 5, 1, 0], "int32"), mask_index=1)
case("round", np.array([-25, -15, 14, 15, 25, 26], "int32"), -1)
case("argpartition", V.reshape(2, 2), 1, None)
case("unique", GAPS[:2, :2], size=4)
case("moments", (X * 1000).astype("float16")[:2, :1].round(-2), 0)

TESTED_ELSEWHERE = """associative_scan cond fori_loop map scan switch vectorized_map while_loop
    average_pool max_pool conv conv_transpose depthwise_conv separable_conv convert_to_numpy
    bincount custom_gradient dtype eig empty empty_like is_tensor ndim nonzero shape vectorize
    grad jvp image.elastic_transform"""
NAMES = [name for name in ops.__all__ if callable(getattr(ops, name))]
NAMES += [f"image.{name}" for name in ops.image.__all__]


@pytest.mark.parametrize(("names", "args", "kwargs"), CASES)
def test_values_dtypes_and_symbolic_shapes(keras, names, args, kwargs):
    leaves, structure = jax.tree.flatten(args)
    arrays = {i: leaf for i, leaf in enumerate(leaves) if isinstance(leaf, np.ndarray)}

    def run(module, arrays):
        args = structure.unflatten(arrays.get(i, leaf) for i, leaf in enumerate(leaves))
        return {name: operator.attrgetter(name)(module)(*args, **kwargs) for name in names}

    got, expected = jax.jit(lambda arrays: (run(ops, arrays), run(keras.ops, arrays)))(arrays)
    symbolic = run(ops, {i: KerasTensor(x.shape, x.dtype) for i, x in arrays.items()})
    for name in names:
        every = (tensors.leaves(results[name]) for results in (got, expected, symbolic))
        for ours, theirs, stand_in in zip(*every, strict=True):
            np.testing.assert_allclose(ours, theirs, 2e-5, 2e-6, err_msg=name, strict=True)
            assert (stand_in.shape, stand_in.dtype) == (ours.shape, ours.dtype), name


def test_bincount_compiles_where_that_of_keras_cannot(keras):
    got = jax.jit(lambda x, weights: ops.bincount(x, weights, minlength=4))(INTS, P)
    np.testing.assert_allclose(got, keras.ops.bincount(INTS, P, minlength=4), 2e-5, strict=True)


def test_every_operation_has_a_case():
    covered = {name for each in CASES for name in each.values[0]}
    assert set(NAMES) - covered == set(TESTED_ELSEWHERE.split())


def test_signatures_are_those_of_keras(keras):
    def signature(module, name):
        parameters = inspect.signature(operator.attrgetter(name)(module)).parameters.values()
        return [(p.name, p.default) for p in parameters]

    differing = {name for name in NAMES if signature(ops, name) != signature(keras.ops, name)}
    # Keras keeps old spellings in these: `num_tokens` and `rms_scaling`.
    assert differing == {"multi_hot", "layer_normalization"}


def test_operations_are_documented_and_found_again_by_name():
    for name in NAMES:
        function = operator.attrgetter(name)(ops)
        assert function.__doc__, name
        if hasattr(function, "__wrapped__"):
            assert serialization.deserialize(serialization.serialize(function)) is function, name


@pytest.mark.parametrize("module", ["numpy", "nn", "linalg"])
def test_submodules_hold_what_those_of_keras_hold(keras, module):
    ours = getattr(ops, module)
    assert set(ours.__all__) == set(dir(getattr(keras.ops, module))) & set(NAMES)
    assert all(getattr(ours, name) is getattr(ops, name) for name in ours.__all__)
