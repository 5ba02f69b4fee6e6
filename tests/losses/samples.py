"""Small batches of each kind, and splits of them, for the tests of losses and metrics."""

import numpy as np
from hypothesis import strategies as st

ROWS, CLASSES = 12, 4


def softmax(z):
    e = np.exp(z - z.max(-1, keepdims=True))
    return e / e.sum(-1, keepdims=True)


def sigmoid(z):
    return 1 / (1 + np.exp(-z))


def batch(kind, seed=0):
    """Targets, outputs and weights."""
    rng = np.random.default_rng(seed)
    z, other = rng.normal(size=(2, ROWS, CLASSES))
    ids, guesses = (rng.permutation(np.arange(ROWS) % CLASSES) for _ in range(2))
    one_hot = np.eye(CLASSES)[ids]
    bits = np.stack([rng.permutation(np.arange(ROWS) % 2) for _ in range(CLASSES)], 1) * 1.0
    y_true, y_pred = {
        "real": (other, z),
        "positive": (np.exp(other), np.exp(z)),
        "bits": (bits, sigmoid(z)),
        "bit_logits": (bits, z),
        "one_hot": (one_hot, softmax(z)),
        "one_hot_logits": (one_hot, z),
        "ids": (ids, softmax(z)),
        "id_logits": (ids, z),
        "id_pairs": (ids, guesses),
    }[kind]
    arrays = (y_true, y_pred, rng.uniform(0.1, 3, ROWS))
    return tuple(x.astype("float32" if x.dtype.kind == "f" else "int32") for x in arrays)


def in_float64(arrays):
    return [x.astype("float64") if x.dtype.kind == "f" else x for x in arrays]


@st.composite
def splits(draw):
    """Row numbers in any order, cut into batches. Few sizes, since each one is compiled anew."""
    order, parts = draw(st.permutations(range(ROWS))), []
    while order:
        size = draw(st.sampled_from([n for n in (5, 1, ROWS) if n <= len(order)]))
        parts.append(np.array(order[:size]))
        order = order[size:]
    return parts


seeds = st.integers(0, 10_000)
