"""The types of the keyword arguments that recurrent layers take without naming them."""

from typing import TypedDict

from kerax.layers.options import BaseOptions, LayerOptions


class CellOptions(LayerOptions, total=False):
    implementation: int


class _Masking(TypedDict, total=False):
    aligns_mask: bool
    masks_given_state: bool


class OverTimeOptions(LayerOptions, _Masking):
    pass


class _OldLayout(TypedDict, total=False):
    time_major: bool
    input_dim: int
    input_length: int | None


class RNNOptions(OverTimeOptions, _OldLayout):
    pass


class OwnCellOptions(BaseOptions, _Masking, _OldLayout, total=False):
    implementation: int
    zero_output_for_mask: bool
