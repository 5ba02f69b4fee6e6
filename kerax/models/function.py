"""`Function`: the calls between symbolic tensors, as one callable."""

from kerax.core import tensors
from kerax.layers.layer import Layer
from kerax.models.graph import Graph
from kerax.support.types import Nest, Tensor
from kerax.symbolic import KerasTensor


class Function(Layer):
    """Computes the symbolic `outputs` from values for the symbolic `inputs`, under `name`.

    >>> x = kerax.Input((2,))
    >>> kerax.Function(x, 2 * x + 1)(np.ones((1, 2))).tolist()
    [[3.0, 3.0]]
    """

    def __init__(
        self, inputs: Nest[KerasTensor], outputs: Nest[KerasTensor], name: str | None = None
    ) -> None:
        super().__init__(name=name, autocast=False)
        self._graph = Graph(inputs, outputs)
        self.inputs, self.outputs = tensors.leaves(inputs), tensors.leaves(outputs)
        self.operations = self._graph.operations
        self.built = True

    def call(self, inputs: Nest[Tensor]) -> Nest[Tensor]:
        return self._graph.run(inputs)[0]
