"""Starting values for weights.

They are drawn on the host and returned as NumPy arrays, because compiling `jax.random` for each
weight's shape takes seconds.
"""

import functools
import inspect
import math
from collections.abc import Callable, Mapping, Sequence
from typing import ClassVar, TypeAlias

import jax
import numpy as np

from kerax.configs import registry, serialization
from kerax.core import seeds
from kerax.support import dtypes, errors
from kerax.support.types import Config, DType, Tensor, TensorLike

__all__ = [
    "Constant", "GlorotNormal", "GlorotUniform", "HeNormal", "HeUniform", "Identity",
    "IdentityInitializer", "Initializer", "LecunNormal", "LecunUniform", "Ones", "Orthogonal",
    "OrthogonalInitializer", "RandomNormal", "RandomUniform", "STFT", "STFTInitializer",
    "TruncatedNormal", "VarianceScaling", "Zeros", "constant", "deserialize", "get",
    "glorot_normal", "glorot_uniform", "he_normal", "he_uniform", "identity", "lecun_normal",
    "lecun_uniform", "ones", "orthogonal", "random_normal", "random_uniform", "serialize", "stft",
    "truncated_normal", "variance_scaling", "zeros",
]  # fmt: skip

InitializerFunction: TypeAlias = Callable[..., Tensor | np.ndarray]
InitializerLike: TypeAlias = "str | Config | InitializerFunction | type[Initializer] | None"

_Shape = tuple[int, ...]
_Seed = int | seeds.SeedGenerator | None
_Axes = Sequence[int] | None

# The standard deviation of a unit normal distribution cut off at -2 and 2.
_TRUNCATED_STDDEV = math.sqrt(1 - 4 * math.exp(-2) / math.sqrt(2 * math.pi) / math.erf(2**0.5))


class Initializer(serialization.Configurable):
    """The base of initializers. A subclass implements `__call__(shape, dtype=None)`."""

    def __call__(self, shape: Sequence[int], dtype: DType | None = None) -> Tensor | np.ndarray:
        """An array of starting values."""
        return np.asarray(self._values(tuple(shape)), dtypes.asked_dtype(dtype))

    def _values(self, shape: _Shape) -> np.ndarray:
        raise NotImplementedError(f"Give {type(self).__name__} a __call__(shape, dtype) method.")


class Zeros(Initializer):
    """All zeros."""

    def _values(self, shape: _Shape) -> np.ndarray:
        return np.zeros(shape, "float32")


class Ones(Initializer):
    """All ones."""

    def _values(self, shape: _Shape) -> np.ndarray:
        return np.ones(shape, "float32")


class Constant(Initializer):
    """A number, an array that broadcasts to the weight's shape, or a flat list of its elements."""

    def __init__(self, value: TensorLike = 0.0) -> None:
        self.value = value

    def _values(self, shape: _Shape) -> np.ndarray:
        value = np.asarray(self.value)
        try:
            return np.full(
                shape, value.reshape(shape) if value.shape == (math.prod(shape),) else value
            )
        except ValueError:
            raise ValueError(
                f"Constant's value has shape {value.shape}, but the weight has shape "
                f"{shape}. Pass a number, or an array of the weight's shape."
            ) from None


class Identity(Initializer):
    """The identity matrix times `gain`."""

    def __init__(self, gain: float = 1.0) -> None:
        self.gain = gain

    def _values(self, shape: _Shape) -> np.ndarray:
        if len(shape) != 2:
            raise ValueError(f"Identity makes matrices, got shape={shape}. Pass a 2D shape.")
        return self.gain * np.eye(shape[0], shape[1])


class STFT(Initializer):
    """A Conv1D kernel that computes the real or imaginary side of a windowed Fourier transform."""

    def __init__(
        self,
        side: str = "real",
        window: str | tuple[str | float, ...] | float | np.ndarray | None = "hann",
        scaling: str | None = "density",
        periodic: bool = False,
    ) -> None:
        self.side = errors.one_of("side", side, ("real", "imag"))
        self.scaling = errors.one_of("scaling", scaling, ("density", "spectrum", None))
        self.window, self.periodic = window, periodic

    def _values(self, shape: _Shape) -> np.ndarray:
        import scipy.signal

        if len(shape) != 3 or shape[1] != 1:
            raise ValueError(f"shape must be (frame length, 1, frequencies), got {shape}.")
        length, _, frequencies = shape
        window = np.ones(length)
        if self.window is not None:
            if isinstance(self.window, str | tuple | float | int):
                window = scipy.signal.get_window(self.window, length, self.periodic)
            elif (window := np.array(self.window, float)).shape != (length,):
                raise ValueError(f"window has shape {window.shape}. Pass {length} values.")
            if self.scaling:
                window /= np.linalg.norm(window, 2 if self.scaling == "density" else 1)
        angles = -np.outer(np.arange(length), np.linspace(0, np.pi, frequencies))
        waves = np.cos(angles) if self.side == "real" else np.sin(angles)
        return (waves * window[:, None])[:, None]


