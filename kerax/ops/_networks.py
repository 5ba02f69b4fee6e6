"""The parts of neural networks that have no weights: encodings, norms, losses and attention."""

import jax
import jax.numpy as jnp

from kerax.core.tensors import as_tensor
from kerax.ops._define import floats, hashable, op
from kerax.support import dtypes, errors
from kerax.support.types import Axes, DType, Tensor, TensorLike

__all__ = [
    "batch_normalization", "binary_crossentropy", "categorical_crossentropy", "ctc_loss",
    "depth_to_space", "dot_product_attention", "layer_normalization", "moments", "multi_hot",
    "normalize", "one_hot", "polar", "psnr", "rms_normalization", "space_to_depth",
    "sparse_categorical_crossentropy",
]  # fmt: skip


def _along(vector: TensorLike, x: Tensor, axis: Axes) -> Tensor:
    """`vector`, which spans some axes of `x`, in a shape that broadcasts against `x`."""
    spanned = {each % x.ndim for each in ((axis,) if isinstance(axis, int) else axis)}
    return jnp.expand_dims(as_tensor(vector), [i for i in range(x.ndim) if i not in spanned])


@op
def one_hot(
    x: Tensor, num_classes: int, axis: int = -1, dtype: DType | None = None, sparse: bool = False
) -> Tensor:
    """A new axis with a one at each label's position. Labels out of range give only zeros."""
    return jax.nn.one_hot(x.astype(int), num_classes, dtype=dtype or dtypes.floatx(), axis=axis)


@op
def multi_hot(
    inputs: Tensor,
    num_classes: int,
    axis: int = -1,
    dtype: DType | None = None,
    sparse: bool = False,
) -> Tensor:
    """For each row of labels, a vector with a one at every label that occurs."""
    return one_hot(inputs, num_classes, axis, dtype).max(1 if inputs.ndim > 1 else 0)


@op
def moments(
    x: Tensor, axes: Axes | None, keepdims: bool = False, synchronized: bool = False
) -> tuple[Tensor, Tensor]:
    """The mean and the variance. They always span all devices, as `synchronized` asks."""
    x = floats(x)
    variance = x.var(axes, keepdims=keepdims)
    if x.dtype == "float16":
        variance = jnp.minimum(variance, jnp.finfo(x.dtype).max)
    return x.mean(axes, keepdims=keepdims), variance


@op
def normalize(
    x: Tensor, axis: Axes | None = -1, order: int = 2, epsilon: float | None = None
) -> Tensor:
    """Scales each vector along `axis` to length one, dividing by no less than `epsilon`."""
    order, x = errors.whole_number("order", order), floats(x)
    floor = dtypes.epsilon() if epsilon is None else epsilon
    wide = dtypes.at_least_float32(x)
    if order == 2:
        squares = jnp.square(wide).sum(axis, keepdims=True)
        return (wide * jax.lax.rsqrt(jnp.maximum(squares, floor**2))).astype(x.dtype)
    norms = jnp.linalg.vector_norm(wide, axis=hashable(axis), keepdims=True, ord=order)
    return (wide / jnp.maximum(norms, floor)).astype(x.dtype)


@op
def batch_normalization(
    x: Tensor,
    mean: Tensor,
    variance: Tensor,
    axis: int,
    offset: Tensor | None = None,
    scale: Tensor | None = None,
    epsilon: float = 1e-3,
) -> Tensor:
    """Standardizes `x` with given statistics, one for each position along `axis`."""
    x = (x - _along(mean, x, axis)) * jax.lax.rsqrt(_along(variance, x, axis) + epsilon)
    x = x if scale is None else x * _along(scale, x, axis)
    return x if offset is None else x + _along(offset, x, axis)


@op
def rms_normalization(
    x: Tensor, scale: Tensor | None = None, axis: Axes = -1, epsilon: float | None = None
) -> Tensor:
    """Divides by the root mean square along `axis`."""
    wide, epsilon = dtypes.at_least_float32(x), dtypes.epsilon() if epsilon is None else epsilon
    wide *= jax.lax.rsqrt(jnp.square(wide).mean(axis, keepdims=True) + epsilon)
    return (wide if scale is None else wide * _along(scale, x, axis)).astype(floats(x).dtype)


@op
def layer_normalization(
    x: Tensor,
    gamma: Tensor | None = None,
    beta: Tensor | None = None,
    axis: Axes = -1,
    epsilon: float | None = None,
) -> Tensor:
    """Standardizes each sample along `axis`, then scales by `gamma` and adds `beta`."""
    wide = dtypes.at_least_float32(x)
    wide = rms_normalization(wide - wide.mean(axis, keepdims=True), gamma, axis, epsilon)
    return (wide if beta is None else wide + _along(beta, x, axis)).astype(floats(x).dtype)


def _require_shape(target: Tensor, output: Tensor, shape: tuple[int, ...]) -> None:
    if target.shape != shape:
        raise ValueError(
            f"target has shape {target.shape}, but for an output of shape {output.shape} it needs "
            f"shape {shape}. Reshape it, or use the crossentropy that suits its encoding."
        )


def _clipped(probabilities: Tensor) -> Tensor:
    return jnp.clip(probabilities, dtypes.epsilon(), 1 - dtypes.epsilon())


