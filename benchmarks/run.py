"""Runs kerax and its peers in turns, each in a process of its own, and prints the ratios."""

import argparse
import collections
import contextlib
import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import IO, Any

import numpy as np
from measure import ANSWER
from real_size import REAL_SIZE
from workloads import WORKLOADS

Times = dict[str, list[float]]

PEERS = {
    "kerax": "kerax, µs",
    "keras-jax": "Keras on JAX",
    "keras-fused": "Keras on JAX, fused",
    "keras-tf": "Keras on TensorFlow",
    "flax": "Flax by hand",
    "kerax-linen": "Wrapped linen",
    "kerax-nnx": "Wrapped NNX",
}
IN_OWN_LOOPS = {
    "kerax": "kerax, µs",
    "tensorflow": "TensorFlow",
    "kerax-grad": "kerax with jax.grad",
}
AT_REAL_SIZE = {
    "kerax": "kerax, µs",
    "pytorch": "PyTorch",
    "keras-tf": "Keras on TensorFlow",
    "keras-jax": "Keras on JAX",
}
PRETRAINED = {"kerax": "kerax, µs", "pytorch": "PyTorch"}
ON_SEVERAL_DEVICES = {"kerax": "kerax, µs", "flax-pmap": "pmap by hand"}


class Worker:
    """A peer's process, which sleeps between its turns."""

    def __init__(self, peer: str, name: str, env: dict[str, str], log: IO[str]) -> None:
        library, _, checkout = peer.partition("@")
        python = env.get("PYTORCH_PYTHON", sys.executable) if peer == "pytorch" else sys.executable
        command = [python, str(Path(__file__).with_name("measure.py")), library, name]
        env = env | {"PYTHONPATH": checkout} if checkout else env
        self.process = subprocess.Popen(
            command, env=env, stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=log, text=True
        )
        self._peer, self._log = peer, log

    def answer(self) -> Any:
        assert self.process.stdout
        for line in self.process.stdout:
            if line.startswith(ANSWER):
                return json.loads(line.removeprefix(ANSWER))
        self._log.seek(0)
        sys.exit(
            f"{self._log.read()}\n{self._peer} failed. Install it, or leave it out of --peers."
        )

    def seconds_of(self, row: str) -> float:
        print(row, file=self.process.stdin, flush=True)
        return self.answer()


def in_turns(name: str, peers: list[str], rounds: int, env: dict[str, str]) -> dict[str, Times]:
    """Each row's times. A round gives every peer one turn, so drift reaches them all alike."""
    times: dict[str, Times] = collections.defaultdict(dict)
    with contextlib.ExitStack() as stack:
        workers = {}
        for peer in peers:
            log = stack.enter_context(tempfile.TemporaryFile("w+"))
            workers[peer] = Worker(peer, name, env, log)
            stack.enter_context(workers[peer].process)
        for peer, worker in workers.items():
            for row in worker.answer():
                times[row][peer] = []
        for row, by_peer in times.items():
            print(f"Timing {row}", file=sys.stderr)
            for peer in list(by_peer) * rounds:
                by_peer[peer].append(workers[peer].seconds_of(row))
    return times


def cell(peer: str, times: Times) -> str:
    """The median and quartiles of our time, or of a peer's time over ours in the same round."""
    if peer not in times:
        return ""
    values = np.divide(times[peer], 1e-6 if peer == "kerax" else times["kerax"])
    low, middle, high = np.percentile(values, [25, 50, 75])
    digits = 0 if middle >= 100 else 1 if middle >= 10 else 2
    return f"{middle:,.{digits}f} ({low:,.{digits}f} to {high:,.{digits}f})"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--workloads", nargs="+", choices=WORKLOADS | REAL_SIZE)
    parser.add_argument("--peers", nargs="+", choices=PEERS | AT_REAL_SIZE)
    parser.add_argument("--real-size", action="store_true", help="time large models beside PyTorch")
    parser.add_argument("--rounds", type=int, default=15, help="turns that each peer gets")
    parser.add_argument("--policy", choices=["float32", "mixed_bfloat16"], default="float32")
    parser.add_argument("--longer", type=int, default=1, help="times as many steps, for a GPU")
    parser.add_argument("--cpu-devices", type=int, help="compare with pmap on this many devices")
    parser.add_argument("--baseline", type=Path, help="another checkout of kerax to run as a peer")
    parser.add_argument("--loops", action="store_true", help="time TensorFlow's own kind of loop")
    parser.add_argument(
        "--pretrained",
        action="store_true",
        help="time predict and ONNX exports beside PyTorch, in $PYTORCH_PYTHON if that is set",
    )
    args = parser.parse_args()
    if args.baseline and not (args.baseline / "kerax" / "__init__.py").is_file():
        parser.error(f"--baseline must be a checkout of kerax, got {args.baseline}.")
    is_real_size = args.real_size and not (args.loops or args.pretrained or args.cpu_devices)
    if (args.policy, args.longer) != ("float32", 1) and not is_real_size:
        parser.error("Only the models of --real-size all follow --policy and --longer. Use that.")
    if args.rounds < 1:
        parser.error(f"--rounds must be 1 or more, got {args.rounds}.")
    peers, workloads = (AT_REAL_SIZE, REAL_SIZE) if args.real_size else (PEERS, WORKLOADS)
    peers = {peer: peers[peer] for peer in peers if peer in ["kerax", *(args.peers or peers)]}
    args.workloads = args.workloads or list(workloads)
    env = os.environ | {
        "BENCHMARK_LONGER": str(args.longer),
        "BENCHMARK_POLICY": args.policy,
        "JAX_ENABLE_COMPILATION_CACHE": "0",
        "XLA_PYTHON_CLIENT_PREALLOCATE": "false",  # The peers share a GPU.
    }
    if args.cpu_devices:
        peers, env["JAX_NUM_CPU_DEVICES"] = ON_SEVERAL_DEVICES, str(args.cpu_devices)
    if args.loops:
        peers, args.workloads = IN_OWN_LOOPS, ["loops"]
    if args.pretrained:
        peers, args.workloads = PRETRAINED, ["pretrained"]
    if args.baseline:
        peers = peers | {f"kerax@{args.baseline.resolve()}": "Baseline"}
    times: dict[str, Times] = {}
    for name in args.workloads:
        entrants = [peer for peer in peers if peer != "kerax-nnx" or name in ("tabular", "mlp")]
        times |= in_turns(name, entrants, args.rounds, env)
    print("| Work | " + " | ".join(peers.values()) + " |\n|---" + "|---" * len(peers) + "|")
    for row, by_peer in times.items():
        print(f"| {row} | " + " | ".join(cell(peer, by_peer) for peer in peers) + " |")


if __name__ == "__main__":
    main()
