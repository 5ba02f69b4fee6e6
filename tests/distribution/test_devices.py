import pickle
import re
import socket
import subprocess
import sys

import jax
import numpy as np
import pytest

import kerax
from tests.distribution import jobs

pytestmark = pytest.mark.slow


def run(folder, job, devices, processes=1):
    """Each process's results, or its error output if it failed."""
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = str(free.getsockname()[1])
    clusters = [[port, str(index)] for index in range(processes)] if processes > 1 else [[]]
    logs = [folder / f"{job}{index}.log" for index in range(processes)]
    started = []
    try:
        for cluster, log in zip(clusters, logs, strict=True):
            with log.open("w") as output:
                command = [sys.executable, jobs.__file__, folder, str(devices), job, *cluster]
                started.append(subprocess.Popen(command, stdout=output, stderr=output))
        codes = [process.wait(timeout=400) for process in started]
    finally:
        for process in started:
            process.kill()
    return [
        log.read_text() if code else pickle.loads(log.with_suffix(".pickle").read_bytes())
        for code, log in zip(codes, logs, strict=True)
    ]


def assert_same(got, want):
    assert isinstance(got, dict), got
    for name in got.keys() & want.keys():
        jax.tree.map(
            lambda a, b: np.testing.assert_allclose(a, b, rtol=2e-5, atol=2e-5),
            got[name],
            want[name],
        )


def test_results_do_not_depend_on_devices_or_sharding(tmp_path):
    (results,) = run(tmp_path, "devices", 8)
    assert isinstance(results, dict), results
    for kind, count in [("layers", 3), ("layers", 8), ("linen", 8), ("taped", 8)]:
        assert_same(results[kind, count], results[kind, 1])
    assert_same(results["sharded"], results["layers", 1])
    assert_same(results["by name"], results["layers", 1])
    assert_same({"figures": results["moved"]}, results["layers", 1])
    assert results["collectives"] == {"all-reduce"}
    assert 1 / 8 <= results["share"] < 1 / 6
    assert results["share when built"] < 1 / 5
    assert results["share of linen"] == 1 / 8
    assert results["shards"] == {(64, 16)}
    (warning,) = results["warnings"]
    assert "batch_size=16" in warning
    assert (tmp_path / "devices0.log").read_text().count("Training on 8 devices") == 1


def test_two_processes_match_one_device(tmp_path):
    both = run(tmp_path, "two_processes", 1, processes=2)
    wanted, in_order = jobs.everything(jobs.build()), jobs.build()
    wanted_from_shares = jobs.train(in_order, shuffle=False)
    report = in_order.evaluate(jobs.X, jobs.Y, verbose=0, report=True)
    wanted_from_shares["confusion"] = report.confusion_matrix
    for index, results in enumerate(both):
        assert isinstance(results, dict), results
        assert_same(results["same data"], wanted)
        assert results["steps"] == 2 * 5 + 3 + 5
        assert_same(results["shares"], wanted_from_shares)
        own_x = np.concatenate([x for x, _ in jobs.own_batches(index)])
        np.testing.assert_allclose(results["own rows"], in_order(own_x), atol=1e-4)
    assert len((tmp_path / "log.csv").read_text().splitlines()) == 2
    saved = kerax.models.load_model(tmp_path / "sharded.keras")
    assert_same({"weights": saved.get_weights()}, wanted_from_shares)


@pytest.mark.parametrize(("devices", "processes", "resumed_on"), [(8, 1, 2), (1, 2, 1)])
def test_a_killed_job_resumes_on_other_devices(tmp_path, devices, processes, resumed_on):
    *survivors, _ = run(tmp_path, "killed", devices, processes)
    # One that is waiting for the other's part of a checkpoint is stopped by JAX, in its words.
    reasons = "lost another process|another task died"
    assert all(re.search(reasons, output) for output in survivors), survivors
    (results,) = run(tmp_path, "resumed", resumed_on)
    assert_same(results, jobs.train(jobs.build()))
    assert 0 < results["steps"] < 10
