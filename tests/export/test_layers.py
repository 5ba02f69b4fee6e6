"""Every built-in layer, through ONNX Runtime."""

import re
from pathlib import Path

import jax
import numpy as np
import pytest
from flax import linen

import kerax
from kerax import layers
from tests.export.runtime import assert_same_in_onnx, disturbed
from tests.layers.parity import normal

SHAPES = {"1D": (9, 4), "2D": (7, 6, 4), "3D": (4, 5, 4, 2)}
IMAGE, STEPS, IDS = (7, 6, 3), (5, 4), "ids"
FIRST, SAME = {"data_format": "channels_first"}, {"padding": "same"}


def row(*args, on=None, call=None, **options):
    """The constructor's arguments, the shape of a sample or a list of them, and the call."""
    return args, options, on, call or (lambda layer, x: layer(x))


def masked(layer, ids):
    return layer(layers.Embedding(6, 4, mask_zero=True)(ids))


def on_itself(layer, ids, as_list=False):
    x = layers.Embedding(6, 4, mask_zero=True)(ids)
    return layer([x, x], use_causal_mask=True) if as_list else layer(x, x, use_causal_mask=True)


def in_rnn(cell, ids):
    return masked(layers.RNN(cell, return_sequences=True), ids)


def each(names, *rows):
    return dict.fromkeys(names.split(), rows)


def ranks(names, *rows):
    return {name.replace("#", rank): rows for name in names.split() for rank in SHAPES}


def scaled(params, inputs):
    return params * inputs


class Doubled(layers.Wrapper):
    def call(self, x):
        return 2 * self.layer(x)


ROWS = {
    **each("Activation", row("gelu")),
    **each("ELU LeakyReLU PReLU ThresholdedReLU Identity ActivityRegularization Flatten", row()),
    **each("ReLU", row(), row(0.8, 0.1, 0.2)),
    **each("Softmax", row(), row(axis=(1, 2)), row(axis=1, on=IDS, call=masked)),
    **each("Dense", row(3, "softmax")),
    **each("EinsumDense", row("abc,cde->abde", (None, 2, 3), bias_axes="de")),
    **each("Embedding", row(6, 3, on=IDS)),
    **each("ReversibleEmbedding", row(6, 3, on=IDS, call=lambda layer, x: layer(layer(x), True))),
    **each("FlaxLayer", row(linen.Dense(3))),
    **each("JaxLayer", row(scaled, params=np.arange(4.0))),
    **each("MelSpectrogram", row(16, 4, num_mel_bins=3, on=(40,))),
    **each("STFTSpectrogram", row("magnitude", 4)),
    **each("Lambda", row(lambda x: x[:, 1:] ** 2)),
    **each("Masking", row(call=lambda layer, x: layers.GRU(2)(layer(layers.ReLU(threshold=1)(x))))),
    **each("Module", row(linen.Dense(3))),
    **each("Wrapper", row(lambda: layers.Dense(2), call=lambda w, x: Doubled(w.layer)(x))),
    **each("Dropout AlphaDropout GaussianDropout GaussianNoise", row(0.5)),
    **ranks("SpatialDropout#", row(0.5)),
    **ranks("Conv#", row(4, 3, 2, **SAME), row(2, 2, groups=2, dilation_rate=2)),
    "Conv1D": [row(3, 3, padding="causal", dilation_rate=2), row(6, 2, 3, groups=3, **FIRST)],
    **ranks("Conv#Transpose", row(3, 3, 2, **SAME), row(2, 2, 3, **FIRST)),
    **each("DepthwiseConv1D DepthwiseConv2D", row(3, 2, depth_multiplier=2, **SAME)),
    **each("SeparableConv1D SeparableConv2D", row(3, 2, activation="relu6")),
    **ranks("MaxPooling# AveragePooling#", row(3, 2, **SAME), row(2, **FIRST)),
    **ranks("AdaptiveMaxPooling# AdaptiveAveragePooling#", row(2)),
    **ranks("GlobalMaxPooling# GlobalAveragePooling#", row()),
    "GlobalAveragePooling1D": [row(keepdims=True), row(on=IDS, call=masked)],
    **ranks("ZeroPadding# Cropping# UpSampling#", row()),
    "Cropping2D": [row(((1, 0), (2, 1)))],
    "UpSampling2D": [row(), row((2, 3), interpolation="bilinear")],
    **each("Permute", row((2, 1))),
    **each("RepeatVector", row(3, on=(4,))),
    **each("Reshape", row((2, -1))),
    **each("Add Average Concatenate Maximum Minimum Multiply Subtract", row(on=[STEPS, STEPS])),
    **each("Dot", row((2, 1), normalize=True, on=[STEPS, (4, 3)])),
    **each("BatchNormalization", row(), row(axis=1, scale=False)),
    **each("LayerNormalization", row(), row(axis=(1, 3), center=False, on=IMAGE)),
    **each("GroupNormalization", row(2)),
    **each("RMSNormalization UnitNormalization", row()),
    **each("SpectralNormalization", row(lambda: layers.Dense(3))),
    **each("MultiHeadAttention", row(2, 3, on=IDS, call=on_itself)),
    **each("GroupQueryAttention", row(3, 4, 2, on=IDS, call=on_itself)),
    **each("Attention AdditiveAttention", row(on=IDS, call=lambda *a: on_itself(*a, as_list=True))),
    **each("SimpleRNN GRU LSTM", row(3, go_backwards=True, return_state=True, on=IDS, call=masked)),
    **each("SimpleRNNCell GRUCell LSTMCell", row(3, on=IDS, call=in_rnn)),
    "StackedRNNCells": [row(lambda: [layers.GRUCell(3), layers.LSTMCell(2)], on=IDS, call=in_rnn)],
    **each("RNN", row(lambda: layers.SimpleRNNCell(3), unroll=True)),
    **each("Bidirectional", row(lambda: layers.GRU(2, return_sequences=True), on=IDS, call=masked)),
    **each("TimeDistributed", row(lambda: layers.Conv1D(2, 2), on=IMAGE)),
    **{f"ConvLSTM{rank}": [row(2, 2, on=(3, *shape), **SAME)] for rank, shape in SHAPES.items()},
    **each("Pipeline", row(lambda: [layers.Rescaling(2), layers.Dense(2)])),
    **each("Rescaling", row([0.5, 1, 2], -1, on=IMAGE)),
    "Resizing": [row(4, 9, on=IMAGE), row(3, 4, "nearest", True, on=IMAGE)],
    **each("CenterCrop RandomCrop", row(4, 3, on=IMAGE)),
    **each("RandomFlip", row(on=IMAGE)),
    **each("RandomBrightness RandomContrast RandomGrayscale RandomHeight", row(0.2, on=IMAGE)),
    **each("RandomHue RandomInvert RandomRotation RandomSaturation", row(0.2, on=IMAGE)),
    **each("RandomShear RandomWidth RandomZoom", row(0.2, on=IMAGE)),
    **each("RandomTranslation", row(0.2, 0.1, on=IMAGE)),
    **each("AugMix AutoContrast CutMix Equalization MixUp Mosaic RandAugment", row(on=IMAGE)),
    **each("RandomColorJitter RandomElasticTransform RandomErasing Solarization", row(on=IMAGE)),
    **each("RandomGaussianBlur RandomPerspective", row(on=IMAGE)),
    **each("MaxNumBoundingBoxes RandomColorDegeneration", row(1, on=IMAGE)),
    **each("RandomPosterization RandomSharpness", row(1, on=IMAGE)),
    "ContrastLimitedAdaptiveHistogramEqualization": [row((-3, 3), 20, (2, 4), on=IMAGE)],
    **each("Normalization", row(mean=[1, 2, 3, 4], variance=[4, 3, 2, 1])),
    **each("Discretization", row([-1, 0, 0.5]), row([-1, 0.3], output_mode="count")),
    **each("CategoryEncoding", *(row(5, x, on=IDS) for x in ("one_hot", "multi_hot", "count"))),
}  # fmt: skip
REFUSED = {
    "Hashing": row(3, on=IDS),
    "HashedCrossing": row(3, on=IDS, call=lambda layer, x: layer([x[:, 0], x[:, 1]])),
    "IntegerLookup": row(vocabulary=[2, 4], on=IDS),
}
TAKE_TEXT = {"StringLookup", "TextVectorization"}


