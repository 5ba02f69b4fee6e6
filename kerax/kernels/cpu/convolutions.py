"""The forms of a convolution, and of its gradients, that XLA's CPU backend runs fastest."""

from __future__ import annotations

import dataclasses
import functools
import math
from collections.abc import Callable, Sequence
from typing import Unpack

import jax
import jax.numpy as jnp
import numpy as np

from kerax.kernels.cpu import chunks, grouped, products, winograd
from kerax.kernels.cpu.sliding import Sliding, by_phases

Array = jax.Array

_MAX_SHIFTS = 49
_MAX_PATCH_BYTES = 2**26
# With fewer channels, XLA's convolution leaves its vector registers mostly empty.
_FEW_CHANNELS = 8
_KERNEL_GRADIENTS_ARE_SLOW = jax.__version_info__ < (0, 12)
# A kernel's gradient is up to three times as fast on chunks of the batch that stay in the cache.
_CHUNK_POSITIONS = 2**12
_CHUNK_POSITIONS_OF_FEW_CHANNELS = 2**17
_MIN_CHUNK_SAMPLES = 8


def faster_form(
    window_strides: tuple[int, ...],
    padding: tuple[tuple[int, int], ...],
    lhs_dilation: tuple[int, ...],
    rhs_dilation: tuple[int, ...],
    dimension_numbers: jax.lax.ConvDimensionNumbers,
    feature_group_count: int,
    batch_group_count: int,
    **options: Unpack[products.Precision],
) -> Callable[..., Array] | None:
    """In a loop, XLA has a fast convolution only for channels last, which gradients are not."""
    if not window_strides:
        return None
    lhs_axes, rhs_axes, out_axes = dimension_numbers
    sliding = Sliding(window_strides, padding, lhs_dilation, rhs_dilation)
    options.pop("out_sharding", None)
    # In a kernel's gradient, batch and channels swap roles, and so do window and positions.
    form = _Form(feature_group_count, batch_group_count, lhs_axes[0] != 0, options)

    def convolve(x: Array, kernel: Array) -> Array:
        x = x.transpose(lhs_axes[0], *lhs_axes[2:], lhs_axes[1])
        kernel = kernel.transpose(*rhs_axes[2:], rhs_axes[1], rhs_axes[0])
        result = form.convolve(x, kernel, sliding)
        result = result.astype(options["preferred_element_type"] or x.dtype)
        return result.transpose(np.argsort((out_axes[0], *out_axes[2:], out_axes[1])).tolist())

    return convolve


