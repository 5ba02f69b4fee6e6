"""The operations that neural networks are made of."""

from kerax.ops import _activations, _networks
from kerax.ops._activations import *
from kerax.ops._ctc import ctc_decode
from kerax.ops._networks import *
from kerax.ops._patches import fold, unfold
from kerax.ops.convolution import conv, conv_transpose, depthwise_conv, separable_conv
from kerax.ops.pooling import adaptive_average_pool, adaptive_max_pool, average_pool, max_pool

__all__ = [
    "adaptive_average_pool", "adaptive_max_pool", "average_pool", "conv", "conv_transpose",
    "ctc_decode", "depthwise_conv", "fold", "max_pool", "separable_conv", "unfold",
]  # fmt: skip
__all__ += _activations.__all__
__all__ += _networks.__all__
