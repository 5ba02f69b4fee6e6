"""Sound as the strength of its frequencies over time."""

import functools
from typing import Unpack

import jax.numpy as jnp
import numpy as np

from kerax import initializers, ops
from kerax.core.tensors import widened
from kerax.core.variable import Variable
from kerax.layers.input_spec import InputSpec
from kerax.layers.layer import Layer
from kerax.layers.options import LayerOptions
from kerax.ops import windows
from kerax.support import dtypes, errors
from kerax.support.types import Shape, Tensor

_MODES = ("log", "magnitude", "psd", "real", "imag", "angle", "stft")


class MelSpectrogram(Layer):
    """Turns `(batch, samples)` or `(samples,)` of sound into `(..., num_mel_bins, frames)`.

    Args:
        fft_length: The size of each frame's Fourier transform.
        sequence_stride: The samples from one frame to the next.
        sequence_length: The samples in the `window`, by default `fft_length`.
        window: "hann", "hamming", its values or None.
        sampling_rate: Samples in a second.
        num_mel_bins: The number of bands, from `min_freq` to `max_freq` hertz.
        power_to_db: Whether to give decibels over `ref_power`, of at least `min_power`.
        top_db: How far they may lie below the loudest of the same clip, or None for no limit.
        mag_exp: The power that magnitudes are raised to.
    """

    def __init__(
        self,
        fft_length: int = 2048,
        sequence_stride: int = 512,
        sequence_length: int | None = None,
        window: str | np.ndarray | None = "hann",
        sampling_rate: int = 16000,
        num_mel_bins: int = 128,
        min_freq: float = 20.0,
        max_freq: float | None = None,
        power_to_db: bool = True,
        top_db: float | None = 80.0,
        mag_exp: float = 2.0,
        min_power: float = 1e-10,
        ref_power: float = 1.0,
        **kwargs: Unpack[LayerOptions],
    ) -> None:
        super().__init__(**kwargs)
        self.sequence_length = errors.whole_number("sequence_length", sequence_length or fft_length)
        self.fft_length = errors.whole_number("fft_length", fft_length, self.sequence_length)
        self.sequence_stride = errors.whole_number("sequence_stride", sequence_stride)
        self.num_mel_bins = errors.whole_number("num_mel_bins", num_mel_bins)
        self.window, self.sampling_rate = window, errors.in_range("sampling_rate", sampling_rate, 1)
        self.min_freq, self.max_freq = min_freq, max_freq or int(sampling_rate / 2)
        if not 0 <= self.min_freq < self.max_freq:
            raise ValueError(f"min_freq must be from 0 to below {self.max_freq}, got {min_freq}.")
        self.power_to_db, self.top_db, self.mag_exp = power_to_db, top_db, mag_exp
        self.min_power, self.ref_power = min_power, ref_power

    def _bands(self) -> np.ndarray:
        """A triangle of weights over the frequencies for each band, evenly spaced in mels."""
        hertz = np.fft.rfftfreq(self.fft_length, 1 / self.sampling_rate)
        mels, low, high = (np.log1p(x / 700) for x in (hertz, self.min_freq, self.max_freq))
        peaks, step = np.linspace(low, high, self.num_mel_bins + 2, retstep=True)
        return np.maximum(1 - np.abs(mels - peaks[1:-1, None]) / step, 0)

    def call(self, inputs: Tensor) -> Tensor:
        if inputs.ndim > 2 and inputs.shape[-1] == 1:
            raise ValueError(f"inputs has shape {inputs.shape}. Drop the channel: inputs[..., 0].")
        frames = self.sequence_length, self.sequence_stride, self.fft_length, self.window
        real, imaginary = ops.stft(widened(inputs), *frames)
        power = real**2 + imaginary**2
        # The inner `where` keeps the gradient of silence finite.
        power = jnp.where(power == 0, 0, jnp.where(power == 0, 1, power) ** (self.mag_exp / 2))
        bands = self._bands().astype(power.dtype) @ power.mT
        if self.power_to_db:
            reference = max(abs(self.ref_power), self.min_power)
            bands = 10 * (
                jnp.log10(jnp.maximum(bands, self.min_power)) - float(np.log10(reference))
            )
            if self.top_db is not None:
                bands = jnp.maximum(bands, bands.max((-2, -1), keepdims=True) - self.top_db)
        return bands.astype(self.compute_dtype)


