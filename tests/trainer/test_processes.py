"""Two processes on loopback, with weights split between them."""

import os
import socket
import subprocess
import sys

import pytest

JOB = """
import os, signal, sys, jax, numpy as np
rank, address, folder = int(sys.argv[1]), *sys.argv[2:]
jax.distributed.initialize(
    address, 2, rank, cluster_detection_method="deactivate", coordinator_bind_address=address
)
import kerax
kerax.distribution.set_distribution(kerax.distribution.DataParallel(shard_weights=True))
x = np.random.default_rng(0).normal(size=(32, 4)).astype("float32")

def start():
    model = kerax.Sequential([kerax.layers.Dense(2**13), kerax.layers.Dropout(0.2)])
    model.build((None, 4))
    model.compile("adam", objective=lambda model, x, key: (model(x) ** 2).mean())
    return kerax.Trainer(model, x, checkpoint_dir=folder, batch_size=8, verbose=0)

first = start()
first.every(2, lambda _: rank and os.kill(os.getpid(), signal.SIGTERM))
try:
    first.fit(9)
except SystemExit:
    assert first.saved_steps == [2]
second = start()
assert first.next_step().logs == second.next_step().logs
assert not second.model.weights[0].value.is_fully_replicated
np.testing.assert_equal(first.model.get_weights(), second.model.get_weights())
"""


@pytest.mark.slow
def test_sigterm_to_one_makes_both_save_and_both_resume(tmp_path):
    with socket.socket() as free:
        free.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{free.getsockname()[1]}"
    environment = os.environ | {"JAX_PLATFORMS": "cpu"}
    commands = ([sys.executable, "-c", JOB, rank, address, tmp_path] for rank in "01")
    processes = [subprocess.Popen(command, env=environment) for command in commands]
    try:
        assert [process.wait(300) for process in processes] == [0, 0]
    finally:
        for process in processes:
            process.kill()
