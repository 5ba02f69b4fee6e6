"""Attention with several heads, each of which has its own projections."""

import math
from collections.abc import Callable, Sequence
from typing import Unpack

import jax
import jax.numpy as jnp

from kerax import config, initializers, regularizers
from kerax.activations import ActivationLike
from kerax.configs.arguments import config_rules
from kerax.constraints import ConstraintLike
from kerax.core import seeds, tensors
from kerax.core.tensors import as_tensor
from kerax.initializers import InitializerLike
from kerax.kernels import attention
from kerax.layers.attention import weighting
from kerax.layers.einsum_dense import EinsumDense
from kerax.layers.layer import Layer
from kerax.layers.options import BaseOptions
from kerax.layers.recurrent.cells import passed_on
from kerax.layers.regularization import Dropout
from kerax.layers.weights import describe_weight
from kerax.regularizers import RegularizerLike
from kerax.support import errors
from kerax.support.types import Axes, Shape, Tensor
from kerax.symbolic.shapes import can_bound_sizes


@config_rules(
    omit=("flash_attention",),
    output_shape=lambda layer: layer._output_shape,
    activity_regularizer=lambda layer: layer._projection_regularizer,
)
class _Heads(Layer):
    """Projects into heads, attends within each, and projects the results back."""

    supports_masking = True
    # The attribute of each projection is its key in a Keras file, where some start with "_".
    _attribute_format = "{}_dense"
    _output_shape: Shape | None = None
    attention_axes: tuple[int, ...] | None = None

    def __init__(
        self,
        dropout: float,
        use_bias: bool,
        sliding_window: int | None,
        flash_attention: bool | None,
        kernel_initializer: InitializerLike,
        bias_initializer: InitializerLike,
        kernel_regularizer: RegularizerLike,
        bias_regularizer: RegularizerLike,
        activity_regularizer: RegularizerLike,
        kernel_constraint: ConstraintLike,
        bias_constraint: ConstraintLike,
        use_gate: bool,
        seed: int | None,
        **kwargs: Unpack[BaseOptions],
    ) -> None:
        super().__init__(**kwargs)
        is_off = flash_attention is None and not config.is_flash_attention_enabled()
        self.flash_attention = False if is_off else flash_attention
        if sliding_window is not None:
            sliding_window = errors.whole_number("sliding_window", sliding_window)
        self.dropout = errors.in_range("dropout", dropout, 0, 1)
        self.use_bias, self.use_gate = use_bias, use_gate
        self.sliding_window, self.seed = sliding_window, seed
        describe_weight(self, "kernel", kernel_initializer, kernel_regularizer, kernel_constraint)
        describe_weight(self, "bias", bias_initializer, bias_regularizer, bias_constraint)
        self._projection_regularizer = regularizers.get(activity_regularizer)
        self._dropout_layer = Dropout(dropout, seed=seed, dtype=self.dtype_policy)

    def _head_sizes(self) -> tuple[int, int, int, int]:
        """The number of query heads and of key heads, and the width of a key and of a value."""
        raise NotImplementedError

    def _projection(self, role: str) -> EinsumDense:
        return getattr(self, self._attribute_format.format(role))

    def build(
        self, query_shape: Shape, value_shape: Shape | None = None, key_shape: Shape | None = None
    ) -> None:
        if value_shape is None:
            raise ValueError(f"'{self.name}' needs a value. For self-attention call layer(x, x).")
        heads, key_heads, key_dim, value_dim = self._head_sizes()
        self._add_projection("query", query_shape, (heads, key_dim))
        self._add_projection("key", key_shape or value_shape, (key_heads, key_dim))
        if self.use_gate:
            self._add_projection("gate", query_shape, (heads, value_dim), "sigmoid")
        self._add_projection("value", value_shape, (key_heads, value_dim))
        attended = (*query_shape[:-1], heads, value_dim)
        self._add_projection("output", attended, self._output_shape or query_shape[-1:])

    def _add_projection(
        self, role: str, source: Shape, sizes: Shape, activation: ActivationLike = None
    ) -> None:
        inner, outer = "ab" if role == "output" else "a", "cdefghijk"[: len(sizes)]
        options = {
            f"{weight}_{kind}": getattr(self, f"{weight}_{kind}")
            for weight in ("kernel", "bias")
            for kind in ("initializer", "regularizer", "constraint")
        }
        for name, option in options.items():
            # A copy draws its own seed, so that queries and keys do not start out equal.
            if isinstance(option, initializers.Initializer):
                options[name] = type(option).from_config(option.get_config())
        layer = EinsumDense(
            f"...{inner},{inner}{outer}->...{outer}",
            sizes,
            activation,
            outer if self.use_bias else None,
            activity_regularizer=self._projection_regularizer,
            name="attention_output" if role == "output" else role,
            dtype=self.dtype_policy,
            trainable=self.trainable,
            **options,
        )
        layer.build(tuple(source))
        setattr(self, self._attribute_format.format(role), layer)

    def _attended_axes(self, rank: int) -> list[int]:
        axes = [axis + rank * (axis < 0) for axis in self.attention_axes or range(1, rank - 1)]
        if not axes or not all(0 < axis < rank - 1 for axis in axes):
            raise ValueError(
                f"attention_axes={self.attention_axes} does not fit inputs with {rank} axes. Pass "
                "inputs of shape (batch, ..., features), and attend over the axes in between."
            )
        return axes

    def call(
        self,
        query: Tensor,
        value: Tensor,
        key: Tensor | None = None,
        query_mask: Tensor | None = None,
        value_mask: Tensor | None = None,
        key_mask: Tensor | None = None,
        attention_mask: Tensor | None = None,
        return_attention_scores: bool = False,
        training: bool | None = None,
        use_causal_mask: bool = False,
    ) -> Tensor | tuple[Tensor, Tensor]:
        heads, key_heads, key_dim, _ = self._head_sizes()
        axes = self._attended_axes(query.ndim)
        last = range(-1 - len(axes), -1)
        query_sizes, key_sizes = ([x.shape[axis] for axis in axes] for x in (query, value))

        def by_head(x: Tensor) -> Tensor:
            """`(batch, ..., heads, width)` as `(batch, other axes, heads, positions, width)`."""
            x = jnp.moveaxis(x, axes, last)
            return x.reshape(*x.shape[: last[0]], math.prod(x.shape[last[0] : -1]), x.shape[-1])

        def positions(mask: Tensor, of: Tensor) -> Tensor:
            mask = jnp.expand_dims(as_tensor(mask), range(jnp.ndim(mask), of.ndim + 1))
            return by_head(jnp.broadcast_to(mask, (*of.shape[:-1], 1, 1)))

        queries = by_head(self._projection("query")(query) * key_dim**-0.5)
        keys = by_head(self._projection("key")(value if key is None else key))
        values = by_head(self._projection("value")(value))
        if key_heads != heads:
            keys, values = (jnp.repeat(x, heads // key_heads, -3) for x in (keys, values))
        scores = (*jnp.broadcast_shapes(queries.shape[:-1], (*keys.shape[:-2], 1)), keys.shape[-2])
        masks = [positions(mask, value).mT for mask in (value_mask, key_mask) if mask is not None]
        if query_mask is not None:
            masks.append(positions(query_mask, query))
        if attention_mask is not None:
            masks.append(_pair_mask(attention_mask, scores, query_sizes, key_sizes))
        # In its fused case alone, Keras gives a query with no allowed key the mean of the values.
        is_fused = not (return_attention_scores or self.dropout) and query.ndim == 3

        def weigh(
            rows: Tensor | None, queries: Tensor, keys: Tensor, masks: Sequence[Tensor]
        ) -> Tensor:
            scores = queries @ keys.mT
            band = weighting.band(scores, use_causal_mask, self.sliding_window, rows)
            return weighting.softmax(scores, weighting.all_of([*masks, band]), evens_out=is_fused)

        if self._keeps_scores(scores, return_attention_scores):
            weights = weigh(None, queries, keys, masks)
            attended = self._dropout_layer(weights, training=training) @ values
        else:
            queries = jnp.broadcast_to(queries, (*scores[:-1], queries.shape[-1]))
            attended = self._flash(weigh, queries, keys, values, masks, training, use_causal_mask)
        attended = attended.reshape(*attended.shape[:-2], *query_sizes, attended.shape[-1])
        attended = jnp.moveaxis(attended, last, axes)
        if self.use_gate:
            attended *= self._projection("gate")(query)
        outputs = self._projection("output")(attended)
        if return_attention_scores:
            return outputs, weights.reshape(*weights.shape[:-2], *query_sizes, *key_sizes)
        return outputs

    def _keeps_scores(self, shape: Sequence[int], returns_them: bool) -> bool:
        if self.flash_attention and returns_them:
            raise ValueError(
                f"'{self.name}' has flash_attention=True, so it keeps no scores to return. Leave "
                "out that or return_attention_scores."
            )
        # Other runtimes fuse the plain form themselves.
        is_exported = can_bound_sizes.get() or any(map(jax.export.is_symbolic_dim, shape))
        if returns_them or is_exported:
            return True
        asked = self.flash_attention
        return not (attention.is_long(shape) if asked is None else asked and all(shape))

    def _flash(
        self,
        weigh: Callable[[Tensor, Tensor, Tensor, Sequence[Tensor]], Tensor],
        queries: Tensor,
        keys: Tensor,
        values: Tensor,
        masks: list[Tensor],
        training: bool | None,
        is_causal: bool,
    ) -> Tensor:
        rate = self._dropout_layer.rate if training else 0
        is_bare = not (masks or rate or self.sliding_window)
        if is_bare and (fused := attention.by_cudnn(queries, keys, values, is_causal)) is not None:
            return fused
        key = seeds.key_from(self._dropout_layer.seed_generator) if rate else None
        *leading, length, _ = queries.shape

        def attend(
            rows: Tensor, queries: Tensor, keys: Tensor, values: Tensor, masks: Sequence[Tensor]
        ) -> Tensor:
            weights = weigh(rows, queries, keys, masks)
            if key is None:
                return weights @ values
            heads = jnp.arange(math.prod(leading), dtype="uint32").reshape(*leading, 1, 1)
            columns = jnp.arange(keys.shape[-2], dtype="uint32")
            places = (heads * length + rows.astype("uint32")[:, None]) * len(columns) + columns
            kept = seeds.mask_at(key, 1 - rate, places)
            return jnp.where(kept, weights * (1 / (1 - rate) if rate < 1 else 0.0), 0) @ values

        return attention.in_blocks(attend, queries, keys, values, masks)


def _pair_mask(mask: Tensor, scores: Shape, query_sizes: list[int], key_sizes: list[int]) -> Tensor:
    """An `attention_mask` with the axes of the scores, where positions lie on two flat axes."""
    given, pairs = as_tensor(mask), (*query_sizes, *key_sizes)
    cut = max(given.ndim - len(pairs), 0)
    mask = jnp.expand_dims(given, range(cut, cut + len(scores) - 2 + len(pairs) - given.ndim))
    wanted = (*scores[:-2], *pairs)
    if mask.ndim != len(wanted) or any(
        n not in (1, m) for n, m in zip(mask.shape, wanted, strict=True)
    ):
        raise ValueError(
            f"attention_mask has shape {tensors.shape_of(given)}, which does not fit scores of "
            f"shape {wanted}. Pass (batch, queries, keys); for a padding mask, mask[:, None, :]."
        )
    leading = mask.shape[: -len(pairs)]
    return jnp.broadcast_to(mask, (*leading, *pairs)).reshape(*leading, *scores[-2:])


class MultiHeadAttention(_Heads):
    """The attention of a Transformer. Call it as `layer(query, value)` or with a `key` too."""

    def __init__(
        self,
        num_heads: int,
        key_dim: int,
        value_dim: int | None = None,
        dropout: float = 0.0,
        use_bias: bool = True,
        output_shape: int | Sequence[int] | None = None,
        attention_axes: Axes | None = None,
        sliding_window: int | None = None,
        flash_attention: bool | None = None,
        kernel_initializer: InitializerLike = "glorot_uniform",
        bias_initializer: InitializerLike = "zeros",
        kernel_regularizer: RegularizerLike = None,
        bias_regularizer: RegularizerLike = None,
        activity_regularizer: RegularizerLike = None,
        kernel_constraint: ConstraintLike = None,
        bias_constraint: ConstraintLike = None,
        use_gate: bool = False,
        seed: int | None = None,
        **kwargs: Unpack[BaseOptions],
    ) -> None:
        own = "num_heads", "key_dim", "value_dim", "output_shape", "attention_axes"
        super().__init__(**passed_on(locals(), "own", *own))
        self.num_heads = errors.whole_number("num_heads", num_heads)
        self.key_dim = errors.whole_number("key_dim", key_dim)
        self.value_dim = errors.whole_number("value_dim", value_dim or key_dim)
        self.attention_axes = tuple(tensors.leaves(attention_axes)) or None
        sizes = [errors.whole_number("output_shape", n) for n in tensors.leaves(output_shape)]
        self._output_shape = tuple(sizes) or None

    def _head_sizes(self) -> tuple[int, int, int, int]:
        return self.num_heads, self.num_heads, self.key_dim, self.value_dim


class GroupQueryAttention(_Heads):
    """Multi-head attention in which several query heads share one head of keys and values."""

    _attribute_format = "_{}_dense"

    def __init__(
        self,
        head_dim: int,
        num_query_heads: int,
        num_key_value_heads: int,
        dropout: float = 0.0,
        use_bias: bool = True,
        sliding_window: int | None = None,
        flash_attention: bool | None = None,
        kernel_initializer: InitializerLike = "glorot_uniform",
        bias_initializer: InitializerLike = "zeros",
        kernel_regularizer: RegularizerLike = None,
        bias_regularizer: RegularizerLike = None,
        activity_regularizer: RegularizerLike = None,
        kernel_constraint: ConstraintLike = None,
        bias_constraint: ConstraintLike = None,
        use_gate: bool = False,
        seed: int | None = None,
        **kwargs: Unpack[BaseOptions],
    ) -> None:
        super().__init__(
            **passed_on(locals(), "head_dim", "num_query_heads", "num_key_value_heads")
        )
        self.head_dim = errors.whole_number("head_dim", head_dim)
        self.num_query_heads = errors.whole_number("num_query_heads", num_query_heads)
        self.num_key_value_heads = errors.whole_number("num_key_value_heads", num_key_value_heads)
        if self.num_query_heads % self.num_key_value_heads:
            raise ValueError(
                f"num_query_heads={num_query_heads} must be a multiple of num_key_value_heads="
                f"{num_key_value_heads}."
            )

    def _head_sizes(self) -> tuple[int, int, int, int]:
        return self.num_query_heads, self.num_key_value_heads, self.head_dim, self.head_dim
