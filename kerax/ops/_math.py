"""Special functions, rankings, segment reductions and Fourier transforms."""

from collections.abc import Callable, Sequence

import jax
import jax.numpy as jnp
import numpy as np

from kerax.core import tracing
from kerax.core.tensors import as_tensor
from kerax.ops._define import binary, floats, name_operations, op, unary_float
from kerax.support import errors
from kerax.support.types import Tensor, TensorLike
from kerax.symbolic import lifted

__all__ = [
    "cdist", "erf", "erfc", "erfinv", "extract_sequences", "fft", "fft2", "gammainc", "ifft2",
    "in_top_k", "irfft", "istft", "lgamma", "logdet", "logsumexp", "rfft", "rsqrt", "segment_max",
    "segment_min", "segment_prod", "segment_sum", "stft", "top_k", "view_as_complex",
    "view_as_real",
]  # fmt: skip

_Pair = tuple[Tensor, Tensor]


def _by_segment(function: Callable[..., Tensor], doc: str) -> Callable[..., Tensor]:
    return op(
        lambda data, segment_ids, num_segments=None, sorted=False: function(
            data, segment_ids, _segment_count(segment_ids, num_segments), sorted
        ),
        doc,
    )


def _segment_count(segment_ids: Tensor, num_segments: int | None) -> int | None:
    if num_segments is None and tracing.is_traced(segment_ids):
        raise ValueError("num_segments is None, but a compiled step needs that number. Pass it.")
    return num_segments


def _complex(pair: Sequence[TensorLike]) -> Tensor:
    if not isinstance(pair, list | tuple) or len(pair) != 2:
        raise ValueError(f"x is a {type(pair).__name__}. Pass a pair of (real, imaginary) arrays.")
    return jax.lax.complex(*(as_tensor(part, "float32") for part in pair))


def _parts(x: Tensor) -> _Pair:
    return x.real, x.imag


erf = unary_float(jax.lax.erf, "The error function.")
erfc = unary_float(jax.lax.erfc, "`1 - erf(x)`, accurate for large `x`.")
erfinv = unary_float(jax.lax.erf_inv, "The inverse of `erf`.")
lgamma = unary_float(jax.lax.lgamma, "The logarithm of the gamma function's magnitude.")
rsqrt = unary_float(jax.lax.rsqrt, "`1 / sqrt(x)`.")
logdet = unary_float(lambda x: jnp.linalg.slogdet(x)[1], "The logarithm of the determinant.")
gammainc = binary(
    lambda a, x: jax.scipy.special.gammainc(a, x), "The regularized lower incomplete gamma."
)
logsumexp = op(
    lambda x, axis=None, keepdims=False: jax.nn.logsumexp(x, axis, keepdims=keepdims),
    "`log(sum(exp(x)))`, computed stably.",
)
cdist = op(
    lambda x, y: jnp.linalg.norm(x[..., :, None, :] - y[..., None, :, :], axis=-1),
    "The distance from each row of `x` to each row of `y`.",
)
segment_max = _by_segment(jax.ops.segment_max, "The maximum of the rows that share an id.")
segment_min = _by_segment(jax.ops.segment_min, "The minimum of the rows that share an id.")
segment_prod = _by_segment(jax.ops.segment_prod, "The product of the rows that share an id.")
segment_sum = _by_segment(jax.ops.segment_sum, "The sum of the rows that share an id.")
view_as_complex = op(lambda x: _complex(jnp.unstack(x, axis=-1)), "Last-axis pairs as complex.")
view_as_real = op(lambda x: jnp.stack(_parts(x), -1), "Complex numbers as last-axis pairs.")
rfft = op(
    lambda x, fft_length=None: _parts(jnp.fft.rfft(x, fft_length)),
    "The Fourier transform of a real signal along the last axis, as (real, imaginary).",
)


@op
def top_k(x: Tensor, k: int, sorted: bool = True, is_stable: bool = True) -> _Pair:
    """The `k` largest values of the last axis and their indices, always sorted and stable."""
    values, indices = jax.lax.top_k(x, k)
    return values, indices


@op
def in_top_k(targets: Tensor, predictions: Tensor, k: int) -> Tensor:
    """Whether fewer than `k` classes score higher than the target."""
    own = jnp.take_along_axis(predictions, targets.astype(int)[..., None], -1)
    return ((predictions > own).sum(-1) < k) & ~jnp.isnan(own[..., 0])


