"""Reading labels off the outputs of a model that was trained with the CTC loss."""

import functools
from typing import NamedTuple

import jax
import jax.numpy as jnp

from kerax.core.tensors import as_tensor, widened
from kerax.ops._define import op
from kerax.support import errors
from kerax.support.types import Tensor, TensorLike

_Decoded = tuple[Tensor, Tensor]


@op
def ctc_decode(
    inputs: Tensor,
    sequence_lengths: TensorLike,
    strategy: str = "greedy",
    beam_width: int = 100,
    top_paths: int = 1,
    merge_repeated: bool = True,
    mask_index: int | None = 0,
) -> _Decoded:
    """The likeliest labels for `(batch, steps, classes)` logits, and their scores.

    The labels are `(top_paths, batch, steps)`, padded with -1, and the scores `(batch, top_paths)`.
    `strategy` "greedy" scores by minus the sum of the chosen logits, and "beam_search" by the log
    probability. `mask_index` is the blank class, and None means the last.
    """
    lengths = as_tensor(sequence_lengths).reshape(-1, 1)
    if inputs.ndim != 3 or lengths.shape[0] != inputs.shape[0]:
        raise ValueError(
            f"inputs has shape {inputs.shape}, and there are {lengths.shape[0]} sequence_lengths. "
            "Pass (batch, steps, classes) logits, and a length for each sequence."
        )
    classes, is_real = inputs.shape[2], jnp.arange(inputs.shape[1]) < lengths
    blank = errors.in_range("mask_index", -1 if mask_index is None else mask_index, -1, classes - 1)
    is_greedy = errors.one_of("strategy", strategy, ("greedy", "beam_search")) == "greedy"
    width = 1 if is_greedy else errors.whole_number("beam_width", beam_width)
    if errors.whole_number("top_paths", top_paths) > width:
        raise ValueError(f"top_paths={top_paths} needs 'beam_search' with a beam_width as large.")
    if is_greedy:
        return _greedy(widened(inputs), is_real, blank % classes, merge_repeated)
    labels, scores = _beam_search(widened(inputs), is_real, blank % classes, merge_repeated, width)
    return labels[:, :top_paths].swapaxes(0, 1), scores[:, :top_paths]


def _greedy(logits: Tensor, is_real: Tensor, blank: int, merges: bool) -> _Decoded:
    best = logits.argmax(-1).astype("int32")
    is_kept = is_real & (best != blank)
    if merges:
        is_kept &= best != jnp.pad(best, ((0, 0), (1, 0)), constant_values=blank)[:, :-1]
    kept_first = jnp.argsort((~is_kept).astype("int32"), stable=True)
    labels = jnp.take_along_axis(jnp.where(is_kept, best, -1), kept_first, 1)
    return labels[None], -logits.max(-1).sum(-1, keepdims=True, where=is_real)


class _Beam(NamedTuple):
    """The likeliest texts so far, best first."""

    labels: Tensor
    # The log probability of each text with a blank as its latest step, and with a label.
    after_blank: Tensor
    after_label: Tensor
    # How many labels each two texts start with in common. The diagonal holds their lengths.
    common: Tensor

    @property
    def scores(self) -> Tensor:
        return jnp.logaddexp(self.after_blank, self.after_label)


@functools.partial(jax.jit, static_argnums=(2, 3, 4))
def _beam_search(logits: Tensor, is_real: Tensor, blank: int, merges: bool, width: int) -> _Decoded:
    _, steps, classes = logits.shape
    # A step past the end is a certain blank, which changes no text's probability.
    certain = jnp.full(classes, -jnp.inf, logits.dtype).at[blank].set(0)
    chances = jnp.where(is_real[..., None], jax.nn.log_softmax(logits), certain)
    never = jnp.full(width, -jnp.inf, logits.dtype)
    common = jnp.zeros((width, width), "int32")
    start = _Beam(jnp.full((width, steps), -1, "int32"), never.at[0].set(0), never, common)

    def search(sequence: Tensor) -> _Decoded:
        beam, _ = jax.lax.scan(lambda b, x: (_advanced(b, x, blank, merges), None), start, sequence)
        return jnp.where(beam.scores[:, None] == -jnp.inf, -1, beam.labels), beam.scores

    return jax.vmap(search)(chances)


def _advanced(beam: _Beam, chances: Tensor, blank: int, merges: bool) -> _Beam:
    width, lengths = len(beam.labels), beam.common.diagonal()
    rows, classes = jnp.arange(width), jnp.arange(len(chances))
    last = beam.labels[rows, lengths - 1]
    is_repeat = merges & (classes == last[:, None])
    longer = jnp.where(is_repeat, beam.after_blank[:, None], beam.scores[:, None]) + chances
    longer = longer.at[:, blank].set(-jnp.inf)
    # Text i with one more label may be text j, which then takes over that probability.
    leads_to = (beam.common == lengths[:, None]) & (lengths == lengths[:, None] + 1)
    leads_to &= beam.scores > -jnp.inf
    taken_over = jnp.where(leads_to, longer[:, last], -jnp.inf).max(0)
    longer = longer.at[:, last].min(jnp.where(leads_to, -jnp.inf, jnp.inf))
    repeated = beam.after_label + chances[last] if merges else -jnp.inf
    after_label = jnp.column_stack([jnp.logaddexp(taken_over, repeated), longer])
    after_blank = jnp.full_like(after_label, -jnp.inf).at[:, 0].set(beam.scores + chances[blank])
    # Column 0 leaves a text as it is, which the label -1 does too.
    _, best = jax.lax.top_k(jnp.logaddexp(after_blank, after_label).ravel(), width)
    source, column = jnp.divmod(best, len(chances) + 1)
    labels = beam.labels[source].at[rows, lengths[source]].set(column - 1)
    common = beam.common[source][:, source]
    following = labels[rows[:, None], common]
    common += (following == following.T) & (following >= 0)
    return _Beam(labels, after_blank[source, column], after_label[source, column], common)
