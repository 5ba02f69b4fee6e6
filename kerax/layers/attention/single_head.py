"""Attention without projections, over a list of `[query, value]` or `[query, value, key]`."""

from collections.abc import Sequence
from typing import Unpack

import jax.numpy as jnp

from kerax.configs.arguments import config_rules
from kerax.core import tensors
from kerax.core.variable import Variable
from kerax.layers import building
from kerax.layers.attention import weighting
from kerax.layers.calling import Arguments
from kerax.layers.layer import Layer
from kerax.layers.options import LayerOptions
from kerax.layers.regularization import Dropout
from kerax.support import errors
from kerax.support.types import Config, Shape, Tensor

_Masks = Sequence[Tensor | None]


class _Options(LayerOptions, total=False):
    causal: bool


class _AdditiveOptions(_Options, total=False):
    seed: int | None


class Attention(Layer):
    """Luong's attention: averages the values, weighted by how well each key matches the query."""

    supports_masking = True

    def __init__(
        self,
        use_scale: bool = False,
        score_mode: str = "dot",
        dropout: float = 0.0,
        seed: int | None = None,
        **kwargs: Unpack[_Options],
    ) -> None:
        # Keras 2 chose causal attention here and not in the call.
        self._always_causal = kwargs.pop("causal", False)
        super().__init__(**kwargs)
        self.use_scale, self.seed = use_scale, seed
        self.score_mode = errors.one_of("score_mode", score_mode, ("dot", "concat"))
        self.dropout = errors.in_range("dropout", dropout, 0, 1)
        self._dropout_layer = Dropout(dropout, seed=seed, dtype=self.dtype_policy)

    def get_config(self) -> Config:
        return super().get_config() | ({"causal": True} if self._always_causal else {})

    def _unpacked(self, inputs: object) -> tuple[Tensor, Tensor, Tensor]:
        if not isinstance(inputs, list | tuple) or len(inputs) not in (2, 3):
            raise ValueError(
                f"'{self.name}' takes a list [query, value] or [query, value, key], got "
                f"{tensors.describe(inputs)}. For self-attention pass [x, x]."
            )
        return inputs[0], inputs[1], inputs[-1]

    def build(self, input_shape: Sequence[Shape]) -> None:
        self.scale = self._add_one("scale") if self.use_scale else None
        if self.score_mode == "concat":
            self.concat_score_weight = self._add_one("concat_score_weight")

    def _add_one(self, name: str) -> Variable:
        return self.add_weight(shape=(), initializer="ones", name=name)

    def _scores(self, query: Tensor, key: Tensor) -> Tensor:
        scale = 1 if self.scale is None else self.scale.value
        if self.score_mode == "dot":
            return scale * (query @ key.mT)
        return self.concat_score_weight.value * jnp.tanh(scale * _pair_sums(query, key)).sum(-1)

    def call(
        self,
        inputs: Sequence[Tensor],
        mask: _Masks | None = None,
        training: bool = False,
        return_attention_scores: bool = False,
        use_causal_mask: bool = False,
    ) -> Tensor | tuple[Tensor, Tensor]:
        query, value, key = self._unpacked(inputs)
        if mask is not None and (not isinstance(mask, list | tuple) or len(mask) < 2):
            raise ValueError(
                f"mask must be a list [query_mask, value_mask], got {tensors.describe(mask)}. "
                "Use None for one that is absent."
            )
        query_mask, value_mask = mask[:2] if mask else (None, None)
        scores = self._scores(query, key)
        causal = weighting.band(scores, use_causal_mask or self._always_causal)
        allowed = weighting.all_of(
            [causal, None if value_mask is None else value_mask[..., None, :]]
        )
        weights = self._dropout_layer(weighting.softmax(scores, allowed), training=training)
        outputs = weights @ value
        outputs = outputs if query_mask is None else jnp.where(query_mask[..., None], outputs, 0)
        return (outputs, weights) if return_attention_scores else outputs

    def compute_mask(self, inputs: Sequence[Tensor], mask: _Masks | None = None) -> Tensor | None:
        return mask[0] if mask else None


@config_rules(omit=("score_mode",))
class AdditiveAttention(Attention):
    """Bahdanau's attention, which scores a pair by the sum of `scale * tanh(query + key)`."""

    def __init__(
        self, use_scale: bool = True, dropout: float = 0.0, **kwargs: Unpack[_AdditiveOptions]
    ) -> None:
        super().__init__(use_scale, "dot", dropout, **kwargs)

    def build(self, input_shape: Sequence[Shape]) -> None:
        self.scale = None
        if self.use_scale:
            width = errors.whole_number("The size of the query's last axis", input_shape[0][-1], 0)
            self.scale = self.add_weight(shape=(width,), name="scale")

    def _scores(self, query: Tensor, key: Tensor) -> Tensor:
        features = jnp.tanh(_pair_sums(query, key))
        return (features if self.scale is None else features * self.scale.value).sum(-1)


def _pair_sums(query: Tensor, key: Tensor) -> Tensor:
    return query[..., None, :] + key[..., None, :, :]


@building.build_for.register(Attention)
def _build_for_checked(layer: Attention, arguments: Arguments) -> None:
    layer._unpacked(arguments.first)
    building.build_from_shapes(layer, arguments)
