"""The operations that NumPy also has."""

from kerax.ops import _arrays, _elementwise, _reductions
from kerax.ops._arrays import *
from kerax.ops._elementwise import *
from kerax.ops._reductions import *

__all__: list[str] = []
__all__ += _arrays.__all__
__all__ += _elementwise.__all__
__all__ += _reductions.__all__
