"""`Operation`: a computation of one's own that is no layer of a network."""

import abc
from typing import Any

from kerax.layers.layer import Layer


class Operation(Layer, metaclass=abc.ABCMeta):
    """The base of a computation without weights, under `name`: define `call`.

    Its inputs keep their dtypes under any policy. As in Keras, every layer counts as an instance.
    """

    def __init__(self, name: str | None = None, **kwargs: Any) -> None:
        super().__init__(name=name, autocast=False, **kwargs)

    @classmethod
    def __subclasshook__(cls, other: type) -> bool:
        return (cls is Operation and issubclass(other, Layer)) or NotImplemented

    def symbolic_call(self, *args: object, **kwargs: object) -> Any:
        """Records a call whose `args` or `kwargs` hold symbolic tensors, as calling it does."""
        return self(*args, **kwargs)
