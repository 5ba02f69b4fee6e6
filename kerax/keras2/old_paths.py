"""Keras's old module paths, and the hooks that raise for what kerax leaves out."""

import functools
import importlib
import sys
from importlib.machinery import ModuleSpec
from types import ModuleType

from kerax.keras2.left_out import REFUSALS, refusal

# Each of today's modules, with the Keras 2 modules whose names it holds.
_HOMES = {
    "kerax.layers": "layers.advanced_activations layers.convolutional layers.core layers.merge "
    "layers.convolutional_recurrent layers.embeddings layers.noise layers.recurrent "
    "layers.wrappers",
    "kerax.utils": "utils.data_utils utils.generic_utils utils.image_utils utils.np_utils "
    "utils.vis_utils",
    "kerax": "engine engine.base_layer engine.input_layer engine.sequential engine.topology "
    "engine.training",
    "kerax.losses": "objectives",
    "kerax.optimizers": "optimizers.adam_v2 optimizers.gradient_descent_v2 optimizers.rmsprop_v2",
    "kerax.optimizers.schedules": "experimental",
}
MOVED = {f"kerax.{old}": home for home, olds in _HOMES.items() for old in olds.split()}
# Names whose module cannot import the one that defines them.
_LENT = {"kerax.backend.function": "kerax.models.keras2_functions"}
# Few scripts need these, so `import kerax` does not wait for them.
ON_FIRST_USE = ("kerax.distillation", "kerax.tree", "kerax.visualization", "kerax.wrappers")


def missing_attribute(module: str, name: str) -> object:
    path = f"{module}.{name}"
    if path in MOVED or path in ON_FIRST_USE:
        return importlib.import_module(path)
    if path in _LENT:
        return getattr(importlib.import_module(_LENT[path]), name)
    home = sys.modules.get(MOVED.get(module, ""))
    if home and name in ("__all__", *home.__all__):
        return getattr(home, name)
    raise AttributeError(refusal(path) or f"module '{module}' has no attribute '{name}'")


class _Importer:
    """Python asks this last, about the modules and the imported names that it did not find."""

    def find_spec(self, path: str, *details: object) -> ModuleSpec | None:
        if reason := refusal(path):
            # A ModuleNotFoundError would be replaced by Python's own in `from kerax import ...`.
            raise ImportError(reason)
        return ModuleSpec(path, self) if path in MOVED else None  # type: ignore[arg-type]

    def create_module(self, spec: ModuleSpec) -> None:
        return None

    def exec_module(self, module: ModuleType) -> None:
        vars(module).setdefault(
            "__getattr__", functools.partial(missing_attribute, module.__name__)
        )


def install() -> None:
    """Call it once the package is imported."""
    importer = _Importer()
    sys.meta_path.append(importer)  # type: ignore[arg-type]
    for path in (*MOVED, *REFUSALS):
        for module in filter(None, map(sys.modules.get, (path, path.rpartition(".")[0]))):
            importer.exec_module(module)
