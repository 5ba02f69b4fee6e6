"""Reshaping and transposing by a pattern of named axes."""

import math
import re

from kerax.core.tensors import as_tensor
from kerax.support.types import Tensor, TensorLike
from kerax.symbolic import lifted

_SIDE = r"(?:[\w\s.]|\([\w\s.]*\))*"


def _groups(side: str, unnamed: int) -> list[list[str]]:
    """The names that make up each axis. `...` stands for `unnamed` axes, and 1 for no name."""
    side = side.replace("...", "".join(f" .{index} " for index in range(unnamed)))
    axes = (axis.strip("()").split() for axis in re.findall(r"\(.*?\)|[\w.]+", side))
    return [[name for name in axis if name != "1"] for axis in axes]


@lifted
def rearrange(tensor: TensorLike, pattern: str, **axes_lengths: int) -> Tensor:
    """Moves, splits and merges the axes of `tensor`, by a `pattern` in the notation of einops.

    `axes_lengths` gives the sizes of all but one part of each axis that is split.

    >>> kerax.ops.rearrange(np.ones((2, 5, 12)), "b t (h d) -> b h t d", h=3).shape
    (2, 3, 5, 4)
    """
    x = as_tensor(tensor)

    def refusal(remedy: str) -> ValueError:
        return ValueError(f"pattern={pattern!r} does not fit the shape {x.shape}. {remedy}")

    if not (sides := re.fullmatch(f"({_SIDE})->({_SIDE})", pattern)):
        raise refusal("Write it as in 'b h w c -> b (h w) c'.")
    unnamed = x.ndim - len(_groups(sides[1], 0)) if "..." in sides[1] else 1
    before, after = (_groups(side, unnamed) for side in sides.groups())
    old, new = ([name for axis in side for name in axis] for side in (before, after))
    if len(before) != x.ndim or sorted(old) != sorted(new) or len({*old}) < len(old):
        raise refusal(f"Describe {x.ndim} axes on the left, and use each name once on each side.")
    if unknown := axes_lengths.keys() - old:
        raise refusal(f"It has no axis {min(unknown)!r}, so leave that length out.")
    sizes = dict(axes_lengths)
    for axis, size in zip(before, x.shape, strict=True):
        if len(free := [name for name in axis if name not in sizes]) > 1:
            raise refusal(f"Give the lengths of all but one of {free}, as in {free[0]}=2.")
        known = math.prod(sizes.get(name, 1) for name in axis)
        sizes |= dict.fromkeys(free, size // known if known else 0)
        if math.prod(sizes[name] for name in axis) != size:
            raise refusal(f"Give lengths for {axis} that make up {size}.")
    moved = x.reshape([sizes[name] for name in old]).transpose([old.index(name) for name in new])
    return moved.reshape([math.prod(sizes[name] for name in axis) for axis in after])