class STFTSpectrogram(Layer):
    """The short-time Fourier transform of `(batch, samples, channels)`, as trainable convolutions.

    Args:
        mode: "log" or "magnitude", "psd" for power, "real", "imag", "angle", or "stft" for the
            real parts followed by the imaginary ones.
        frame_length: The samples in a frame.
        frame_step: The samples from one frame to the next, by default half a frame.
        fft_length: By default the least power of two that holds a frame.
        window: Its name in SciPy, which `periodic` applies to, its values or None.
        scaling: "density", "spectrum" or None.
        padding: "valid" or "same".
        expand_dims: Whether channels keep an axis of their own, as in an image.
        data_format: Where the channels are.
    """

    def __init__(
        self,
        mode: str = "log",
        frame_length: int = 256,
        frame_step: int | None = None,
        fft_length: int | None = None,
        window: str | np.ndarray | None = "hann",
        periodic: bool = False,
        scaling: str | None = "density",
        padding: str = "valid",
        expand_dims: bool = False,
        data_format: str | None = None,
        **kwargs: Unpack[LayerOptions],
    ) -> None:
        super().__init__(**kwargs)
        self.mode = errors.one_of("mode", mode, _MODES)
        self.frame_length = length = errors.whole_number("frame_length", frame_length)
        self.frame_step, self.fft_length = frame_step, fft_length
        step = max(length // 2, 1) if frame_step is None else frame_step
        self._step = errors.in_range(
            "frame_step", errors.whole_number("frame_step", step), 1, length
        )
        size = 1 << (length - 1).bit_length() if fft_length is None else fft_length
        self._size = errors.whole_number("fft_length", size, length)
        self.window, self.periodic, self.expand_dims = window, periodic, expand_dims
        self.scaling = errors.one_of("scaling", scaling, ("density", "spectrum", None))
        self.padding = windows.padding_of(padding)
        self.data_format = windows.data_format_of(data_format)
        self.input_spec = InputSpec(ndim=3)

    def build(self, input_shape: Shape) -> None:
        def kernel(side: str) -> Variable:
            # Every other frequency of a transform twice as long, which suits an odd length too.
            waves = initializers.STFT(side, self.window, self.scaling, self.periodic)
            start = waves((self.frame_length, 1, self._size + 1), self.variable_dtype)[..., ::2]
            return self.add_weight(start.shape, lambda shape, dtype: start, name=f"{side}_kernel")

        if self.mode != "imag":
            self.real_kernel = kernel("real")
        if self.mode != "real":
            self.imag_kernel = kernel("imag")

    def call(self, inputs: Tensor) -> Tensor:
        is_first = self.data_format == "channels_first"
        signals = (inputs if is_first else inputs.mT).astype(self.compute_dtype)
        batch, channels, samples = signals.shape
        spectra = self._spectra(signals.reshape(batch * channels, samples, 1))
        _, frames, bins = spectra.shape
        spectra = spectra.reshape(batch, channels, frames, bins).astype(self.compute_dtype)
        if self.expand_dims:
            return spectra if is_first else jnp.moveaxis(spectra, 1, -1)
        merged = spectra.swapaxes(1, 2).reshape(batch, frames, channels * bins)
        return merged.mT if is_first else merged

    def _spectra(self, signals: Tensor) -> Tensor:
        slide = functools.partial(ops.conv, signals, strides=self._step, padding=self.padding)
        if self.mode in ("real", "imag"):
            return slide(getattr(self, f"{self.mode}_kernel").value)
        real, imaginary = (widened(slide(k.value)) for k in (self.real_kernel, self.imag_kernel))
        if self.mode == "angle":
            return jnp.arctan2(imaginary, real + ((real == 0) & (imaginary == 0)))
        if self.mode == "stft":
            return jnp.concatenate([real, imaginary], -1)
        power = real**2 + imaginary**2
        if self.mode == "psd":
            # Each frequency but the outermost also stands for its negative.
            return jnp.where(2 * np.arange(power.shape[-1]) % self._size, 2 * power, power)
        magnitude = jnp.sqrt(jnp.maximum(power, dtypes.epsilon()))
        return jnp.log(magnitude) if self.mode == "log" else magnitude
