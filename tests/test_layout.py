import subprocess
import sys

import pytest

import kerax
from tests import shape

# Each part imports only from its own row and those above it.
ROWS = [
    "_version support keras2",
    "kernels configs",
    "core",
    "symbolic",
    "ops random config tree dtype_policies",
    "activations initializers regularizers constraints",
    "losses",
    "metrics",
    "optimizers",
    "backend mixed_precision interop",
    "layers",
    "distribution",
    "data",
    "saving checkpoints export",
    "callbacks",
    "engine",
    "models",
    "trainer",
    "utils preprocessing datasets applications distillation visualization wrappers",
    "__init__",
    "tf",
    "port __main__",
]
ROW_OF = {part: index for index, row in enumerate(ROWS) for part in row.split()}


def test_imports_run_one_way_and_never_to_keras_or_tensorflow():
    wrong = []
    for module, tree in shape.modules().items():
        own = ROW_OF[shape.package_of(module)]
        for name in shape.imported_by(tree):
            library, part, *_ = [*name.split("."), "__init__"]
            is_below = library == "kerax" and ROW_OF.get(part, ROW_OF["__init__"]) > own
            if is_below or library in ("keras", "tf_keras", "tensorflow"):
                wrong.append(f"{module} imports {name}")
    assert not wrong


def test_no_modules_import_each_other_even_for_typing():
    assert shape.circles() == []


def test_a_model_is_made_of_few_classes():
    assert len([cls for cls in kerax.Model.__mro__ if cls.__module__.startswith("kerax.")]) <= 4


def test_packages_rarely_use_each_others_private_names():
    assert len(shape.private_reaches()) <= 15, shape.private_reaches()


def test_few_annotations_are_any():
    bare, count = map(sum, zip(*shape.bare_annotations().values(), strict=True))
    assert bare <= 0.12 * count


@pytest.mark.slow
def test_importing_loads_nothing_heavy_and_leaves_the_devices_open():
    script = """
import sys, kerax, jax
heavy = "flax.nnx grain orbax tensorflow_datasets h5py pandas matplotlib PIL libcst"
heavy += " keras tensorflow"
assert not (loaded := set(heavy.split()) & set(sys.modules)), loaded
jax.config.update("jax_num_cpu_devices", 2)
assert jax.device_count() == 2
"""
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
