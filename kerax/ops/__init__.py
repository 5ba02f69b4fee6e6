"""`jax.numpy` and `jax.nn` under Keras's names, for arrays, variables and symbolic tensors."""

from kerax.ops import _control_flow, _math, _tensors, image, linalg, nn, numpy
from kerax.ops._activations import *
from kerax.ops._arrays import *
from kerax.ops._control_flow import *
from kerax.ops._derivatives import grad
from kerax.ops._elementwise import *
from kerax.ops._math import *
from kerax.ops._networks import *
from kerax.ops._rearrange import rearrange
from kerax.ops._reductions import *
from kerax.ops._tensors import *
from kerax.ops.linalg import *
from kerax.ops.nn import *

# Editors follow `+=` from one module's list to another's, so each name is listed only once.
__all__ = ["grad", "image", "linalg", "nn", "numpy", "rearrange"]
__all__ += _control_flow.__all__
__all__ += _math.__all__
__all__ += _tensors.__all__
__all__ += linalg.__all__
__all__ += nn.__all__
__all__ += numpy.__all__
