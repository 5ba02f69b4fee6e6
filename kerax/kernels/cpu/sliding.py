"""How a convolution's window moves over an array whose first axis is the batch."""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

Array = jax.Array

_MAX_PHASES = 16


class Sliding(NamedTuple):
    """By spatial axis. `spread` sets the input's values apart, and `dilation` the window's."""

    strides: tuple[int, ...]
    padding: tuple[tuple[int, int], ...]
    spread: tuple[int, ...]
    dilation: tuple[int, ...]

    def counts(self, sizes: Sequence[int], window: Sequence[int]) -> list[int]:
        """How many places the window takes along each axis."""
        return [
            ((n - 1) * spread + sum(pad) - (size - 1) * gap) // step + 1
            for n, size, step, pad, spread, gap in zip(sizes, window, *self, strict=True)
        ]

    def padded(self, x: Array) -> Array:
        margins = [(*pad, gap - 1) for pad, gap in zip(self.padding, self.spread, strict=True)]
        others = [(0, 0, 0)] * (x.ndim - 1 - len(margins))
        return jax.lax.pad(x, x.dtype.type(0), [(0, 0, 0), *margins, *others])

    def shifted(self, padded: Array, at: Sequence[int], counts: Sequence[int]) -> Array:
        """What the window's value `at` meets in each of its places."""
        axes = zip(at, counts, self.strides, self.dilation, strict=True)
        cuts = [(i * gap, i * gap + (n - 1) * step + 1, step) for i, n, step, gap in axes]
        cuts = [(0, len(padded), 1), *cuts, *((0, n, 1) for n in padded.shape[1 + len(cuts) :])]
        return jax.lax.slice(padded, *zip(*cuts, strict=True))

    def positions(
        self, shape: Sequence[int], window: Sequence[int], counts: Sequence[int]
    ) -> tuple[Array, Array]:
        """Where each window starts in a flat padded batch, and where its values lie from there."""
        apart = np.cumprod([1, *shape[len(window) : 0 : -1]])[::-1]
        starts = _lattice((shape[0], *counts), apart * (1, *self.strides))
        return starts, _lattice(window, apart[1:] * self.dilation)

    def of_forward(self) -> Sliding:
        """In a kernel's gradient, the convolution's own."""
        return self._replace(strides=self.dilation, dilation=self.strides)

    def is_dense(self) -> bool:
        return {*self.strides, *self.dilation, *self.spread} == {1}

    def has_phases(self) -> bool:
        is_only_spread = set(self.strides) == set(self.dilation) == {1}
        return is_only_spread and 1 < math.prod(self.spread) <= _MAX_PHASES


def _lattice(counts: Sequence[int], gaps: Iterable[int]) -> Array:
    indices = (jax.lax.broadcasted_iota("int32", counts, axis) for axis in range(len(counts)))
    return jnp.ravel(sum(index * int(gap) for index, gap in zip(indices, gaps, strict=True)))


def by_phases(
    convolve: Callable[[Array, Array, Sliding], Array], x: Array, kernel: Array, sliding: Sliding
) -> Array:
    """A convolution of a spread input, as one with a part of the kernel for each phase.

    The gradient of a strided convolution is one, and most of its products are with zeros.
    """
    sizes, window, spread = x.shape[1:-1], kernel.shape[:-2], sliding.spread
    counts = sliding.counts(sizes, window)
    lengths = [-(-count // gap) for count, gap in zip(counts, spread, strict=True)]
    ones, results = (1,) * len(sizes), list[Array | None]()
    for phase in itertools.product(*map(range, spread)):
        leads = [before - at for (before, _), at in zip(sliding.padding, phase, strict=True)]
        part = kernel[*(slice(n % gap, None, gap) for n, gap in zip(leads, spread, strict=True))]
        axes = zip(leads, spread, sizes, part.shape, lengths, strict=False)
        pads = tuple(
            (n // gap, out + taps - 1 - size - n // gap) for n, gap, size, taps, out in axes
        )
        results.append(convolve(x, part, Sliding(ones, pads, ones, ones)) if part.size else None)
    zeros = jnp.zeros_like(next(each for each in results if each is not None))
    phases = [zeros if each is None else each for each in results]
    for axis, gap in reversed(list(enumerate(spread, 1))):
        stacks = [jnp.stack(phases[i : i + gap], axis + 1) for i in range(0, len(phases), gap)]
        phases = [jax.lax.collapse(each, axis, axis + 2) for each in stacks]
    return phases[0][:, *map(slice, counts)]