@lifted
def fft(x: Sequence[TensorLike]) -> _Pair:
    """The Fourier transform along the last axis, from and to (real, imaginary)."""
    return _parts(jnp.fft.fft(_complex(x)))


@lifted
def fft2(x: Sequence[TensorLike]) -> _Pair:
    """`fft` along the last two axes."""
    return _parts(jnp.fft.fft2(_complex(x)))


@lifted
def ifft2(x: Sequence[TensorLike]) -> _Pair:
    """The reverse of `fft2`."""
    return _parts(jnp.fft.ifft2(_complex(x)))


@lifted
def irfft(x: Sequence[TensorLike], fft_length: int | None = None) -> Tensor:
    """The reverse of `rfft`."""
    return jnp.fft.irfft(_complex(x), fft_length)


@op
def extract_sequences(x: Tensor, sequence_length: int, sequence_stride: int) -> Tensor:
    """Cuts the last axis into windows, which may overlap."""
    stride = errors.whole_number("sequence_stride", sequence_stride)
    count = jax.core.max_dim((x.shape[-1] - sequence_length) // stride + 1, 0)
    return x[..., _frame_places(count, sequence_length, stride)]


def _frame_places(count: int, length: int, stride: int) -> Tensor:
    return stride * jnp.arange(count)[:, None] + jnp.arange(length)


def _taper(window: str | TensorLike | None, sequence_length: int, fft_length: int) -> Tensor:
    """The window's values, in the middle of `fft_length` zeros."""
    spare = errors.whole_number("fft_length", fft_length, sequence_length) - sequence_length
    if isinstance(window, str):
        periodic = {"hann": np.hanning, "hamming": np.hamming}
        window = periodic[errors.one_of("window", window, periodic)](sequence_length + 1)[:-1]
    values = as_tensor(np.ones(sequence_length) if window is None else window)
    if values.shape != (sequence_length,):
        raise ValueError(f"window has shape {values.shape}. Pass {sequence_length} values.")
    return jnp.pad(values, (spare // 2, spare - spare // 2))


def _mirrored(x: Tensor, margin: int) -> Tensor:
    """Padding by reflection, which `jnp.pad` refuses for an axis of free size."""
    period = 2 * x.shape[-1] - 2
    places = jnp.abs(jnp.arange(x.shape[-1] + 2 * margin) - margin) % period
    return x[..., jnp.minimum(places, period - places)]


@op
def stft(
    x: Tensor,
    sequence_length: int,
    sequence_stride: int,
    fft_length: int,
    window: str | TensorLike | None = "hann",
    center: bool = True,
) -> _Pair:
    """The Fourier transform of each window of the last axis, as (real, imaginary)."""
    taper = _taper(window, sequence_length, fft_length)
    x = _mirrored(floats(x), fft_length // 2) if center else floats(x)
    return _parts(jnp.fft.rfft(extract_sequences(x, fft_length, sequence_stride) * taper))


@lifted
def istft(
    x: Sequence[TensorLike],
    sequence_length: int,
    sequence_stride: int,
    fft_length: int,
    length: int | None = None,
    window: str | TensorLike | None = "hann",
    center: bool = True,
) -> Tensor:
    """The reverse of `stft` with the same settings. `length` cuts or pads the signal to it."""
    spectra, taper = _complex(x), _taper(window, sequence_length, fft_length)
    if spectra.ndim < 2:
        raise ValueError(f"x has shape {spectra.shape}. Pass (..., frames, frequencies) arrays.")
    count, stride = spectra.shape[-2], errors.whole_number("sequence_stride", sequence_stride)
    margin, covered = fft_length // 2 if center else 0, fft_length + stride * (count - 1)
    end = covered - margin if length is None else margin + errors.whole_number("length", length)

    def overlaid(frames: Tensor) -> Tensor:
        silence = jnp.zeros((*frames.shape[:-2], jax.core.max_dim(covered, end)), frames.dtype)
        return silence.at[..., _frame_places(count, fft_length, stride)].add(frames)[
            ..., margin:end
        ]

    weight = overlaid(jnp.square(taper))
    return overlaid(jnp.fft.irfft(spectra, fft_length) * taper) / jnp.where(
        weight > 1e-10, weight, 1
    )


name_operations(globals())
