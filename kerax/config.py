"""Settings that hold for the whole process."""

import os

import jax

from kerax.configs.lambdas import enable_unsafe_deserialization
from kerax.support import errors, output
from kerax.support.dtypes import (
    dtype_policy,
    epsilon,
    floatx,
    set_dtype_policy,
    set_epsilon,
    set_floatx,
)

__all__ = [
    "backend", "disable_flash_attention", "disable_interactive_logging",
    "disable_traceback_filtering", "dtype_policy", "enable_flash_attention",
    "enable_interactive_logging", "enable_traceback_filtering", "enable_unsafe_deserialization",
    "epsilon", "floatx", "image_data_format", "is_flash_attention_enabled",
    "is_interactive_logging_enabled", "is_nnx_enabled", "is_traceback_filtering_enabled",
    "max_epochs", "max_steps_per_epoch", "set_backend", "set_dtype_policy", "set_epsilon",
    "set_floatx", "set_image_data_format", "set_max_epochs", "set_max_steps_per_epoch",
    "set_x64_mode", "x64_mode",
]  # fmt: skip

# A cap that is not here comes from the environment.
_caps: dict[str, int | None] = {}
_switches = {"flash_attention": True}


def backend() -> str:
    """The library that computes, which is always "jax"."""
    return "jax"


def set_backend(backend: str) -> None:
    """Accepts "jax", the only backend."""
    if backend != "jax":
        raise ValueError(f"backend is {backend!r}, but kerax runs only on JAX. Remove this call.")


def image_data_format() -> str:
    """The default layout of images, which is always "channels_last"."""
    return "channels_last"


def set_image_data_format(data_format: str) -> None:
    """Accepts "channels_last". Layers take another layout through their `data_format`."""
    errors.one_of("data_format", data_format, ("channels_last", "channels_first"))
    if data_format == "channels_first":
        raise ValueError(
            "data_format='channels_first' cannot be made the default. Pass "
            "data_format='channels_first' to each convolution, pooling and image layer."
        )


def _cap(name: str) -> int | None:
    if name in _caps or not (text := os.environ.get(f"KERAS_{name.upper()}", "").strip()):
        return _caps.get(name)
    return errors.whole_number(f"KERAS_{name.upper()}", int(text) if text.isdecimal() else text, 0)


def _set_cap(name: str, value: int | None) -> None:
    _caps[name] = None if value is None else errors.whole_number(name, value, 0)


def max_epochs() -> int | None:
    """The epoch after which every `fit` ends, by default `KERAS_MAX_EPOCHS`, or None."""
    return _cap("max_epochs")


def set_max_epochs(max_epochs: int | None) -> None:
    """Ends every `fit` after `max_epochs`, to try a script quickly. None or 0 lifts the cap."""
    _set_cap("max_epochs", max_epochs)


def max_steps_per_epoch() -> int | None:
    """The cap on batches, by default `KERAS_MAX_STEPS_PER_EPOCH`, or None."""
    return _cap("max_steps_per_epoch")


def set_max_steps_per_epoch(max_steps_per_epoch: int | None) -> None:
    """Ends each epoch, validation and `evaluate` after `max_steps_per_epoch` batches.

    It is for trying a script quickly, so `predict` still gives every row. None or 0 lifts the cap.
    """
    _set_cap("max_steps_per_epoch", max_steps_per_epoch)


def enable_interactive_logging() -> None:
    """Prints progress and messages, which is the default."""
    output.screen.is_used = True


def disable_interactive_logging() -> None:
    """Sends progress and messages to Python's logger "kerax", at the level INFO."""
    output.screen.is_used = False


def is_interactive_logging_enabled() -> bool:
    """Whether progress and messages are printed."""
    return output.screen.is_used


def enable_flash_attention() -> None:
    """Lets attention layers keep no scores where sequences are long, which is the default."""
    _switches["flash_attention"] = True


def disable_flash_attention() -> None:
    """Makes `flash_attention=False` the default of attention layers created from now on."""
    _switches["flash_attention"] = False


def is_flash_attention_enabled() -> bool:
    """Whether new attention layers choose for themselves."""
    return _switches["flash_attention"]


def enable_traceback_filtering() -> None:
    """Leaves the frames of kerax and JAX out of tracebacks, which is the default."""
    if not is_traceback_filtering_enabled():
        jax.config.update("jax_traceback_filtering", "auto")


def disable_traceback_filtering() -> None:
    """Keeps all frames in tracebacks, those of kerax and JAX too."""
    jax.config.update("jax_traceback_filtering", "off")


def is_traceback_filtering_enabled() -> bool:
    """Whether tracebacks are shortened."""
    return jax.config.values["jax_traceback_filtering"] != "off"


def is_nnx_enabled() -> bool:
    """Always False: layers are no NNX modules. `Model(module)` trains one."""
    return False


def x64_mode() -> str:
    """How 64 bits are had: "explicit_x64" where they are asked for, or "enable_x64" by default."""
    return "enable_x64" if jax.enable_x64.value else "explicit_x64"


def set_x64_mode(mode: str) -> None:
    """Chooses a `mode` of `x64_mode`. "off" is refused, as it would narrow values in silence."""
    if errors.one_of("mode", mode, ("off", "explicit_x64", "enable_x64")) == "off":
        raise ValueError(
            "mode='off' is not supported: kerax never narrows a 64-bit dtype that was asked for. "
            "Use 'explicit_x64', in which all else has 32 bits."
        )
    if mode == "explicit_x64" and "float64" in (floatx(), dtype_policy().name):
        raise ValueError(
            "mode='explicit_x64' keeps defaults at 32 bits, but the default dtype is float64. Set "
            "floatx and the dtype policy to 'float32' first."
        )
    jax.config.update("jax_explicit_x64_dtypes", "allow")
    jax.config.update("jax_enable_x64", mode == "enable_x64")
