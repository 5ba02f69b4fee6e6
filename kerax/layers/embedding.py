"""The table that turns token ids into vectors."""

from typing import Unpack, cast

import jax.numpy as jnp

from kerax.configs.arguments import config_rules
from kerax.constraints import ConstraintLike
from kerax.core import checks, tags, tensors
from kerax.initializers import InitializerLike
from kerax.layers.lora import Target, _LoraLayer, applied
from kerax.layers.options import LoraLayerOptions
from kerax.layers.weights import add_described_weight, describe_weight
from kerax.regularizers import RegularizerLike
from kerax.support import dtypes, errors
from kerax.support.types import DType, Shape, Tensor, TensorLike


@config_rules(omit=("weights",))
class Embedding(_LoraLayer):
    """Looks up a vector for each id in `range(input_dim)`. `mask_zero` makes id 0 padding."""

    def __init__(
        self,
        input_dim: int,
        output_dim: int,
        embeddings_initializer: InitializerLike = "uniform",
        embeddings_regularizer: RegularizerLike = None,
        embeddings_constraint: ConstraintLike = None,
        mask_zero: bool = False,
        weights: TensorLike | None = None,
        **kwargs: Unpack[LoraLayerOptions],
    ) -> None:
        kwargs.setdefault("autocast", False)
        super().__init__(**kwargs)
        self.input_dim = errors.whole_number("input_dim", input_dim)
        self.output_dim = errors.whole_number("output_dim", output_dim)
        self.mask_zero = self.supports_masking = mask_zero
        describe_weight(
            self,
            "embeddings",
            embeddings_initializer,
            embeddings_regularizer,
            embeddings_constraint,
        )
        if weights is not None:
            is_list = isinstance(weights, list | tuple)
            self._kerax.initial_weights = cast(list[TensorLike], weights) if is_list else [weights]
            self.build()

    def build(self, input_shape: Shape | None = None) -> None:
        if not self.built:
            shape = (self.input_dim, self.output_dim)
            self.embeddings = add_described_weight(self, "embeddings", shape)

    def _lora_target(self) -> Target:
        return Target("embeddings")

    def call(self, inputs: Tensor) -> Tensor:
        ids = tensors.unrounded(tensors.as_tensor(inputs))
        if (half := tags.get_tag(ids, "cast_from")) is not None:
            self._require_exact(half)
        if str(ids.dtype) in dtypes.HALVES:
            self._require_exact(ids)
        if ids.itemsize < 4:
            ids = ids.astype("float32" if dtypes.is_float(ids.dtype) else "int32")
        checks.require(
            (ids >= 0) & (ids < self.input_dim),
            ids,
            f"Embedding '{self.name}' got the id {{value}}, which is out of range for input_dim="
            f"{self.input_dim}. Ids must be from 0 to {self.input_dim - 1}: set input_dim to the "
            "largest id plus one.",
        )
        if dtypes.is_float(ids.dtype):
            message = f"Embedding '{self.name}' got the id {{value}}, and drops its fraction."
            checks.advise(ids == jnp.floor(ids), ids, f"{message} Pass whole ids, unscaled.")
        ids = ids.astype("int32")
        vectors = applied(self.embeddings, lambda table: jnp.take(table, ids, axis=0, mode="clip"))
        return vectors.astype(self.compute_dtype)

    def _require_exact(self, ids: Tensor) -> None:
        exact = 2 ** (jnp.finfo(ids.dtype).nmant + 1)
        checks.require(
            (ids < exact) | (self.input_dim <= exact + 1),
            ids,
            f"Embedding '{self.name}' got the id {{value}} as {ids.dtype}, which rounds ids from "
            f"{exact} on. Keep them integers: give their Input dtype='int32'.",
        )

    def compute_mask(self, inputs: Tensor, mask: Tensor | None = None) -> Tensor | None:
        return inputs != 0 if self.mask_zero else None


class ReversibleEmbedding(Embedding):
    """An `Embedding` that, called with `reverse=True`, turns vectors into logits for the ids.

    With `tie_weights` one table serves both ways. The logits are computed in `reverse_dtype`, and
    `logit_soft_cap` bends them to stay within that size.
    """

    def __init__(
        self,
        input_dim: int,
        output_dim: int,
        tie_weights: bool = True,
        embeddings_initializer: InitializerLike = "uniform",
        embeddings_regularizer: RegularizerLike = None,
        embeddings_constraint: ConstraintLike = None,
        mask_zero: bool = False,
        reverse_dtype: DType | None = None,
        logit_soft_cap: float | None = None,
        **kwargs: Unpack[LoraLayerOptions],
    ) -> None:
        # Starting `weights` have the base class build at once.
        self.tie_weights = tie_weights
        table = embeddings_initializer, embeddings_regularizer, embeddings_constraint
        super().__init__(input_dim, output_dim, *table, mask_zero, **kwargs)
        self.reverse_dtype, self.logit_soft_cap = reverse_dtype, logit_soft_cap
        if logit_soft_cap is not None:
            errors.in_range("logit_soft_cap", logit_soft_cap, 1e-7)

    def build(self, input_shape: Shape | None = None) -> None:
        super().build(input_shape)
        if not (self.built or self.tie_weights):
            shape, start = (self.output_dim, self.input_dim), self.embeddings_initializer  # type: ignore[attr-defined]
            self.reverse_embeddings = self.add_weight(shape, start, name="reverse_embeddings")

    def call(self, inputs: Tensor, reverse: bool = False) -> Tensor:
        if not reverse:
            return tags.tag(super().call(inputs), mask=super().compute_mask(inputs))
        kernel = self.embeddings.value.T if self.tie_weights else self.reverse_embeddings.value
        dtype = self.reverse_dtype or jnp.result_type(inputs, self.compute_dtype)
        logits, cap = inputs.astype(dtype) @ kernel.astype(dtype), self.logit_soft_cap
        return logits if cap is None else cap * jnp.tanh(logits / cap)

    def compute_mask(self, inputs: Tensor, mask: Tensor | None = None) -> None:
        """None, since only `call` knows the direction, and marks the padding itself."""