class _Random(Initializer):
    """With an integer seed every call gives the same values; without one, new values."""

    def __init__(self, seed: _Seed) -> None:
        is_plain = seed is not None and not isinstance(seed, seeds.SeedGenerator)
        self.seed = errors.whole_number("seed", seed, 0) if is_plain else seed

    def _generator(self) -> np.random.Generator:
        if isinstance(self.seed, seeds.SeedGenerator):
            return np.random.default_rng(np.asarray(self.seed.next()))
        return np.random.default_rng(seeds.draw_seed() if self.seed is None else self.seed)

    def _truncated_normal(self, shape: _Shape) -> np.ndarray:
        generator = self._generator()
        values = generator.standard_normal(math.prod(shape))
        outliers = np.flatnonzero(np.abs(values) > 2)
        while outliers.size:
            values[outliers] = generator.standard_normal(outliers.size)
            outliers = outliers[np.abs(values[outliers]) > 2]
        return values.reshape(shape)


class RandomNormal(_Random):
    """Draws from a normal distribution."""

    def __init__(self, mean: float = 0.0, stddev: float = 0.05, seed: _Seed = None) -> None:
        super().__init__(seed)
        self.mean, self.stddev = mean, stddev

    def _values(self, shape: _Shape) -> np.ndarray:
        return self.mean + self.stddev * self._generator().standard_normal(shape)


class TruncatedNormal(RandomNormal):
    """Draws from a normal distribution, within two standard deviations of its mean."""

    def _values(self, shape: _Shape) -> np.ndarray:
        return self.mean + self.stddev * self._truncated_normal(shape)


class RandomUniform(_Random):
    """Draws evenly between `minval` and `maxval`."""

    def __init__(self, minval: float = -0.05, maxval: float = 0.05, seed: _Seed = None) -> None:
        super().__init__(seed)
        self.minval, self.maxval = minval, maxval

    def _values(self, shape: _Shape) -> np.ndarray:
        return self.minval + (self.maxval - self.minval) * self._generator().random(shape)


class Orthogonal(_Random):
    """A random orthogonal matrix times `gain`, with all axes but the last taken as its rows."""

    def __init__(self, gain: float = 1.0, seed: _Seed = None) -> None:
        super().__init__(seed)
        self.gain = gain

    def _values(self, shape: _Shape) -> np.ndarray:
        if len(shape) < 2:
            raise ValueError(f"Orthogonal makes matrices, got shape={shape}. Pass 2 or more axes.")
        sides = math.prod(shape[:-1]), shape[-1]
        q, r = np.linalg.qr(self._generator().standard_normal((max(sides), min(sides))))
        q *= self.gain * np.sign(np.diag(r))
        return (q if q.shape == sides else q.T).reshape(shape)


class VarianceScaling(_Random):
    """Draws with variance `scale / n`, where `mode` says whether n counts inputs or outputs."""

    def __init__(
        self,
        scale: float = 1.0,
        mode: str = "fan_in",
        distribution: str = "truncated_normal",
        seed: _Seed = None,
        input_axes: _Axes = None,
        output_axes: _Axes = None,
    ) -> None:
        super().__init__(seed)
        if not scale > 0:
            raise ValueError(f"scale must be a positive number, got {scale!r}.")
        if (input_axes is None) != (output_axes is None):
            raise ValueError(
                f"Got input_axes={input_axes} and output_axes={output_axes}. Pass both or neither."
            )
        self.scale, self.input_axes, self.output_axes = scale, input_axes, output_axes
        self.mode = errors.one_of("mode", mode, ("fan_in", "fan_out", "fan_avg"))
        self.distribution = errors.one_of(
            "distribution",
            "truncated_normal" if distribution == "normal" else distribution,
            ("truncated_normal", "untruncated_normal", "uniform"),
        )

    def _fans(self, shape: _Shape) -> tuple[int, int]:
        if self.input_axes is not None and self.output_axes is not None:
            return (
                math.prod(shape[axis] for axis in self.input_axes),
                math.prod(shape[axis] for axis in self.output_axes),
            )
        if len(shape) < 2:
            return math.prod(shape), math.prod(shape)
        window = math.prod(shape[:-2])
        return window * shape[-2], window * shape[-1]

    def _values(self, shape: _Shape) -> np.ndarray:
        fan_in, fan_out = self._fans(shape)
        fan = {"fan_in": fan_in, "fan_out": fan_out, "fan_avg": (fan_in + fan_out) / 2}[self.mode]
        stddev = math.sqrt(self.scale / max(1, fan))
        if self.distribution == "uniform":
            return self._generator().uniform(-stddev * 3**0.5, stddev * 3**0.5, shape)
        if self.distribution == "untruncated_normal":
            return self._generator().normal(0, stddev, shape)
        return self._truncated_normal(shape) * (stddev / _TRUNCATED_STDDEV)