@dataclasses.dataclass(frozen=True)
class _Form:
    """Convolves arrays whose channels are last."""

    feature_groups: int
    batch_groups: int
    is_kernel_gradient: bool
    options: products.Precision

    def convolve(self, x: Array, kernel: Array, sliding: Sliding) -> Array:
        counts = sliding.counts(x.shape[1:-1], kernel.shape[:-2])
        if not (
            jnp.issubdtype(x.dtype, jnp.floating) and x.size and kernel.size and min(counts) > 0
        ):
            return self._plain(x, kernel, sliding)
        if sliding.has_phases() and not self.is_kernel_gradient:
            return by_phases(self.convolve, x, kernel, sliding)
        one_group = dataclasses.replace(self, feature_groups=1, batch_groups=1)
        dense = functools.partial(one_group.convolve, sliding=sliding)
        if self.feature_groups > 1:
            return grouped.convolve(x, kernel, sliding, self.feature_groups, dense)
        if self.batch_groups > 1:
            return grouped.kernel_gradient(x, kernel, sliding, self.batch_groups, dense)
        # A loop over the batch could not stay split across devices.
        if jax.device_count() > 1:
            return self._at_once(x, kernel, sliding)
        if (result := self._by_tiles(x, kernel, sliding, counts)) is not None:
            return result
        if not self.is_kernel_gradient or math.prod(counts) == 1:
            return self._at_once(x, kernel, sliding)
        return self._in_chunks(x, kernel, sliding, counts)

    def _by_tiles(
        self, x: Array, kernel: Array, sliding: Sliding, counts: Sequence[int]
    ) -> Array | None:
        """Winograd's form, where it applies and is the faster."""
        is_single = x.dtype == (self.options["preferred_element_type"] or x.dtype) == "float32"
        if not (is_single and self.options["precision"] is None and sliding.is_dense()):
            return None
        *window, channels, filters = kernel.shape
        if not self.is_kernel_gradient:
            if window == [3, 3] and winograd.pays(len(x), counts, channels, filters):
                direct = functools.partial(self._plain, sliding=sliding)
                return winograd.convolve(x, kernel, sliding, direct)
        elif counts == [3, 3] and winograd.pays(channels, window, len(x), filters):
            result = winograd.kernel_gradient(
                x.swapaxes(0, -1), jnp.moveaxis(kernel, -2, 0), sliding
            )
            return jnp.moveaxis(result, -2, 0)
        return None

    def _in_chunks(self, x: Array, kernel: Array, sliding: Sliding, counts: Sequence[int]) -> Array:
        """A kernel's gradient, from so few samples at a time that their copies stay cached."""
        has_few, positions = len(x) < _FEW_CHANNELS, math.prod(kernel.shape[:-2])
        size = max(
            1, (_CHUNK_POSITIONS_OF_FEW_CHANNELS if has_few else _CHUNK_POSITIONS) // positions
        )
        is_small = len(counts) > 1 and math.prod(counts) <= _MAX_SHIFTS
        shifts_both = sliding.is_dense() and is_small and not has_few

        def product(x: Array, upstream: Array) -> Array:
            if shifts_both:
                return self._by_shifting_both(x, upstream, sliding)
            return self._at_once(x.swapaxes(0, -1), jnp.moveaxis(upstream, 0, -2), sliding)

        # With the samples first again, a chunk is one piece of memory and is transposed alone.
        batches = x.swapaxes(0, -1), jnp.moveaxis(kernel, -2, 0)
        return chunks.summed(
            product, batches, size if shifts_both else max(size, _MIN_CHUNK_SAMPLES)
        )

    def _by_shifting_both(self, x: Array, upstream: Array, sliding: Sliding) -> Array:
        """A kernel's gradient as one product. For 3x3 it takes 6 shifted copies, not 9."""
        *window, width = sliding.counts(x.shape[1:-1], upstream.shape[1:-1])
        *others, (before, _) = sliding.padding
        counts = (*upstream.shape[1:-2], x.shape[-2])
        margin = width - 1 - before, x.shape[-2] + before - upstream.shape[-2]
        down = sliding._replace(padding=(*others, (0, 0)))
        across = sliding._replace(padding=(*[(0, 0)] * len(others), margin))
        left = _patches(down.padded(x), down, (*window, 1), counts)
        right = _patches(across.padded(upstream), across, (*[1] * len(window), width), counts)
        result = products.summed_over_rows(
            *jax.lax.optimization_barrier((left, right)), **self.options
        )
        return jnp.moveaxis(jnp.flip(result.reshape(*window, x.shape[-1], width, -1), -2), -3, 0)

    def _at_once(self, x: Array, kernel: Array, sliding: Sliding) -> Array:
        result = self._as_product(x, kernel, sliding)
        return self._plain(x, kernel, sliding) if result is None else result

    def _plain(self, x: Array, kernel: Array, sliding: Sliding) -> Array:
        last = x.ndim - 1
        data_axes, kernel_axes = (0, last, *range(1, last)), (last, last - 1, *range(last - 1))
        layout = jax.lax.ConvDimensionNumbers(data_axes, kernel_axes, data_axes)
        is_small = 0 < math.prod(x.shape[1:-1]) < math.prod(kernel.shape[:-2])
        if is_small and not self.is_kernel_gradient:
            # XLA swaps an input with a larger kernel, and has only a plain loop for the result.
            x, rank = sliding.padded(x), last - 1
            sliding = sliding._replace(padding=((0, 0),) * rank, spread=(1,) * rank)
        # The barriers keep XLA from folding the transposes back in.
        x, kernel = jax.lax.optimization_barrier((x, kernel))
        groups = self.feature_groups, self.batch_groups
        result = jax.lax.conv_general_dilated(x, kernel, *sliding, layout, *groups, **self.options)
        return jax.lax.optimization_barrier(result)

    def _as_product(self, x: Array, kernel: Array, sliding: Sliding) -> Array | None:
        """Shifted copies of `x` times a matrix, where that is the faster."""
        window, filters, is_gradient = kernel.shape[:-2], kernel.shape[-1], self.is_kernel_gradient
        positions = sliding.counts(x.shape[1:-1], window)
        copied = x.shape[0] * x.shape[-1] * math.prod((*window, *positions)) * x.dtype.itemsize
        channels, shifts = (len(x), positions) if is_gradient else (x.shape[-1], window)
        is_pointwise = math.prod(shifts) == 1
        pays = (
            channels < _FEW_CHANNELS or is_pointwise or (is_gradient and _KERNEL_GRADIENTS_ARE_SLOW)
        )
        fits = math.prod(shifts) <= _MAX_SHIFTS and (is_pointwise or copied <= _MAX_PATCH_BYTES)
        if not (pays and fits and set(sliding.spread) == {1}):
            return None
        if not is_gradient:
            patches = _patches(sliding.padded(x), sliding, window, positions)
            result = jnp.matmul(patches, kernel.reshape(-1, filters), **self.options)
            return result.reshape(len(x), *positions, filters)
        # With no trimming at the end, these are the very patches that the forward pass has made.
        forward = sliding.of_forward()._replace(
            padding=tuple((a, max(b, 0)) for a, b in sliding.padding)
        )
        patches = _patches(forward.padded(x.swapaxes(0, -1)), forward, positions, window)
        upstream = jnp.moveaxis(kernel, -2, 0).reshape(-1, filters)
        result = products.summed_over_rows(patches, upstream, **self.options)
        return jnp.moveaxis(result.reshape(*positions, channels, filters), -2, 0)


def _patches(
    padded: Array, sliding: Sliding, window: Sequence[int], counts: Sequence[int]
) -> Array:
    """A row for each sample and position, holding the window there."""
    channels = padded.shape[-1]
    if math.prod(window) == 1:
        return sliding.shifted(padded, [0] * len(window), counts).reshape(-1, channels)
    # Neighbours along the last axis are copied in one piece.
    run = window[-1] if sliding.dilation[-1] == 1 else 1
    starts, offsets = sliding.positions(padded.shape, window, counts)
    indices = ((starts[:, None] + offsets[::run]) * channels).reshape(-1, 1)
    axes = jax.lax.GatherDimensionNumbers((1,), (), (0,))
    values = jax.lax.optimization_barrier(padded).ravel()
    pieces = jax.lax.gather(values, indices, axes, (run * channels,), mode="promise_in_bounds")
    return pieces.reshape(len(starts), -1)
