"""The operations that neural networks are made of."""

from kerax.ops import _activations, _networks
from kerax.ops._activations import *
from kerax.ops._networks import *
from kerax.ops.convolution import conv, conv_transpose, depthwise_conv, separable_conv
from kerax.ops.pooling import average_pool, max_pool

__all__ = ["average_pool", "conv", "conv_transpose", "depthwise_conv", "max_pool", "separable_conv"]
__all__ += _activations.__all__
__all__ += _networks.__all__
