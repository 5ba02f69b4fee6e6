"""Older and shorter spellings of layer names."""

from kerax.configs import registry
from kerax.layers import convolution, depthwise, pooling
from kerax.layers.attention import multi_head

GroupedQueryAttention = multi_head.GroupQueryAttention
Convolution1D = convolution.Conv1D
Convolution2D = convolution.Conv2D
Convolution3D = convolution.Conv3D
Convolution1DTranspose = convolution.Conv1DTranspose
Convolution2DTranspose = convolution.Conv2DTranspose
Convolution3DTranspose = convolution.Conv3DTranspose
SeparableConvolution1D = depthwise.SeparableConv1D
SeparableConvolution2D = depthwise.SeparableConv2D
MaxPool1D = pooling.MaxPooling1D
MaxPool2D = pooling.MaxPooling2D
MaxPool3D = pooling.MaxPooling3D
AvgPool1D = pooling.AveragePooling1D
AvgPool2D = pooling.AveragePooling2D
AvgPool3D = pooling.AveragePooling3D
GlobalMaxPool1D = pooling.GlobalMaxPooling1D
GlobalMaxPool2D = pooling.GlobalMaxPooling2D
GlobalMaxPool3D = pooling.GlobalMaxPooling3D
GlobalAvgPool1D = pooling.GlobalAveragePooling1D
GlobalAvgPool2D = pooling.GlobalAveragePooling2D
GlobalAvgPool3D = pooling.GlobalAveragePooling3D

registry.add_built_ins("layers", {k: v for k, v in globals().items() if isinstance(v, type)})
