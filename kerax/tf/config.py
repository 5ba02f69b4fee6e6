"""`tf.config`: the devices, and the settings that JAX has a counterpart for."""

import os
from collections.abc import Sequence
from typing import NamedTuple

import jax

from kerax import distribution
from kerax.support import errors
from kerax.support.devices import device_named, devices_of
from kerax.tf import _missing
from kerax.tf._compiling import Switch
from kerax.tf._objects.namespaces import namespace

__all__ = [
    "LogicalDevice", "LogicalDeviceConfiguration", "PhysicalDevice", "experimental",
    "experimental_run_functions_eagerly", "functions_run_eagerly", "get_visible_devices",
    "list_logical_devices", "list_physical_devices", "optimizer", "run_functions_eagerly",
    "set_logical_device_configuration", "set_soft_device_placement", "set_visible_devices",
    "threading",
]  # fmt: skip

_TYPES = ("CPU", "GPU", "TPU")
_PREALLOCATE, _THREADS = "XLA_PYTHON_CLIENT_PREALLOCATE", "PJRT_NPROC"
_hidden: set[jax.Device] = set()


class PhysicalDevice(NamedTuple):
    """A device's `name` and `device_type`."""

    name: str
    device_type: str


class LogicalDevice(PhysicalDevice):
    """A `name` and `device_type` that tensors can be placed by."""


class LogicalDeviceConfiguration(NamedTuple):
    """One part of a physical device. A `memory_limit` is refused."""

    memory_limit: float | None = None


def _types(device_type: str | None) -> list[str]:
    return [kind for kind in _TYPES if device_type in (None, kind)]


def _has_started() -> bool:
    """JAX refuses a new count of CPU devices from the moment that it has set its devices up."""
    count = jax.config.values["jax_num_cpu_devices"]
    try:
        jax.config.update("jax_num_cpu_devices", abs(count) + 1)
    except RuntimeError:
        return True
    jax.config.update("jax_num_cpu_devices", count)
    return False


def list_physical_devices(device_type: str | None = None) -> list[PhysicalDevice]:
    """If this is what starts JAX, a GPU's memory is taken as needed, and not most of it at once."""
    if device_type != "CPU" and not _has_started():
        # Afterwards, when scripts call set_memory_growth, it would be too late.
        os.environ.setdefault(_PREALLOCATE, "false")
    return [
        PhysicalDevice(f"/physical_device:{kind}:{index}", kind)
        for kind in _types(device_type)
        for index in range(1 if kind == "CPU" else len(devices_of(kind)))
    ]


def list_logical_devices(device_type: str | None = None) -> list[LogicalDevice]:
    """A device keeps its number when others are hidden."""
    return [
        LogicalDevice(f"/device:{kind}:{index}", kind)
        for kind in _types(device_type)
        for index, each in enumerate(devices_of(kind))
        if each not in _hidden
    ]


def get_visible_devices(device_type: str | None = None) -> list[PhysicalDevice]:
    return [x for x in list_physical_devices(device_type) if device_named(x) not in _hidden]


def devices_in_use() -> list[jax.Device]:
    return [each for each in jax.local_devices() if each not in _hidden] or devices_of("CPU")


def set_visible_devices(
    devices: PhysicalDevice | Sequence[PhysicalDevice], device_type: str | None = None
) -> None:
    """Keeps new tensors and models off the other accelerators. The CPU stays visible."""
    shown = {
        device_named(x) for x in ([devices] if isinstance(devices, PhysicalDevice) else devices)
    }
    affected = {x for kind in _types(device_type) if kind != "CPU" for x in devices_of(kind)}
    if affected - shown != affected & _hidden:
        _hidden.difference_update(shown)
        _hidden.update(affected - shown)
        jax.config.update("jax_default_device", devices_in_use()[0])
        distribution.set_distribution(distribution.DataParallel(devices=devices_in_use()))


