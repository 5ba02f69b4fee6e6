"""BERT's encoder, of kerax layers."""

from collections.abc import Callable, Mapping
from typing import Protocol

import jax
import jax.numpy as jnp

from kerax import initializers, layers
from kerax.core import tensors
from kerax.support import errors
from kerax.support.dtypes import DTypePolicy
from kerax.support.types import Tensor

_Activation = str | Callable[[Tensor], Tensor]
_INPUTS = ("input_ids", "attention_mask", "token_type_ids")
ACTIVATIONS: dict[str, _Activation] = {
    "gelu": "gelu",
    "gelu_new": jax.nn.gelu,
    "relu": "relu",
    "silu": "silu",
}


class Sizes(Protocol):
    """What the encoder reads of the `BertClassifier` that holds it."""

    vocab_size: int
    hidden_size: int
    num_hidden_layers: int
    num_attention_heads: int
    intermediate_size: int
    max_position_embeddings: int
    type_vocab_size: int
    hidden_act: str
    hidden_dropout_prob: float
    attention_probs_dropout_prob: float
    layer_norm_eps: float
    initializer_range: float

    @property
    def dtype_policy(self) -> DTypePolicy: ...


def dense(
    bert: Sizes,
    name: str,
    units: int,
    activation: _Activation | None = None,
    dtype: str | None = None,
) -> layers.Dense:
    start = initializers.RandomNormal(stddev=bert.initializer_range)
    policy = dtype or bert.dtype_policy
    return layers.Dense(units, activation, kernel_initializer=start, name=name, dtype=policy)


def _norm(bert: Sizes, name: str) -> layers.Layer:
    return layers.LayerNormalization(
        epsilon=bert.layer_norm_eps, name=name, dtype=bert.dtype_policy
    )


class _Block(layers.Layer):
    def __init__(self, bert: Sizes, name: str) -> None:
        super().__init__(name=name, dtype=bert.dtype_policy)
        self.heads = bert.num_attention_heads
        self.query, self.key, self.value, self.attention_output = (
            dense(bert, name, bert.hidden_size)
            for name in ("query", "key", "value", "attention_output")
        )
        self.attention_norm = _norm(bert, "attention_norm")
        activation = ACTIVATIONS[bert.hidden_act]
        self.intermediate = dense(bert, "intermediate", bert.intermediate_size, activation)
        self.projection = dense(bert, "projection", bert.hidden_size)
        self.output_norm = _norm(bert, "output_norm")
        self.attention_dropout = layers.Dropout(bert.attention_probs_dropout_prob, dtype="float32")
        self.dropout = layers.Dropout(bert.hidden_dropout_prob, dtype=self.dtype_policy)

    def call(self, x: Tensor, is_token: Tensor) -> Tensor:
        query, key, value = (
            layer(x).reshape(*x.shape[:2], self.heads, -1)
            for layer in (self.query, self.key, self.value)
        )
        scores = jnp.einsum("bqhd,bkhd->bhqk", query * query.shape[-1] ** -0.5, key)
        scores = jnp.where(is_token[:, None, None], scores.astype("float32"), -1e30)
        weights = self.attention_dropout(jax.nn.softmax(scores)).astype(x.dtype)
        attended = jnp.einsum("bhqk,bkhd->bqhd", weights, value).reshape(x.shape)
        x = self.attention_norm(x + self.dropout(self.attention_output(attended)))
        return self.output_norm(x + self.dropout(self.projection(self.intermediate(x))))


class _Encoder(layers.Layer):
    """Returns a dict of `last_hidden_state` and `pooler_output`."""

    def __init__(self, bert: Sizes) -> None:
        super().__init__(name="encoder", dtype=bert.dtype_policy, autocast=False)
        self.words, self.positions, self.token_types = (
            layers.Embedding(
                rows,
                bert.hidden_size,
                initializers.RandomNormal(stddev=bert.initializer_range),
                name=name,
                dtype=self.dtype_policy,
            )
            for name, rows in (
                ("words", bert.vocab_size),
                ("positions", bert.max_position_embeddings),
                ("token_types", bert.type_vocab_size),
            )
        )
        self.norm = _norm(bert, "norm")
        self.dropout = layers.Dropout(bert.hidden_dropout_prob, dtype=self.dtype_policy)
        self.blocks = [_Block(bert, f"block_{index}") for index in range(bert.num_hidden_layers)]
        self.pooler = dense(bert, "pooler", bert.hidden_size, "tanh")

    def call(self, inputs: Mapping[str, Tensor]) -> dict[str, Tensor]:
        ids, mask, types = _unpack(inputs)
        length, limit = ids.shape[1], self.positions.input_dim
        if length > limit:
            raise ValueError(
                f"input_ids has {length} tokens a row, and the model has {limit} positions. "
                f"Tokenize with a max_length of at most {limit}."
            )
        x = self.words(ids) + self.token_types(types) + self.positions(jnp.arange(length))
        x = self.dropout(self.norm(x))
        for block in self.blocks:
            x = block(x, mask != 0)
        return {"last_hidden_state": x, "pooler_output": self.pooler(x[:, 0])}


def _unpack(inputs: object) -> tuple[Tensor, Tensor, Tensor]:
    for name in inputs if isinstance(inputs, dict) else ():
        errors.one_of("input", name, _INPUTS)
    if isinstance(inputs, dict) and getattr(inputs.get("input_ids"), "ndim", 0) == 2:
        ids = inputs["input_ids"]
        mask = inputs.get("attention_mask", jnp.ones_like(ids))
        types = inputs.get("token_type_ids", jnp.zeros_like(ids))
        if ids.shape == mask.shape == types.shape:
            return ids, mask, types
    raise ValueError(
        "inputs must be a dict of input_ids, and optionally attention_mask and token_type_ids, all "
        f"of one shape (rows, tokens), got {tensors.describe(inputs)}. BertTokenizer makes one."
    )
