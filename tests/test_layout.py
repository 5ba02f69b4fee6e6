import ast
import subprocess
import sys
from pathlib import Path

import pytest

PACKAGE = Path(__file__).parents[1] / "kerax"
# Each part imports only from its own row and those above it.
ROWS = [
    "_version support keras2",
    "kernels configs",
    "core",
    "symbolic",
    "ops random config",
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
    "utils preprocessing datasets applications",
    "__init__ port __main__",
]
ROW_OF = {part: index for index, row in enumerate(ROWS) for part in row.split()}


def _imported_by(path):
    for node in ast.walk(ast.parse(path.read_text())):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            yield from (f"{node.module}.{alias.name}" for alias in node.names)


def test_imports_run_one_way_and_never_to_keras_or_tensorflow():
    wrong = []
    for path in PACKAGE.rglob("*.py"):
        own = ROW_OF[path.relative_to(PACKAGE).parts[0].removesuffix(".py")]
        for name in _imported_by(path):
            library, part, *_ = [*name.split("."), "__init__"]
            is_below = library == "kerax" and ROW_OF.get(part, ROW_OF["__init__"]) > own
            if is_below or library in ("keras", "tf_keras", "tensorflow"):
                wrong.append(f"{path.relative_to(PACKAGE)} imports {name}")
    assert not wrong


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