class _Preset(VarianceScaling):
    _settings: ClassVar[tuple[float, str, str]]

    def __init__(
        self, seed: _Seed = None, input_axes: _Axes = None, output_axes: _Axes = None
    ) -> None:
        super().__init__(*self._settings, seed, input_axes, output_axes)


class GlorotNormal(_Preset):
    """Truncated normal draws with variance `2 / (fan_in + fan_out)`."""

    _settings = 1.0, "fan_avg", "truncated_normal"


class GlorotUniform(_Preset):
    """Uniform draws with variance `2 / (fan_in + fan_out)`."""

    _settings = 1.0, "fan_avg", "uniform"


class HeNormal(_Preset):
    """Truncated normal draws with variance `2 / fan_in`."""

    _settings = 2.0, "fan_in", "truncated_normal"


class HeUniform(_Preset):
    """Uniform draws with variance `2 / fan_in`."""

    _settings = 2.0, "fan_in", "uniform"


class LecunNormal(_Preset):
    """Truncated normal draws with variance `1 / fan_in`."""

    _settings = 1.0, "fan_in", "truncated_normal"


class LecunUniform(_Preset):
    """Uniform draws with variance `1 / fan_in`."""

    _settings = 1.0, "fan_in", "uniform"


constant, zeros, ones, variance_scaling = Constant, Zeros, Ones, VarianceScaling
random_normal, random_uniform, truncated_normal = RandomNormal, RandomUniform, TruncatedNormal
glorot_normal, he_normal, lecun_normal = GlorotNormal, HeNormal, LecunNormal
glorot_uniform, he_uniform, lecun_uniform = GlorotUniform, HeUniform, LecunUniform
identity = IdentityInitializer = Identity
orthogonal = OrthogonalInitializer = Orthogonal
stft = STFTInitializer = STFT
registry.add_built_ins(
    "initializers",
    {
        "uniform": RandomUniform,
        "normal": RandomNormal,
        "zero": Zeros,
        "one": Ones,
        "IdentityInitializer": Identity,
        "OrthogonalInitializer": Orthogonal,
        "STFTInitializer": STFT,
    },
)


def get(identifier: InitializerLike) -> InitializerFunction | None:
    """The initializer for a name, a config or a callable, which may be one of `jax.nn`'s."""
    found = serialization.resolve("initializers", identifier, "initializer")
    return _given_a_key(found) if found is not None and _takes_a_key(found) else found


def _takes_a_key(function: InitializerFunction) -> bool:
    if isinstance(function, Initializer):
        return False
    try:
        names = list(inspect.signature(function, follow_wrapped=False).parameters)
    except ValueError:
        return False
    return names[:1] in (["key"], ["rng"]) or names[1:2] == ["shape"]


def _given_a_key(function: InitializerFunction) -> InitializerFunction:
    @functools.wraps(function)
    def initializer(shape: Sequence[int], dtype: DType | None = None) -> Tensor | np.ndarray:
        key = jax.random.key(seeds.draw_seed())
        return function(key, tuple(shape), dtypes.asked_dtype(dtype))

    return initializer


def serialize(initializer: InitializerLike) -> Config | str | None:
    """An initializer as plain data."""
    return serialization.serialize(initializer)


def deserialize(
    config: InitializerLike, custom_objects: Mapping[str, object] | None = None
) -> InitializerFunction | None:
    """The reverse of `serialize`."""
    with registry.custom_object_scope(custom_objects):
        return get(config)
