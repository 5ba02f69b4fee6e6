"""A loss on the pairs in a batch of embeddings."""

import jax
import jax.numpy as jnp

from kerax.core import tags
from kerax.losses.pairing import as_float, class_ids
from kerax.support.types import Tensor, TensorLike
from kerax.symbolic import lifted


def _labelled(labels: TensorLike, embeddings: TensorLike) -> tuple[Tensor, Tensor]:
    vectors = as_float(embeddings)
    if vectors.ndim != 2:
        raise ValueError(f"The embeddings have shape {vectors.shape}. Pass one vector per sample.")
    return class_ids(labels, vectors, "argmax first, since circle takes integer labels"), vectors


@lifted
def circle(
    y_true: TensorLike,
    y_pred: TensorLike,
    ref_labels: TensorLike | None = None,
    ref_embeddings: TensorLike | None = None,
    remove_diagonal: bool = True,
    gamma: float = 80,
    margin: float = 0.4,
) -> Tensor:
    """The circle loss (Sun et al., 2020) of unit vectors `y_pred` with integer labels `y_true`.

    Each is compared with `ref_embeddings` and their `ref_labels`, by default the batch itself, but
    under `remove_diagonal` not with its own row. `gamma` scales the similarities, which should be
    within `margin` of 1 or 0. A sample that lacks a match or a mismatch does not count.
    """
    labels, vectors = _labelled(y_true, y_pred)
    other_labels, others = _labelled(
        labels if ref_labels is None else ref_labels,
        vectors if ref_embeddings is None else ref_embeddings,
    )
    similarity = jnp.minimum(vectors @ others.T, 1)
    differs = labels[:, None] != other_labels
    matches = ~differs & ~(jnp.eye(labels.shape[0], others.shape[0], dtype=bool) & remove_diagonal)
    counts = matches.any(1) & differs.any(1)

    def soft_maximum(excess: Tensor, is_pair: Tensor) -> Tensor:
        costs = gamma * jax.nn.relu(excess + margin) * (excess - margin)
        # A row without pairs would send NaN back through its gradient.
        return jax.nn.logsumexp(jnp.where(is_pair | ~counts[:, None], costs, -jnp.inf), 1)

    total = soft_maximum(1 - similarity, matches) + soft_maximum(similarity, differs)
    return tags.tag(jnp.where(counts, jax.nn.softplus(total), 0), mask=counts)
