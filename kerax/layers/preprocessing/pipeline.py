"""`Pipeline`: layers in a row that are no model."""

from collections.abc import Iterable

from kerax.layers import calling
from kerax.layers.layer import Layer
from kerax.layers.record import Traits
from kerax.support.types import Nest, Tensor
from kerax.symbolic import tf_graph


@Traits(converts_inputs=False)
class Pipeline(Layer):
    """Applies `layers` in turn, as one layer under a `name`.

    Random layers are on unless `training=False` is passed, as `evaluate` and `predict` do.

    >>> halve = kerax.layers.Rescaling(0.5)
    >>> kerax.layers.Pipeline([halve, halve])(np.array([8.0])).tolist()
    [2.0]
    """

    def __init__(self, layers: Iterable[Layer], name: str | None = None) -> None:
        super().__init__(name=name)
        self.layers = list(layers) if isinstance(layers, Iterable) else [layers]
        if not self.layers or not all(isinstance(layer, Layer) for layer in self.layers):
            raise TypeError(
                f"layers must be a list of one or more layers, got {self.layers}. Wrap a function "
                "in Lambda."
            )

    def __call__(self, *args: object, **kwargs: object) -> object:
        # In `tf.data`, each layer finds its own fastest way.
        is_in_graph = tf_graph.is_in_graph((args, kwargs))
        return (self.call if is_in_graph else super().__call__)(*args, **kwargs)  # type: ignore[arg-type]

    def call(
        self, inputs: object, training: bool | None = True, mask: Nest[Tensor | None] = None
    ) -> object:
        if mask is not None:
            inputs = calling.attach_masks(inputs, mask, inputs)  # type: ignore[arg-type]
        for layer in self.layers:
            takes_mode = "training" in calling.signature_of(layer.call).parameters
            inputs = layer(inputs, training=training) if takes_mode else layer(inputs)
        return inputs
