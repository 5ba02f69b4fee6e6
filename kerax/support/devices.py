"""Keras's and TensorFlow's names for devices."""

import contextlib
import re

import jax

_NAME = re.compile(r"(?:.*[/:])?(?:XLA_)?(CPU|GPU|TPU)(?::(\d+|\*))?", re.IGNORECASE)


def devices_of(device_type: str) -> list[jax.Device]:
    """This process's devices of a type such as "GPU"."""
    kind = device_type.lower()
    everywhere = jax.local_devices(backend="cpu" if kind == "cpu" else None)
    return [each for each in everywhere if each.platform == kind]


def device_named(device_name: object) -> jax.Device:
    """The device for a name such as "/GPU:0", or the first one if the machine has no such."""
    if isinstance(device_name, jax.Device):
        return device_name
    if not (match := _NAME.fullmatch(str(getattr(device_name, "name", device_name)))):
        raise ValueError(
            f"device_name={device_name!r} names no device. Pass one such as '/CPU:0' or '/GPU:0'."
        )
    found = devices_of(match[1]) or jax.local_devices()
    index = int(match[2]) if (match[2] or "").isdigit() else 0
    return found[index if index < len(found) else 0]


def device(device_name: object) -> contextlib.AbstractContextManager[object]:
    """A block in which new tensors go on `device_name`, such as "gpu:0", if there is one."""
    chosen = device_named(device_name) if device_name else None
    # Naming the device that is in use anyway would only compile everything a second time.
    is_usual = chosen == jax.local_devices()[0] and jax.config.jax_default_device is None  # type: ignore[attr-defined]
    return jax.default_device(None if is_usual else chosen)
