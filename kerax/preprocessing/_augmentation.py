"""The random changes and the scaling that `ImageDataGenerator` applies to one image."""

import dataclasses
from collections.abc import Callable, Mapping, Sequence
from types import ModuleType
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from kerax.support import dtypes, errors
from kerax.support.types import DType, TensorLike
from kerax.utils.images import channel_axis

# A generator, or the module `np.random`, which stands for the global one.
Draws = np.random.RandomState | ModuleType
Shifts = float | Sequence[float] | np.ndarray

_EPSILON = 1e-6
_STATISTICS = {
    "zca_whitening": "zca_whitening_matrix",
    "featurewise_std_normalization": "std",
    "featurewise_center": "mean",
}


@dataclasses.dataclass(eq=False)
class _Augmenter:
    featurewise_center: bool = False
    samplewise_center: bool = False
    featurewise_std_normalization: bool = False
    samplewise_std_normalization: bool = False
    zca_whitening: bool = False
    zca_epsilon: float = 1e-6
    rotation_range: float = 0
    width_shift_range: Shifts = 0.0
    height_shift_range: Shifts = 0.0
    brightness_range: Sequence[float] | None = None
    shear_range: float = 0.0
    zoom_range: float | Sequence[float] | np.ndarray = 0.0
    channel_shift_range: float = 0.0
    fill_mode: str = "nearest"
    cval: float = 0.0
    horizontal_flip: bool = False
    vertical_flip: bool = False
    rescale: float | None = None
    preprocessing_function: Callable[[np.ndarray], TensorLike] | None = None
    data_format: str | None = None
    validation_split: float = 0.0
    interpolation_order: int = 1
    dtype: DType | None = None

    def __post_init__(self) -> None:
        self._channels = channel_axis(self.data_format)
        self.dtype = self.dtype or dtypes.floatx()
        errors.in_range("validation_split", self.validation_split or 0, 0, 1)
        errors.one_of("interpolation_order", self.interpolation_order, range(6))
        modes = "nearest", "constant", "reflect", "mirror", "wrap"
        errors.one_of("fill_mode", self.fill_mode, modes)
        if (zoom := np.asarray(self.zoom_range)).ndim == 0:
            self.zoom_range = [(1 - zoom).item(), (1 + zoom).item()]
        for name in ("zoom_range", "brightness_range"):
            if (pair := getattr(self, name)) is not None and np.shape(pair) != (2,):
                raise ValueError(f"{name} must be (lowest, highest), got {pair!r}.")
        if self.zca_whitening and self.featurewise_std_normalization:
            errors.warn("zca_whitening replaces featurewise_std_normalization. Pass only one.")
            self.featurewise_std_normalization = False
        self.featurewise_center |= self.zca_whitening or self.featurewise_std_normalization
        self.samplewise_center |= self.samplewise_std_normalization
        self.mean: ArrayLike | None = None
        self.std: ArrayLike | None = None
        self.zca_whitening_matrix: np.ndarray | None = None

    def fit(
        self, x: TensorLike, augment: bool = False, rounds: int = 1, seed: int | None = None
    ) -> None:
        """Measures what the featurewise options and `zca_whitening` need on sample images."""
        originals, rng = as_images(x, self.dtype), random_state(seed)
        samples = (
            self.random_transform(image.copy(), rng) if augment else image.copy()
            for _ in range(rounds if augment else 1)
            for image in originals
        )
        images = np.array(list(map(self._prepare, samples)), originals.dtype)
        axes = tuple(axis for axis in range(-4, 0) if axis != self._channels)
        if self.featurewise_center:
            self.mean = images.mean(axes, "float64", keepdims=True)[0].astype(images.dtype)
        if self.featurewise_std_normalization:
            self.std = images.std(axes, "float64", keepdims=True)[0].astype(images.dtype)
        if self.zca_whitening:
            rows = (images - self.mean).reshape(len(images), -1)
            _, spreads, directions = np.linalg.svd(rows, full_matrices=False)
            gains = len(rows) ** 0.5 / (spreads + self.zca_epsilon)
            # Where the samples do not vary, as in a blank border, there is nothing but rounding.
            gains[spreads <= spreads[0] * 10 * np.finfo("float32").eps] = 0
            self.zca_whitening_matrix = directions.T * gains @ directions

    def standardize(self, x: np.ndarray) -> np.ndarray:
        """Applies `preprocessing_function`, `rescale` and the normalizations."""
        for option, statistic in _STATISTICS.items():
            if getattr(self, option) and getattr(self, statistic) is None:
                raise ValueError(
                    f"{option}=True needs the generator's {statistic}, which is None. Call its fit "
                    f"on training images first, set {statistic}, or leave the option out."
                )
        result = self._prepare(x)
        if self.featurewise_center:
            result -= self.mean
        if self.featurewise_std_normalization and self.std is not None:
            result /= np.add(self.std, _EPSILON)
        if self.zca_whitening and (whiten := self.zca_whitening_matrix) is not None:
            result = (result.reshape(-1, len(whiten)) @ whiten).reshape(result.shape)
        # Scripts count on their array changing in place.
        if isinstance(x, np.ndarray) and x.flags.writeable and _alike(x, result):
            x[...] = result
        return result

    def _prepare(self, x: np.ndarray) -> np.ndarray:
        """What happens to an image before the featurewise options, and so what `fit` measures."""
        result = np.asarray(self.preprocessing_function(x) if self.preprocessing_function else x)
        result = result * (self.rescale or 1.0)
        if self.samplewise_center:
            result -= result.mean()
        if self.samplewise_std_normalization:
            result /= result.std() + _EPSILON
        return result

    def get_random_transform(
        self, img_shape: Sequence[int], seed: int | Draws | None = None
    ) -> dict[str, Any]:
        """Draws the numbers that `apply_transform` takes."""
        rng = random_state(seed)
        height, width = img_shape[:2] if self._channels == -1 else img_shape[1:]

        def within(limit: float) -> float:
            return rng.uniform(-limit, limit) if limit else 0

        def shift(choices: Shifts, side: int) -> float:
            if not np.any(choices):
                return 0
            if isinstance(choices, float | np.floating):
                drawn = within(choices)
            else:
                drawn = rng.choice(choices) * rng.choice([-1, 1])
            return drawn * side if np.abs(choices).max() < 1 else drawn

        # The order of the draws decides what a seed gives.
        drawn: dict[str, Any] = {"theta": within(self.rotation_range)}
        drawn["tx"] = shift(self.width_shift_range, width)
        drawn["ty"] = shift(self.height_shift_range, height)
        drawn["shear"] = within(self.shear_range)
        low, high = np.asarray(self.zoom_range)
        drawn["zx"], drawn["zy"] = (1, 1) if low == high == 1 else rng.uniform(low, high, 2)
        drawn["flip_horizontal"] = bool(rng.random() < 0.5 and self.horizontal_flip)
        drawn["flip_vertical"] = bool(rng.random() < 0.5 and self.vertical_flip)
        drawn["channel_shift_intensity"] = within(self.channel_shift_range) or None
        factors = self.brightness_range
        return drawn | {
            "brightness": None if factors is None else rng.uniform(factors[0], factors[1])
        }

    def apply_transform(self, x: TensorLike, transform_parameters: Mapping[str, Any]) -> np.ndarray:
        """Warps, shifts, flips and brightens one image. Missing entries change nothing."""
        change, image = transform_parameters, np.moveaxis(np.asarray(x), self._channels, -1)
        image = _warp(image, change, self.interpolation_order, self.fill_mode, self.cval)
        if offset := change.get("channel_shift_intensity"):
            image = np.clip(image + float(offset), image.min(), image.max())
        image = image[:, ::-1] if change.get("flip_horizontal") else image
        image = image[::-1] if change.get("flip_vertical") else image
        if change.get("brightness") is not None:
            image = _brighten(image.astype("float32"), float(change["brightness"]))
        return np.moveaxis(image, -1, self._channels)

    def random_transform(self, x: TensorLike, seed: int | Draws | None = None) -> np.ndarray:
        """Applies a newly drawn transform to one image."""
        image = np.asarray(x)
        return self.apply_transform(image, self.get_random_transform(image.shape, seed))


