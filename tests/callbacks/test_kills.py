"""Real processes, killed by real signals."""

import json
import os
import random
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest

pytestmark = [pytest.mark.slow, pytest.mark.skipif(os.name != "posix", reason="needs signals")]


@pytest.fixture(scope="module")
def start(tmp_path_factory):
    environment = os.environ | {
        "JAX_COMPILATION_CACHE_DIR": str(tmp_path_factory.mktemp("compiled")),
        "JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS": "0",
        "JAX_PLATFORMS": "cpu",
    }

    def start(folder, kind, save_freq):
        command = [sys.executable, "-m", "tests.callbacks.killable", folder, kind, str(save_freq)]
        root = Path(__file__).parents[2]
        return subprocess.Popen(command, cwd=root, env=environment, stdout=subprocess.PIPE)

    return start


def result_of(start, folder, kind):
    with start(folder, kind, 1000) as process:
        epochs = process.communicate()[0].split()
    assert process.returncode == 0
    return json.loads((folder / "result.json").read_text()), len(epochs)


@pytest.mark.parametrize(
    ("kind", "endings"), [("arrays", "KILL TERM KILL"), ("grain", "KILL KILL")]
)
def test_a_killed_run_ends_as_an_unbroken_one(start, tmp_path, kind, endings):
    expected, _ = result_of(start, tmp_path / "unbroken", kind)
    assert len(set(expected["history"]["learning_rate"])) > 1
    moments = random.Random(kind)
    for ending in (signal.Signals[f"SIG{name}"] for name in endings.split()):
        with start(tmp_path, kind, 5) as process:
            for _ in range(moments.randint(2, 3)):
                assert process.stdout.readline()
            # Nearly all of this run's time goes into saving.
            time.sleep(moments.uniform(0, 0.06))
            process.send_signal(ending)
            process.communicate()
        assert process.returncode == (143 if ending == signal.SIGTERM else -ending)
    resumed, epochs_run = result_of(start, tmp_path, kind)
    assert resumed == expected
    assert 0 < epochs_run < 11
