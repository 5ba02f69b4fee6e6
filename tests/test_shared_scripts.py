"""The Keras scripts and the reported faults that lie beside the checkout."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

pytestmark = pytest.mark.slow

_EXPECTED = Path(__file__).resolve().parents[2] / "shared/ports/expected.json"
_PORTS = list(json.loads(_EXPECTED.read_text())) if _EXPECTED.exists() else ["absent"]


def _run(script, *arguments):
    # These train for real, which the tests' unoptimized compilation would slow down.
    env = {k: v for k, v in os.environ.items() if k != "JAX_DISABLE_MOST_OPTIMIZATIONS"}
    command = [sys.executable, script, "kerax", *arguments]
    done = subprocess.run(command, env=env, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr


@pytest.mark.parametrize("name", _PORTS)
def test_a_keras_script_runs_with_only_its_import_changed(shared, name):
    _run(shared / "run_ports.py", name)


def test_every_reported_fault_is_handled(shared):
    _run(shared / "cases.py")
