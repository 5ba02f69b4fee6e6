"""Python's operators, written once for variables and symbolic tensors."""

import operator
from collections.abc import Callable
from typing import Any


def _forward(function: Callable[..., Any]) -> Callable[..., Any]:
    return lambda self, *others: self._operate(function, self, *others)


def _reflected(function: Callable[..., Any]) -> Callable[..., Any]:
    return lambda self, other: self._operate(function, other, self)


class Operators:
    """Sends every operator to `_operate`, except `==`, which stays identity for `w in weights`."""

    __array_priority__ = 1000

    def _operate(self, function: Callable[..., Any], *operands: Any) -> Any:
        raise NotImplementedError

    __add__, __radd__ = _forward(operator.add), _reflected(operator.add)
    __sub__, __rsub__ = _forward(operator.sub), _reflected(operator.sub)
    __mul__, __rmul__ = _forward(operator.mul), _reflected(operator.mul)
    __truediv__, __rtruediv__ = _forward(operator.truediv), _reflected(operator.truediv)
    __floordiv__, __rfloordiv__ = _forward(operator.floordiv), _reflected(operator.floordiv)
    __mod__, __rmod__ = _forward(operator.mod), _reflected(operator.mod)
    __pow__, __rpow__ = _forward(operator.pow), _reflected(operator.pow)
    __matmul__, __rmatmul__ = _forward(operator.matmul), _reflected(operator.matmul)
    __and__, __rand__ = _forward(operator.and_), _reflected(operator.and_)
    __or__, __ror__ = _forward(operator.or_), _reflected(operator.or_)
    __xor__, __rxor__ = _forward(operator.xor), _reflected(operator.xor)
    __lt__, __le__ = _forward(operator.lt), _forward(operator.le)
    __gt__, __ge__ = _forward(operator.gt), _forward(operator.ge)
    __neg__, __abs__ = _forward(operator.neg), _forward(operator.abs)
    __invert__, __getitem__ = _forward(operator.invert), _forward(operator.getitem)