def model_and_batch(name, args, options, on, call):
    makes = (
        () if name == "Lambda" else [x for x in args if getattr(x, "__name__", "") == "<lambda>"]
    )
    layer = getattr(layers, name)(*(x() if x in makes else x for x in args), **options)
    if on == IDS:
        batch = np.array([[1, 5, 2, 2, 3], [4, 1, 0, 0, 0], [0, 0, 3, 5, 0]], "int32")
    else:
        on = on or next((shape for rank, shape in SHAPES.items() if rank in name), STEPS)
        batch = (
            [normal(3, *x, seed=i) for i, x in enumerate(on)]
            if type(on) is list
            else normal(3, *on)
        )
    inputs = jax.tree.map(lambda x: kerax.Input(x.shape[1:], dtype=x.dtype), batch)
    return disturbed(kerax.Model(inputs, call(layer, inputs))), batch


def test_every_layer_has_a_row():
    classes = {
        x for x in vars(layers).values() if isinstance(x, type) and issubclass(x, layers.Layer)
    }
    covered = {getattr(layers, name) for name in [*ROWS, *REFUSED, *TAKE_TEXT]}
    assert classes - covered == {layers.Layer, layers.InputLayer}


@pytest.mark.slow
@pytest.mark.parametrize(("name", "at"), [(x, at) for x in ROWS for at in range(len(ROWS[x]))])
def test_same_in_onnx_runtime(name, at, tmp_path):
    model, batch = model_and_batch(name, *ROWS[name][at])
    assert_same_in_onnx(model, tmp_path, batch)


@pytest.mark.parametrize("name", REFUSED)
def test_layers_that_compute_in_python_are_refused_by_name(name, tmp_path):
    model, _ = model_and_batch(name, *REFUSED[name])
    with pytest.raises(ValueError, match=f"pure_callback.*{name}"):
        model.export(tmp_path / "model.onnx")
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("name", sorted(TAKE_TEXT))
def test_layers_that_take_text_are_refused(name, tmp_path):
    layer = getattr(layers, name)(vocabulary=["a", "b"])
    with pytest.raises(ValueError, match="no strings"):
        kerax.Sequential([kerax.Input((1,), dtype="string"), layer]).export(tmp_path / "m.onnx")


def test_the_manual_lists_the_layers_that_are_refused():
    page = (Path(__file__).parents[2] / "docs" / "onnx.md").read_text()
    section = page.partition("## What is refused")[2].partition("\n## ")[0]
    first_cells = " ".join(re.findall(r"^\|(.*?)\|", section, re.MULTILINE))
    assert set(re.findall(r"`(\w+)`", first_cells)) & set(vars(layers)) == {*REFUSED, *TAKE_TEXT}
