"""Runs kerax and its peers in turns, each in a process of its own, and prints the ratios."""

import argparse
import collections
import json
import os
import statistics
import subprocess
import sys
from pathlib import Path

from workloads import WORKLOADS

PEERS = {
    "kerax": "kerax, µs",
    "keras-jax": "Keras on JAX",
    "keras-fused": "Keras on JAX, fused",
    "keras-tf": "Keras on TensorFlow",
    "flax": "Flax by hand",
    "kerax-linen": "Wrapped linen",
    "kerax-nnx": "Wrapped NNX",
}
ON_SEVERAL_DEVICES = {"kerax": "kerax, µs", "flax-pmap": "pmap by hand"}


def cell(times: list[float] | None, ours: list[float]) -> str:
    """A peer's median time over ours, and the range of its times over our median."""
    if not times:
        return ""
    unit = 1e-6 if times is ours else statistics.median(ours)
    middle, low, high = (f(times) / unit for f in (statistics.median, min, max))
    digits = 0 if middle >= 100 else 1 if middle >= 10 else 2
    return f"{middle:,.{digits}f} ({low:,.{digits}f} to {high:,.{digits}f})"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--workloads", nargs="+", choices=WORKLOADS, default=list(WORKLOADS))
    parser.add_argument("--peers", nargs="+", choices=PEERS, default=list(PEERS))
    parser.add_argument("--rounds", type=int, default=1, help="turns that each peer gets")
    parser.add_argument("--cpu-devices", type=int, help="compare with pmap on this many devices")
    args = parser.parse_args()
    peers = {peer: title for peer, title in PEERS.items() if peer in ["kerax", *args.peers]}
    env = {k: v for k, v in os.environ.items() if not k.startswith("JAX_COMPILATION_CACHE")}
    if args.cpu_devices:
        peers, env["JAX_NUM_CPU_DEVICES"] = ON_SEVERAL_DEVICES, str(args.cpu_devices)
    times: dict[str, dict[str, list[float]]] = collections.defaultdict(dict)
    for name in args.workloads:
        for peer in list(peers) * args.rounds:
            if peer == "kerax-nnx" and name not in ("tabular", "mlp"):
                continue
            print(f"{name}: {peer}", file=sys.stderr)
            command = [sys.executable, Path(__file__).with_name("measure.py"), peer, name]
            done = subprocess.run(command, env=env, capture_output=True, text=True)
            if done.returncode:
                sys.exit(f"{done.stderr}\n{peer} failed. Install it, or leave it out of --peers.")
            for row, seconds in json.loads(done.stdout.splitlines()[-1]).items():
                times[row].setdefault(peer, []).extend(seconds)
    print("| Work | " + " | ".join(peers.values()) + " |\n|---" + "|---" * len(peers) + "|")
    for row, by_peer in times.items():
        cells = [cell(by_peer.get(peer), by_peer["kerax"]) for peer in peers]
        print(f"| {row} | " + " | ".join(cells) + " |")


if __name__ == "__main__":
    main()