@op
def binary_crossentropy(target: Tensor, output: Tensor, from_logits: bool = False) -> Tensor:
    """The crossentropy of each element, as the probability of a yes."""
    _require_shape(target, output, output.shape)
    if from_logits:
        log_yes, log_no = jax.nn.log_sigmoid(output), jax.nn.log_sigmoid(-output)
    else:
        log_yes, log_no = jnp.log(_clipped(output)), jnp.log1p(-_clipped(output))
    return -target.astype(log_yes.dtype) * log_yes - (1.0 - target) * log_no


@op
def categorical_crossentropy(
    target: Tensor, output: Tensor, from_logits: bool = False, axis: int = -1
) -> Tensor:
    """The crossentropy between two distributions along `axis`."""
    _require_shape(target, output, output.shape)
    if from_logits:
        return -(target * jax.nn.log_softmax(output, axis)).sum(axis)
    return -(target * jnp.log(_clipped(output / output.sum(axis, keepdims=True)))).sum(axis)


@op
def sparse_categorical_crossentropy(
    target: Tensor, output: Tensor, from_logits: bool = False, axis: int = -1
) -> Tensor:
    """`categorical_crossentropy` for integer labels."""
    output = jnp.moveaxis(output, axis, -1)
    if target.ndim == output.ndim and target.shape[axis] == 1:
        target = target.squeeze(axis)
    _require_shape(target, output, output.shape[:-1])
    encoded = one_hot(target, output.shape[-1], dtype=output.dtype)
    return categorical_crossentropy(encoded, output, from_logits)


@op
def ctc_loss(
    target: Tensor,
    output: Tensor,
    target_length: Tensor,
    output_length: Tensor,
    mask_index: int = 0,
) -> Tensor:
    """The connectionist temporal classification loss of each sequence of logits."""
    import optax

    def padding(x: Tensor, lengths: Tensor) -> Tensor:
        return (jnp.arange(x.shape[1]) >= as_tensor(lengths).reshape(-1, 1)).astype("float32")

    logits = dtypes.at_least_float32(output), padding(output, output_length)
    labels = target.astype(int), padding(target, target_length)
    return optax.ctc_loss(*logits, *labels, blank_id=mask_index)


@op
def psnr(x1: Tensor, x2: Tensor, max_val: float) -> Tensor:
    """The peak signal-to-noise ratio in decibels, over all elements."""
    return 20 * jnp.log10(max_val) - 10 * jnp.log10(jnp.square(floats(x1) - x2).mean())


@op
def polar(abs_: Tensor, angle: Tensor) -> Tensor:
    """The complex numbers with these magnitudes and phases."""
    return as_tensor(abs_) * jnp.exp(1j * as_tensor(angle))


@op
def dot_product_attention(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    bias: Tensor | None = None,
    mask: Tensor | None = None,
    scale: float | None = None,
    is_causal: bool = False,
    flash_attention: bool | None = None,
    attn_logits_soft_cap: float | None = None,
) -> Tensor:
    """Attention over `(batch, time, heads, depth)` arrays. `flash_attention` needs cuDNN."""
    if attn_logits_soft_cap is not None:
        raise ValueError(
            f"attn_logits_soft_cap={attn_logits_soft_cap} is not supported. Compute the scores "
            "with ops.einsum and cap them with ops.tanh."
        )
    return jax.nn.dot_product_attention(
        query,
        key,
        value,
        None if bias is None else as_tensor(bias),
        None if mask is None else mask.astype(bool),
        scale=scale,
        is_causal=is_causal,
        implementation="cudnn" if flash_attention else None,
    )


def _channel_axis(data_format: str) -> int:
    errors.one_of("data_format", data_format, ("channels_last", "channels_first"))
    return 1 if data_format == "channels_first" else -1


@op
def depth_to_space(x: Tensor, block_size: int, data_format: str = "channels_last") -> Tensor:
    """Spreads each pixel's channels over a square of pixels."""
    n, axis = errors.whole_number("block_size", block_size), _channel_axis(data_format)
    if x.ndim != 4 or x.shape[axis] % n**2:
        raise ValueError(f"x has shape {x.shape}. Pass images with a multiple of {n**2} channels.")
    if axis == 1:
        batch, channels, height, width = x.shape
        blocks = x.reshape(batch, channels // n**2, n, n, height, width).transpose(0, 1, 4, 2, 5, 3)
        return blocks.reshape(batch, -1, height * n, width * n)
    batch, height, width, _ = x.shape
    blocks = x.reshape(batch, height, width, n, n, -1).swapaxes(2, 3)
    return blocks.reshape(batch, height * n, width * n, -1)


@op
def space_to_depth(x: Tensor, block_size: int, data_format: str = "channels_last") -> Tensor:
    """The reverse of `depth_to_space`."""
    n, axis = errors.whole_number("block_size", block_size), _channel_axis(data_format)
    last = jnp.moveaxis(x, axis, -1)
    if x.ndim != 4 or last.shape[1] % n or last.shape[2] % n:
        raise ValueError(f"x has shape {x.shape}. Pass images whose sides are multiples of {n}.")
    batch, height, width, _ = last.shape
    blocks = last.reshape(batch, height // n, n, width // n, n, -1)
    if axis == 1:
        return blocks.transpose(0, 5, 2, 4, 1, 3).reshape(batch, -1, height // n, width // n)
    return blocks.swapaxes(2, 3).reshape(batch, height // n, width // n, -1)
