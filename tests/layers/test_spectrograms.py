import jax
import numpy as np
import pytest

import kerax
from kerax import layers
from tests.layers.parity import assert_close, assert_same_as_keras, normal

MEL = {"fft_length": 32, "sequence_stride": 8, "num_mel_bins": 5, "sampling_rate": 8000}


@pytest.mark.parametrize(
    "options",
    [
        {"top_db": 15, "ref_power": 2},
        pytest.param(
            {"power_to_db": False, "mag_exp": 1, "sequence_length": 20, "max_freq": 3000},
            marks=pytest.mark.slow,
        ),
    ],
)
def test_mel_is_that_of_keras(keras, options):
    assert_same_as_keras(
        keras, lambda m: m.MelSpectrogram(**MEL, **options), normal(1, 64), tolerance=1e-4
    )


def test_a_clip_does_not_depend_on_its_batch_and_silence_has_a_gradient():
    layer = layers.MelSpectrogram(**MEL, top_db=20, mag_exp=1)
    clips = normal(1, 64) * np.array([[1], [1000], [0]], "float32")
    together, alone, slopes = jax.jit(
        lambda x: (layer(x), layer(x[0]), jax.grad(lambda x: layer(x).sum())(x))
    )(clips)
    assert_close(together[0], alone)
    assert np.isfinite(slopes).all()
    assert layers.MelSpectrogram()(kerax.Input((None,))).shape == (None, 128, None)


def test_quiet_bands_stay_quiet_in_half_precision():
    tone = np.sin(0.3 * np.arange(1024, dtype="float32"))
    pair = [layers.MelSpectrogram(256, 256, dtype=x) for x in ("float32", "mixed_bfloat16")]
    full, half = jax.jit(lambda x: [layer(x) for layer in pair])(tone)
    assert half.dtype == "bfloat16"
    np.testing.assert_allclose(np.float32(half), full, rtol=2**-8)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("mode", "options"),
    [
        ("log", {}),
        ("psd", {"expand_dims": True, "padding": "same", "scaling": "spectrum"}),
        ("stft", {"data_format": "channels_first", "fft_length": 16, "frame_step": 2}),
        ("magnitude", {"data_format": "channels_first", "expand_dims": True, "periodic": True}),
        ("angle", {"window": None}),
        ("imag", {"window": np.arange(6.0)}),
    ],
)
def test_stft_is_that_of_keras(keras, mode, options):
    def make(module):
        return module.STFTSpectrogram(mode, 6, **options)

    ours, theirs = make(layers), make(keras.layers)
    ours.build((None, 10, 9)), theirs.build((None, 10, 9))
    assert_close(ours.get_weights(), theirs.get_weights())
    assert_same_as_keras(keras, make, normal(2, 10, 9), tolerance=1e-4)


def test_an_odd_fft_length_gives_its_own_frequencies():
    x = normal(1, 7, 1)
    got = layers.STFTSpectrogram("psd", 7, fft_length=7, window=None)(x)
    assert_close(got[0, 0], np.abs(np.fft.rfft(x.ravel())) ** 2 * [1, 2, 2, 2], 1e-4)