def random_state(seed: int | Draws | None) -> Draws:
    """A generator of its own for a seed, and NumPy's global one for None."""
    if isinstance(seed, int | np.integer):
        return np.random.RandomState(seed)
    return np.random if seed is None else seed


def as_images(x: TensorLike, dtype: DType | None) -> np.ndarray:
    images = np.asarray(x, dtype)
    if images.ndim != 4 or not len(images):
        raise ValueError(
            f"x has shape {images.shape}. Pass a batch of images with 4 axes; grey images need a "
            "channel axis too, as in x[..., None]."
        )
    return images


def _alike(first: np.ndarray, second: np.ndarray) -> bool:
    return (first.shape, first.dtype) == (second.shape, second.dtype)


def _warp(
    image: np.ndarray, change: Mapping[str, Any], order: int, mode: str, cval: float
) -> np.ndarray:
    turn, shear = np.radians([change.get("theta", 0), change.get("shear", 0)])
    rotation = np.array([[np.cos(turn), -np.sin(turn)], [np.sin(turn), np.cos(turn)]])
    zoom = [change.get("zx", 1), change.get("zy", 1)]
    linear = rotation @ [[1, -np.sin(shear)], [0, np.cos(shear)]] * zoom
    # These act on (x, y), and an image's axes are (y, x).
    centre = (np.array(image.shape[1::-1]) - 1) / 2
    offset = centre - linear @ centre + rotation @ [change.get("tx", 0), change.get("ty", 0)]
    if not offset.any() and np.array_equal(linear, np.eye(2)):
        return image
    from scipy.ndimage import affine_transform

    settings = {"offset": offset[::-1], "order": order, "mode": mode, "cval": cval}
    planes = np.moveaxis(image, -1, 0)
    return np.stack([affine_transform(p, linear[::-1, ::-1], **settings) for p in planes], -1)


def _brighten(image: np.ndarray, factor: float) -> np.ndarray:
    low, high = image.min(), image.max()
    if low >= 0 and high <= 1:
        # Whole levels, as below, would turn such an image black.
        low, high = 0, 1
    elif low >= 0 and high <= 255:
        low, high = 0, 255
    span = (high - low) or 1
    levels = np.floor(image if (low, high) == (0, 255) else (image - low) / span * 255)
    levels[..., :3] = np.floor(levels[..., :3] * factor).clip(0, 255)
    return levels * (span / 255) + low