def set_logical_device_configuration(
    device: PhysicalDevice, logical_devices: Sequence[LogicalDeviceConfiguration]
) -> None:
    """Splits the CPU. It raises a RuntimeError for a GPU, or once JAX has started."""
    if device.device_type != "CPU" or any(each.memory_limit for each in logical_devices):
        raise RuntimeError(
            f"JAX can split only the CPU, and with no memory_limit, got {device.name} and "
            f"{logical_devices}. To limit a GPU's memory, set XLA_PYTHON_CLIENT_MEM_FRACTION."
        )
    if not _has_started():
        jax.config.update("jax_num_cpu_devices", len(logical_devices))
    elif len(logical_devices) != len(devices_of("CPU")):
        raise RuntimeError(
            f"The CPU cannot become {len(logical_devices)} devices, since JAX has started. Do "
            "this before making a tensor or listing anything but list_physical_devices('CPU')."
        )


def _get_memory_growth(device: PhysicalDevice) -> bool:
    return os.environ.get(_PREALLOCATE, "").lower() in ("false", "0")


def _set_memory_growth(device: PhysicalDevice, enable: bool) -> None:
    if device.device_type != "GPU":
        raise ValueError(f"Only a GPU has memory growth, got device={device.name!r}.")
    if _get_memory_growth(device) != bool(enable):
        errors.warn(
            f"JAX has started, so memory growth stays {'off' if enable else 'on'}. Set "
            f"{_PREALLOCATE}={str(not enable).lower()} in the environment."
        )


def _enable_op_determinism() -> None:
    if not _has_started():
        flags = os.environ.get("XLA_FLAGS", "")
        os.environ["XLA_FLAGS"] = f"{flags} --xla_gpu_deterministic_ops=true".strip()
    elif devices_of("GPU") and "deterministic_ops=true" not in os.environ.get("XLA_FLAGS", ""):
        errors.warn(
            "JAX has started, so sums on a GPU may still differ between runs. Call "
            "enable_op_determinism first, or set XLA_FLAGS=--xla_gpu_deterministic_ops=true."
        )


def _set_intra_op_threads(num_threads: int) -> None:
    count = errors.whole_number("num_threads", num_threads, 0)
    if count and not _has_started():
        os.environ[_THREADS] = str(count)
    elif count and count != _get_intra_op_threads():
        errors.warn(f"JAX has started, so it keeps its threads. Set {_THREADS}={count} before.")


def _get_intra_op_threads() -> int:
    return int(os.environ.get(_THREADS, 0))


def _set_inter_op_threads(num_threads: int) -> None:
    if errors.whole_number("num_threads", num_threads, 0):
        errors.warn("XLA has one pool of threads, which set_intra_op_parallelism_threads sizes.")


def _set_jit(enabled: bool | str) -> None:
    if not enabled:
        errors.warn("XLA compiles in any case. To debug, use tf.config.run_functions_eagerly.")


def set_soft_device_placement(enabled: bool) -> None:
    if not enabled:
        raise ValueError("enabled=False is not supported. Check tf.config.list_logical_devices.")


def run_functions_eagerly(run_eagerly: bool) -> None:
    Switch.runs_eagerly = bool(run_eagerly)


def functions_run_eagerly() -> bool:
    return Switch.runs_eagerly


experimental_run_functions_eagerly = run_functions_eagerly
experimental = namespace(
    "config.experimental",
    VirtualDeviceConfiguration=LogicalDeviceConfiguration,
    enable_op_determinism=_enable_op_determinism,
    get_device_details=lambda device: {"device_name": device_named(device).device_kind},
    get_memory_growth=_get_memory_growth,
    get_visible_devices=get_visible_devices,
    list_logical_devices=list_logical_devices,
    list_physical_devices=list_physical_devices,
    set_memory_growth=_set_memory_growth,
    set_virtual_device_configuration=set_logical_device_configuration,
    set_visible_devices=set_visible_devices,
)
optimizer = namespace("config.optimizer", set_jit=_set_jit)
threading = namespace(
    "config.threading",
    get_intra_op_parallelism_threads=_get_intra_op_threads,
    set_inter_op_parallelism_threads=_set_inter_op_threads,
    set_intra_op_parallelism_threads=_set_intra_op_threads,
)
_missing.refuse(
    "config.experimental_connect_to_cluster tpu",
    "JAX finds a machine's TPUs by itself, and MirroredStrategy uses them all.",
)
_missing.refuse(
    "config.optimizer.set_experimental_options config.optimizer.get_experimental_options",
    "These steer TensorFlow's graph optimizer, and XLA optimizes here. Leave the call out.",
)
